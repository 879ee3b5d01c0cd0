/** Runs /mode: argument parsing, the picker, and the dialogs that add and edit modes. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { fuzzyFilter } from "@earendil-works/pi-tui";
import { formatModelName, THINKING_LEVELS } from "../../orchestrator/models/model.ts";
import type { Mode } from "../../orchestrator/models/modes.ts";
import { UserError } from "../../orchestrator/system/errors.ts";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { showSearchList } from "../shared/search-list.ts";
import { showMessage, showResult } from "../shared/slash-commands.ts";
import { CUSTOM_MODE_NAME, DEFAULT_MODE_NAME, type ModeSwitcher } from "./switcher.ts";

export { ModeSwitcher } from "./switcher.ts";

const STORE_SUBCOMMAND = "store";
const KEEP_THINKING_LEVEL_LABEL = "keep the current level";
const ADD_MODE_LABEL = "Add a mode…";
const CHANGE_MODE_LABEL = "Change a mode…";

export async function runModeCommand(ctx: ExtensionContext, switcher: ModeSwitcher, args: string): Promise<void> {
  const text = args.trim();
  if (text === "")
    return ctx.hasUI
      ? showModePicker(ctx, switcher)
      : showResult(ctx, [...buildModeLabels(switcher).keys()].join("\n"));
  if (text.split(/\s/)[0] === STORE_SUBCOMMAND)
    return storeMode(ctx, switcher, text.slice(STORE_SUBCOMMAND.length).trim());
  await switcher.switchMode(text);
  if (ctx.mode !== "tui") showMessage(ctx, `Switched to the mode "${text}".`);
}

async function showModePicker(ctx: ExtensionContext, switcher: ModeSwitcher): Promise<void> {
  const namesByLabel = buildModeLabels(switcher);
  const modeLabels = [...namesByLabel.keys()];
  const title = `Mode: ${toSingleLine(switcher.getCurrentModeName())}`;
  const choice = await ctx.ui.select(title, [...modeLabels, ADD_MODE_LABEL, CHANGE_MODE_LABEL]);
  if (choice === ADD_MODE_LABEL) return addMode(ctx, switcher);
  const shouldChange = choice === CHANGE_MODE_LABEL;
  const modeLabel = shouldChange ? await ctx.ui.select("Change which mode?", modeLabels) : choice;
  const name = namesByLabel.get(modeLabel ?? "");
  if (name !== undefined) return shouldChange ? changeMode(ctx, switcher, name) : switcher.switchMode(name);
}

/** Saves the current model and thinking level as `requestedName`, or as the current mode if that is empty. */
async function storeMode(ctx: ExtensionContext, switcher: ModeSwitcher, requestedName: string): Promise<void> {
  const resolvedName =
    requestedName || (switcher.getCurrentModeName() === CUSTOM_MODE_NAME ? undefined : switcher.getCurrentModeName());
  if (resolvedName === undefined && !ctx.hasUI) throw new UserError("Missing mode name. Usage: /mode store <name>");
  const name = resolvedName ?? (await promptForName(ctx, "Save this model and thinking level as"));
  if (name === undefined) return;
  validateModeName(name);
  const file = await switcher.saveModes(
    (savedModes) => savedModes.set(name, { ...savedModes.get(name), ...switcher.getModelSelection() }),
    name,
  );
  showMessage(ctx, `Saved the mode "${name}" in ${file}.`);
}

async function addMode(ctx: ExtensionContext, switcher: ModeSwitcher): Promise<void> {
  const name = await promptForName(ctx, "Name of the new mode (pi-swarm uses planner, coder and reviewer)");
  if (name === undefined) return;
  assertModeNameUnused(switcher.modesByName, name);
  const model = await promptForModel(ctx, name);
  const level = model && (await promptForThinkingLevel(ctx, name));
  if (!level) return;
  const file = await switcher.saveModes((savedModes) => {
    assertModeNameUnused(savedModes, name);
    savedModes.set(name, { ...model, ...level });
  });
  showMessage(ctx, `Saved the mode "${name}" in ${file}.`);
}

async function changeMode(ctx: ExtensionContext, switcher: ModeSwitcher, name: string): Promise<void> {
  const wasCurrent = switcher.getCurrentModeName() === name;
  const updateFields = async (fields: Mode | undefined): Promise<string | undefined> => {
    if (fields === undefined) return undefined;
    const file = await switcher.saveModes((savedModes) =>
      savedModes.set(name, { ...(savedModes.get(name) ?? switcher.modesByName.get(name)), ...fields }),
    );
    if (wasCurrent) await switcher.switchMode(name);
    return file;
  };
  const renameMode = async (): Promise<string | undefined> => {
    const newName = await promptForName(ctx, `New name for "${toSingleLine(name)}"`);
    if (newName === undefined || newName === name) return undefined;
    const renameEntry = (savedModes: Map<string, Mode>): void => {
      assertModeNameUnused(savedModes, newName);
      const entries = [...savedModes];
      savedModes.clear();
      for (const [key, mode] of entries) savedModes.set(key === name ? newName : key, mode);
    };
    return switcher.saveModes(renameEntry, wasCurrent ? newName : undefined);
  };
  const deleteMode = async (): Promise<string | undefined> =>
    (await ctx.ui.confirm(
      `Delete the mode "${toSingleLine(name)}"?`,
      describeMode(switcher.modesByName.get(name) ?? {}),
    ))
      ? switcher.saveModes((savedModes) => savedModes.delete(name))
      : undefined;

  const actions: Record<string, () => Promise<string | undefined>> = {
    "Change its model": async () => updateFields(await promptForModel(ctx, name)),
    "Change its thinking level": async () => updateFields(await promptForThinkingLevel(ctx, name)),
  };
  if (name !== DEFAULT_MODE_NAME) {
    actions["Rename it"] = renameMode;
    actions["Delete it"] = deleteMode;
  }
  const choice = await ctx.ui.select(`Mode "${toSingleLine(name)}"`, Object.keys(actions));
  const file = await actions[choice ?? ""]?.();
  if (file !== undefined) showMessage(ctx, `Saved the change to "${name}" in ${file}.`);
}

async function promptForName(ctx: ExtensionContext, title: string): Promise<string | undefined> {
  const name = (await ctx.ui.input(title))?.trim() || undefined;
  if (name !== undefined) validateModeName(name);
  return name;
}

async function promptForModel(ctx: ExtensionContext, name: string): Promise<Mode | undefined> {
  const models = new Map(
    ctx.modelRegistry.getAvailable().map((model) => [toSingleLine(formatModelName(model)), model]),
  );
  if (models.size === 0) throw new UserError("No models are available in Pi. Run `pi-swarm init` to add local models.");
  const title = `Model for "${toSingleLine(name)}"`;
  const searchModels = async (): Promise<string | undefined> => {
    const result = await showSearchList(ctx, {
      title,
      hint: "Enter choose · Esc cancel",
      getItems: (query) => fuzzyFilter([...models.keys()], query, String).map((value) => ({ value, label: value })),
      initialState: { query: "", value: ctx.model && formatModelName(ctx.model) },
    });
    return result?.value;
  };
  const model = models.get(
    (await (ctx.mode === "tui" ? searchModels() : ctx.ui.select(title, [...models.keys()]))) ?? "",
  );
  return model && { provider: model.provider, modelId: model.id };
}

async function promptForThinkingLevel(ctx: ExtensionContext, name: string): Promise<Mode | undefined> {
  const choice = await ctx.ui.select(`Thinking level for "${toSingleLine(name)}"`, [
    KEEP_THINKING_LEVEL_LABEL,
    ...THINKING_LEVELS,
  ]);
  return choice === undefined ? undefined : { thinkingLevel: THINKING_LEVELS.find((level) => level === choice) };
}

function validateModeName(name: string): void {
  if (/\s/.test(name))
    throw new UserError(`The mode name "${name}" contains whitespace. Try "${name.replace(/\s+/g, "-")}".`);
  if ([CUSTOM_MODE_NAME, STORE_SUBCOMMAND, "__proto__"].includes(name))
    throw new UserError(`The mode name "${name}" is reserved. Choose another name.`);
}

function assertModeNameUnused(modes: ReadonlyMap<string, Mode>, name: string): void {
  if (name === DEFAULT_MODE_NAME || modes.has(name))
    throw new UserError(`The mode "${name}" already exists. Choose another name.`);
}

/** Returns a map from picker label to mode name. */
function buildModeLabels(switcher: ModeSwitcher): Map<string, string> {
  const currentName = switcher.getCurrentModeName();
  const nameWidth = Math.max(...Array.from(switcher.modesByName.keys(), (name) => toSingleLine(name).length));
  return new Map(
    Array.from(switcher.modesByName, ([name, mode]) => [
      `${toSingleLine(name).padEnd(nameWidth)}  ${describeMode(mode)}${name === currentName ? "  (current)" : ""}`,
      name,
    ]),
  );
}

function describeMode({ provider, modelId, thinkingLevel }: Mode): string {
  const model = [provider, modelId].filter(Boolean).join("/") || "any model";
  return toSingleLine(thinkingLevel ? `${model}, thinking ${thinkingLevel}` : model);
}
