/** Loads, switches and saves the modes of one session, and matches Pi's model and thinking level to a mode. */
import { type Api, clampThinkingLevel, type Model } from "@earendil-works/pi-ai";
import {
  type ExtensionAPI,
  type ExtensionContext,
  hasTrustRequiringProjectResources,
} from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { formatModelName } from "../../orchestrator/models/model.ts";
import { type Mode, type Modes, readModes, updateModes } from "../../orchestrator/models/modes.ts";
import { createUntrustedError, isProjectTrusted } from "../../orchestrator/settings/trust.ts";
import { UserError } from "../../orchestrator/system/errors.ts";
import { findCheckout } from "../../orchestrator/system/paths.ts";
import { formatList, toSingleLine } from "../../orchestrator/system/text.ts";
import { showMessage } from "../shared/slash-commands.ts";
import type { ModeBadge } from "./editor.ts";

/** This mode exists even if the modes file does not define it. */
export const DEFAULT_MODE_NAME = "default";
/** The name displayed when no mode matches the current selection. It is never saved. */
export const CUSTOM_MODE_NAME = "custom";

type ModelSelection = Pick<ExtensionContext, "model" | "thinkingLevel">;

export class ModeSwitcher {
  /** The saved modes and the fallback modes, in cycle order. */
  modesByName: ReadonlyMap<string, Mode> = new Map();
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #startupMode: Mode;
  readonly #showBadge: (badge: ModeBadge) => void;
  /** The checkout root, from which `pi-swarm run` also reads the project's modes. */
  readonly #projectDirectory: string;
  #savedModes: Modes | undefined;
  /** Breaks the tie when several modes match the current selection. */
  #selectedModeName: string | undefined;

  constructor(
    pi: ExtensionAPI,
    ctx: ExtensionContext,
    startupSelection: ModelSelection,
    showBadge: (badge: ModeBadge) => void,
  ) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#startupMode = convertSelectionToMode(startupSelection);
    this.#showBadge = showBadge;
    this.#projectDirectory = findCheckout(ctx.cwd) ?? ctx.cwd;
  }

  /** Throws if the modes file is invalid. */
  reloadModes(): void {
    this.#savedModes = readModes(this.#projectDirectory);
    this.modesByName = new Map(
      [...this.#getFallbackModes(this.#savedModes.modes), ...this.#savedModes.modes].filter(
        ([name]) => name !== CUSTOM_MODE_NAME,
      ),
    );
    this.updateBadge();
  }

  /** Recomputed on each call, because Pi and other extensions can also change the model and the thinking level. */
  getCurrentModeName(): string {
    const { model } = this.#ctx;
    const level = this.#pi.getThinkingLevel();
    const matchesSelection = ([, { provider, modelId, thinkingLevel }]: [string, Mode]): boolean =>
      (!provider || provider === model?.provider) &&
      (!modelId || modelId === model?.id) &&
      (!thinkingLevel || level === (model ? clampThinkingLevel(model, thinkingLevel) : thinkingLevel));
    const computeRank = ([name, mode]: [string, Mode]): number =>
      (name === this.#selectedModeName ? 8 : 0) +
      (mode.modelId ? 4 : 0) +
      (this.#savedModes?.modes.has(name) ? 2 : 0) +
      (mode.thinkingLevel === level ? 1 : 0);
    return (
      [...this.modesByName].filter(matchesSelection).sort((a, b) => computeRank(b) - computeRank(a))[0]?.[0] ??
      CUSTOM_MODE_NAME
    );
  }

  updateBadge(): void {
    if (this.#savedModes === undefined) return;
    const name = this.getCurrentModeName();
    this.#showBadge({ name: toSingleLine(name, 40), color: this.modesByName.get(name)?.color });
  }

  /** Returns Pi's current model and thinking level. */
  getModelSelection(): Mode {
    return convertSelectionToMode({ model: this.#ctx.model, thinkingLevel: this.#pi.getThinkingLevel() });
  }

  /** Throws, without changing the selection, if the mode's model is unavailable. */
  async switchMode(name: string): Promise<void> {
    const mode = this.modesByName.get(name);
    if (mode === undefined) {
      throw new UserError(`Unknown mode "${name}". The modes are ${formatList([...this.modesByName.keys()], 20)}.`);
    }
    const model = await this.#resolveModel(name, mode);
    // setModel() resets the thinking level. Read it first, so that a mode without `thinkingLevel` preserves it.
    const level = mode.thinkingLevel ?? this.#pi.getThinkingLevel();
    if (model && !(await this.#pi.setModel(model))) {
      throw new UserError(
        `The mode "${name}" needs ${formatModelName(model)}, for which Pi has no credentials. Use /login.`,
      );
    }
    this.#pi.setThinkingLevel(level);
    this.#selectedModeName = name;
    this.updateBadge();
  }

  /** Switches to the next usable mode. Shows a warning for each mode that is skipped. */
  async cycleMode(): Promise<void> {
    const names = [...this.modesByName.keys()];
    const nextIndex = names.indexOf(this.getCurrentModeName()) + 1;
    for (const name of [...names.slice(nextIndex), ...names.slice(0, nextIndex)]) {
      try {
        return await this.switchMode(name);
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        showMessage(this.#ctx, error.message, "warning");
      }
    }
  }

  /** Applies `applyChange` to the file's current content and returns its path. `selectedName` wins later ties. */
  async saveModes(
    applyChange: (modes: Map<string, Mode>) => void,
    selectedName: string | undefined = this.#selectedModeName,
  ): Promise<string> {
    const { file } = await updateModes(this.#projectDirectory, (modes) => {
      // Fallback modes apply only to an empty file, so the first save would otherwise remove `fast`.
      if (modes.size === 0) for (const [name, mode] of this.#getFallbackModes(modes)) modes.set(name, mode);
      applyChange(modes);
    });
    this.#selectedModeName = selectedName;
    this.reloadModes();
    return file;
  }

  getCompletions(prefix: string): AutocompleteItem[] {
    const names = [...this.modesByName.keys()].map((name) => toSingleLine(name));
    const values = prefix.startsWith("store ") ? names.map((name) => `store ${name}`) : [...names, "store"];
    // Offer nothing for an exact match, so that Enter submits the command instead of completing a longer name.
    if (values.includes(prefix)) return [];
    return values.filter((value) => value.startsWith(prefix)).map((value) => ({ value, label: value }));
  }

  #getFallbackModes(savedModes: ReadonlyMap<string, Mode>): [string, Mode][] {
    if (savedModes.has(DEFAULT_MODE_NAME)) return [];
    const fastMode: [string, Mode] = ["fast", { ...this.#startupMode, thinkingLevel: "off" }];
    return [[DEFAULT_MODE_NAME, { ...this.#startupMode }], ...(savedModes.size === 0 ? [fastMode] : [])];
  }

  /** Returns undefined if `mode` uses the current model. */
  async #resolveModel(name: string, mode: Mode): Promise<Model<Api> | undefined> {
    const currentModel = this.#ctx.model;
    const provider = mode.provider || currentModel?.provider;
    const id = mode.modelId || currentModel?.id;
    if (provider === currentModel?.provider && id === currentModel?.id) return undefined;
    const errorPrefix = `The mode "${name}" in ${this.#savedModes?.file} names`;
    const model = this.#ctx.modelRegistry.find(provider ?? "", id ?? "");
    if (!model)
      throw new UserError(
        `${errorPrefix} ${provider}/${id}, which is not in Pi's model registry. Change the mode's model with /mode.`,
      );
    const isProjectMode = this.#savedModes?.isFromProject && this.#savedModes.modes.has(name);
    if (!isProjectMode || this.#isTrusted()) return model;
    const { isRemoteModel } = await import("../../orchestrator/models/probe/index.ts");
    if (!(await isRemoteModel(model))) return model;
    throw createUntrustedError(`${errorPrefix} the remote model ${formatModelName(model)}`);
  }

  /** Pi trusts a project without prompting if it has no resources that Pi loads. That case requires saved trust. */
  #isTrusted(): boolean {
    const { cwd } = this.#ctx;
    return this.#ctx.isProjectTrusted() && (hasTrustRequiringProjectResources(cwd) || isProjectTrusted(cwd));
  }
}

function convertSelectionToMode({ model, thinkingLevel }: ModelSelection): Mode {
  const mode: Mode = model ? { provider: model.provider, modelId: model.id } : {};
  return thinkingLevel ? { ...mode, thinkingLevel } : mode;
}
