/** Selects a role's models from the settings and modes: by exact name only, and remote only with the user's consent. */
import { findClosestMatch } from "../settings/schema.ts";
import type { Settings } from "../settings/settings.ts";
import { createUntrustedError } from "../settings/trust.ts";
import { UserError } from "../system/errors.ts";
import { formatList } from "../system/text.ts";
import { isLocalModel } from "./locality.ts";
import { formatModelName, type Model, type ThinkingLevel } from "./model.ts";
import { type Mode, type Modes, readModes } from "./modes.ts";
import type { ModelSelection } from "./route-pool.ts";

export interface ModelSelectorOptions {
  readonly checkout: string;
  readonly settings: Settings;
  /** The models that Pi lists as available. */
  readonly catalog: readonly Model[];
  /** Pi's default model. */
  readonly defaultModel?: Model;
}

type NamedMode = Mode & { readonly name: string };
type SelectedModel = Omit<ModelSelection, "thinkingLevel">;

const BUILT_IN_ROLES = ["coder", "planner", "reviewer"];

export class ModelSelector {
  readonly #options: ModelSelectorOptions;
  readonly #modes: Modes;

  constructor(options: ModelSelectorOptions) {
    this.#options = options;
    this.#modes = readModes(options.checkout);
  }

  hasMode(role: string): boolean {
    return this.#getModes(role).length > 0;
  }

  /** Returns the thinking level of the first mode of `role`. */
  getThinkingLevel(role: string): ThinkingLevel | undefined {
    return this.#getModes(role)[0]?.thinkingLevel;
  }

  selectCoderModels(): ModelSelection[] {
    const { singleModel, isSingleModelFromProject } = this.#options.settings;
    const thinkingLevel = this.getThinkingLevel("coder");
    if (typeof singleModel === "string")
      return [{ ...this.#selectByName(singleModel, "Single-model mode", isSingleModelFromProject), thinkingLevel }];
    if (!this.hasMode("coder")) return [{ ...this.#selectDefaultModel(), thinkingLevel }];
    return this.#selectByModes("coder", () => this.#selectDefaultModel());
  }

  /** Returns undefined if `role` uses the coder's routes. Throws a UserError for an unknown role. */
  selectRoleModels(role: string, coderModel: Model): ModelSelection[] | undefined {
    const { settings } = this.#options;
    if (!this.hasMode(role) && role !== "planner" && settings.roles[role] === undefined) {
      const { file, modes } = this.#modes;
      const suggestion = formatSuggestion(role, [...new Set(["coder", "planner", ...modes.keys()])]);
      throw new UserError(`A todo is tagged role:${role}, but ${file} has no such mode. ${suggestion}`);
    }
    if (settings.singleModel || !this.#getModes(role).some(specifiesModel)) return undefined;
    return this.#selectByModes(role, () => ({ model: coderModel }));
  }

  #getModes(role: string): NamedMode[] {
    const { file, modes } = this.#modes;
    const names = this.#options.settings.roles[role]?.modes ?? (modes.has(role) ? [role] : []);
    return names.map((name) => {
      if (modes.has(name)) return { ...modes.get(name), name };
      const suggestion = formatSuggestion(name, [...modes.keys()]);
      throw new UserError(`roles.${role} names the mode "${name}", which ${file} does not define. ${suggestion}`);
    });
  }

  /** Calls `selectFallback` for a mode that sets only a thinking level. */
  #selectByModes(role: string, selectFallback: () => SelectedModel): ModelSelection[] {
    const roleSettings = this.#options.settings.roles[role];
    // Todos are project files too, so a `role:` tag that selects one of the user's modes counts as the project's choice.
    const isModeChosenByProject = roleSettings?.modes
      ? roleSettings.isFromProject
      : !BUILT_IN_ROLES.includes(role) && (roleSettings?.isFromProject ?? true);
    const isChosenByProject = this.#modes.isFromProject || isModeChosenByProject;
    return this.#getModes(role).map((mode) => {
      const { name, provider, modelId, thinkingLevel } = mode;
      if (!specifiesModel(mode)) return { ...selectFallback(), thinkingLevel };
      const source = `The mode "${name}" in ${this.#modes.file}`;
      if (!provider || !modelId) throw new UserError(`${source} needs both "provider" and "modelId".`);
      return { ...this.#selectByName(`${provider}/${modelId}`, source, isChosenByProject), thinkingLevel };
    });
  }

  #selectByName(name: string, source: string, isChosenByProject: boolean): SelectedModel {
    const { catalog, settings } = this.#options;
    const model = catalog.find((candidate) => formatModelName(candidate) === name);
    if (model === undefined) {
      const qualifiedName = catalog.filter(({ id }) => id === name).map(formatModelName)[0];
      const suggestion = formatSuggestion(qualifiedName ?? name, catalog.map(formatModelName));
      throw new UserError(
        `${source} names ${name}, which Pi does not list. ${suggestion} \`pi-swarm init\` adds local models to Pi.`,
      );
    }
    if (!isChosenByProject || settings.isProjectTrusted) return { model };
    const problem = `${source} names the remote model ${name}, and the project's files chose it`;
    return requireLocalModel(model, createUntrustedError(problem));
  }

  #selectDefaultModel(): SelectedModel {
    const model = this.#options.defaultModel;
    if (model === undefined) throw new UserError("Pi has no model. Start your model server, then run `pi-swarm init`.");
    const name = formatModelName(model);
    const remoteError = new UserError(
      `There is no coder mode, and Pi's default model, ${name}, is remote. Run \`pi-swarm init\` to select ` +
        `a local model, or pass \`--single-model ${name}\` to send your code to the remote one.`,
    );
    return requireLocalModel(model, remoteError);
  }
}

function specifiesModel({ provider, modelId }: Mode): boolean {
  return Boolean(provider || modelId);
}

/** Throws `remoteError` if the address or id of `model` is remote. The probe throws it if the server relays `model`. */
function requireLocalModel(model: Model, remoteError: UserError): SelectedModel {
  if (!isLocalModel(model)) throw remoteError;
  return { model, remoteError };
}

function formatSuggestion(input: string, validNames: readonly string[]): string {
  const closestName = findClosestMatch(input, validNames);
  if (closestName !== undefined) return `Did you mean ${closestName}?`;
  return validNames.length > 0 ? `Choose from ${formatList(validNames)}.` : "None are defined.";
}
