/** `pi-swarm init`: discovers local model servers, prompts for the models, and writes models.json and modes.json. */
import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import { hasStoredKey, resolveConfigValue } from "../../models/credentials.ts";
import { formatModelName } from "../../models/model.ts";
import { type Mode, readModes, updateModes } from "../../models/modes.ts";
import { readModelCapacityBytes } from "../../models/probe/memory.ts";
import {
  type DiscoveredModel,
  discoverModels,
  listDefaultAddresses,
  parseServerAddresses,
} from "../../models/setup/discover.ts";
import { addModels, getModelsFilePath, readProviders } from "../../models/setup/models-file.ts";
import {
  checkModelsFitTogether,
  describeModel,
  getContextWindowWarning,
  suggestCoder,
} from "../../models/setup/recommendations.ts";
import { hasErrorCode, UserError } from "../../system/errors.ts";
import { findCheckout } from "../../system/paths.ts";
import { formatList, sanitizeText } from "../../system/text.ts";
import { INTERRUPTED_EXIT_CODE } from "../interrupt.ts";

interface InitFlags {
  readonly server?: string[];
  readonly apiKey?: string;
  readonly coder?: string;
  readonly planner?: string;
  readonly yes?: boolean;
}

interface ModelSelection {
  readonly coder: DiscoveredModel;
  /** If undefined, the planner mode is not changed. */
  readonly planner: DiscoveredModel | undefined;
}

export function defineCommand(command: Command): void {
  command
    .option("--server <address...>", "probe only these servers, such as 8080 or gpu-box:11434")
    .option("--api-key <key>", "the key of the one --server: the key itself, '$VARIABLE' or '!command'")
    .option("--coder <model>", "the model that works on todos")
    .option("--planner <model>", "the model that splits goals into todos (default: the coder's)")
    .option("-y, --yes", "accept the suggested models without prompting")
    .action((flags: InitFlags) =>
      runInit(flags).catch((error: unknown) => {
        // Ctrl-C or Ctrl-D at a prompt raises ABORT_ERR.
        if (!hasErrorCode(error, "ABORT_ERR")) throw error;
        printLine("\nNothing was changed.");
        process.exitCode = INTERRUPTED_EXIT_CODE;
      }),
    );
}

async function runInit(flags: InitFlags): Promise<void> {
  const checkout = findCheckout(process.cwd());
  // Both files are read first, so that a parse error in either is reported before anything is written.
  const providers = readProviders();
  const { modes } = readModes(checkout);
  const addresses = flags.server
    ? parseServerAddresses(flags.server)
    : listDefaultAddresses(providers, process.env.OLLAMA_HOST);
  const apiKey = await resolveApiKey(flags);
  const [{ candidates, unauthorizedMessages }, capacityBytes] = await Promise.all([
    discoverModels(addresses, providers, apiKey),
    readModelCapacityBytes(),
  ]);

  const usableModels = candidates.filter(({ capabilities }) => capabilities.unavailableReason === undefined);
  for (const [index, model] of usableModels.entries())
    printLine(`${String(index + 1).padStart(3)}  ${formatModelName(model)}  (${describeModel(model)})`);
  for (const model of candidates.filter(({ capabilities }) => capabilities.unavailableReason)) {
    printLine(`  -  ${formatModelName(model)} cannot be used: ${model.capabilities.unavailableReason}.`);
  }
  const keyErrors = unauthorizedMessages.map((message) => `${message} Pass it with --server and --api-key.`);
  if (usableModels.length === 0 && keyErrors.length > 0) throw new UserError(keyErrors.join("\n"));
  for (const message of keyErrors) printLine(`  -  ${message}`);
  const suggestedModel = findModeModel(usableModels, modes.get("coder")) ?? suggestCoder(usableModels);
  if (suggestedModel === undefined) {
    throw new UserError(
      `Found no usable model at ${formatList(addresses.map((address) => new URL(address).host))}. Start a server, ` +
        "such as `llama-server -m model.gguf -c 32768 -np 1 -sps 0` or `ollama serve`, and wait until it is ready. " +
        "For another address, pass --server.",
    );
  }

  const { coder, planner } = await selectModels(
    flags,
    usableModels,
    suggestedModel,
    findModeModel(usableModels, modes.get("planner")),
  );
  const selectedModels = [...new Set([coder, planner ?? coder])];
  await addModels(
    selectedModels.map((model) => ({
      ...model,
      contextTokens: model.capabilities.contextTokens,
      apiKey: flags.apiKey,
    })),
  );
  const savedModes = await updateModes(checkout, (currentModes) => {
    const assignModel = (role: string, model: DiscoveredModel): void => {
      currentModes.set(role, { ...currentModes.get(role), provider: model.provider, modelId: model.id });
    };
    assignModel("coder", coder);
    if (planner) assignModel("planner", planner);
  });

  printLine("");
  for (const role of ["coder", "planner"]) {
    const { provider, modelId } = savedModes.modes.get(role) ?? {};
    printLine(`${role.padEnd(8)} ${modelId ? `${provider}/${modelId}` : "the coder's model"}`);
  }
  printLine(`Saved in ${getModelsFilePath()} and ${savedModes.file}.`);
  const warnings = new Set([
    ...selectedModels.map(getContextWindowWarning),
    planner && checkModelsFitTogether(coder, planner, capacityBytes),
  ]);
  if (apiKey !== undefined && hasStoredKey(coder.provider)) {
    warnings.add(
      `Pi's auth.json has a key for ${coder.provider}, which takes precedence. Remove it with /logout in Pi.`,
    );
  }
  for (const warning of warnings) if (warning) printLine(`\n${warning}`);
  printLine('\nNext: `pi-swarm doctor` tests the setup, and `pi-swarm plan "<goal>"` writes an epic.');
}

async function resolveApiKey({ apiKey, server }: InitFlags): Promise<string | undefined> {
  if (apiKey === undefined) return undefined;
  if (server?.length !== 1)
    throw new UserError("--api-key requires exactly one --server, so that no other server receives the key.");
  const resolvedKey = await resolveConfigValue(apiKey);
  if (resolvedKey) return resolvedKey;
  throw new UserError(
    "--api-key is empty, names an unset variable, or runs a command that fails. Write a literal $ as $$.",
  );
}

/** Prompts only if standard input is a terminal and the flags do not determine the coder. */
async function selectModels(
  flags: InitFlags,
  usableModels: readonly DiscoveredModel[],
  suggestedModel: DiscoveredModel,
  currentPlanner: DiscoveredModel | undefined,
): Promise<ModelSelection> {
  const planner = flags.planner === undefined ? undefined : findModel(usableModels, flags.planner);
  if (flags.coder !== undefined) return { coder: findModel(usableModels, flags.coder), planner };
  if (flags.yes || usableModels.length === 1) return { coder: suggestedModel, planner };
  if (!process.stdin.isTTY) {
    throw new UserError(
      `Found ${usableModels.length} models. Select one with --coder, or accept ${formatModelName(suggestedModel)} with --yes.`,
    );
  }
  const coder = await promptForModel("Coder", usableModels, suggestedModel);
  return { coder, planner: planner ?? (await promptForModel("Planner", usableModels, currentPlanner ?? coder)) };
}

async function promptForModel(
  role: string,
  usableModels: readonly DiscoveredModel[],
  suggestedModel: DiscoveredModel,
): Promise<DiscoveredModel> {
  const readline = createInterface({ input: process.stdin, output: process.stdout });
  try {
    for (;;) {
      const answer = (await readline.question(sanitizeText(`${role} [${formatModelName(suggestedModel)}]: `))).trim();
      const matches = answer === "" ? [suggestedModel] : filterModelsByName(usableModels, answer);
      const model = matches.length === 1 ? matches[0] : usableModels[Number(answer) - 1];
      if (model !== undefined) return model;
      printLine(`Type a number from 1 to ${usableModels.length}, or press Enter.`);
    }
  } finally {
    readline.close();
  }
}

function findModel(usableModels: readonly DiscoveredModel[], requestedName: string): DiscoveredModel {
  const matches = filterModelsByName(usableModels, requestedName);
  if (matches[0] !== undefined && matches.length === 1) return matches[0];
  const problem =
    matches.length === 0 ? `No usable model is named ${requestedName}` : `Several servers have ${requestedName}`;
  throw new UserError(
    `${problem}. Choose from ${formatList((matches.length > 0 ? matches : usableModels).map(formatModelName))}.`,
  );
}

/** `requestedName` may omit the provider and Ollama's ":latest" tag. */
function filterModelsByName(usableModels: readonly DiscoveredModel[], requestedName: string): DiscoveredModel[] {
  return usableModels.filter((model) =>
    [model.id, formatModelName(model)].some((name) => [requestedName, `${requestedName}:latest`].includes(name)),
  );
}

function findModeModel(usableModels: readonly DiscoveredModel[], mode: Mode | undefined): DiscoveredModel | undefined {
  return mode && filterModelsByName(usableModels, `${mode.provider}/${mode.modelId}`)[0];
}

/** Sanitizes `line`, because model names come from servers and may contain escape sequences. */
function printLine(line: string): void {
  console.log(sanitizeText(line));
}
