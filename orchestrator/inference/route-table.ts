/** Maps each model to the scheduler of its server, its latest capabilities and its context window. */
import { computeContextTokensPerSlot, getServerKey, type Model, type ServerCapabilities } from "../models/model.ts";
import { assertMinContextWindow, loadModel, MIN_CONTEXT_TOKENS, probeServer } from "../models/probe/index.ts";
import type { Role, Route, UnavailableRoute } from "../models/roles.ts";
import type { Settings } from "../settings/settings.ts";
import type { ServerChange } from "./interface.ts";
import { ServerScheduler } from "./server-scheduler.ts";

export interface ModelEntry {
  readonly server: ServerScheduler;
  capabilities: ServerCapabilities;
  /** One session's share of the context window. Undefined until the model has been loaded. */
  contextTokens: number | undefined;
  /** Whether the server reports the context window or the chat template only after a load. */
  needsProbe: boolean;
}

type ChangeListener = (server: ServerScheduler, change: ServerChange) => void;

export class RouteTable {
  readonly #servers = new Map<string, ServerScheduler>();
  readonly #entries = new Map<Model, ModelEntry>();
  readonly #reconnectedModels = new Set<Model>();
  readonly #reconnectedRoutes = new Map<UnavailableRoute, Route>();
  readonly #overrides: Settings["servers"];
  readonly #onChange: ChangeListener;

  constructor(overrides: Settings["servers"], onChange: ChangeListener) {
    this.#overrides = overrides;
    this.#onChange = onChange;
  }

  get servers(): ServerScheduler[] {
    return [...this.#servers.values()];
  }

  /** Throws a UserError if the context window is known, and too small. */
  addModel(model: Model, capabilities: ServerCapabilities): void {
    const { kind } = capabilities;
    const isWindowKnown = capabilities.contextTokens !== undefined || kind === "unknown" || kind === "remote";
    const contextTokens = isWindowKnown ? computeContextTokens(model, capabilities) : undefined;
    // A `contextTokens` setting supplies the context window, but not the chat template.
    const lacksTemplate = kind.startsWith("llama") && !capabilities.loadedModelIds.includes(model.id);
    // A relayed model has the address of a local server, but uses none of its slots.
    const server: ServerScheduler = this.#servers.getOrInsertComputed(
      `${getServerKey(model)} ${kind === "remote"}`,
      () => new ServerScheduler(model, capabilities, (change) => this.#onChange(server, change)),
    );
    this.#entries.set(model, { server, capabilities, contextTokens, needsProbe: !isWindowKnown || lacksTemplate });
  }

  /** Makes `listRoutes` include the unavailable routes to `model`, which must have been added. */
  markReconnected(model: Model): void {
    this.#reconnectedModels.add(model);
  }

  getEntry({ model }: Pick<Route, "model">): Readonly<ModelEntry> {
    return this.#entries.get(model) as ModelEntry;
  }

  listRoutes({ routes, unavailableRoutes }: Role): Route[] {
    const reconnected = unavailableRoutes
      .filter(({ model }) => this.#reconnectedModels.has(model))
      .map((route) =>
        this.#reconnectedRoutes.getOrInsert(route, { ...route, capabilities: this.getEntry(route).capabilities }),
      );
    return [...routes, ...reconnected];
  }

  /** Loads `model` and reads its capabilities again, if `needsProbe` is set. */
  async probeLoadedModel(model: Model, signal: AbortSignal): Promise<void> {
    const entry: ModelEntry = this.getEntry({ model });
    if (!entry.needsProbe) return;
    await loadModel(model, signal);
    const capabilities = await probeServer(model, this.#overrides[model.provider]);
    entry.server.setCapabilities(capabilities);
    entry.contextTokens = computeContextTokens(model, capabilities);
    entry.capabilities = capabilities;
    entry.needsProbe = false;
  }

  reduceContextWindow(model: Model, rejectedTokens: number): void {
    const entry: ModelEntry = this.getEntry({ model });
    const tokens = Math.min(Math.floor((entry.contextTokens ?? rejectedTokens) * 0.9), rejectedTokens);
    entry.contextTokens = Math.max(tokens, MIN_CONTEXT_TOKENS / 2);
  }
}

function computeContextTokens(model: Model, capabilities: ServerCapabilities): number {
  const { contextTokens, maxContextTokens = Number.POSITIVE_INFINITY, kind } = capabilities;
  const totalTokens = contextTokens ?? Math.min(model.contextWindow, maxContextTokens);
  assertMinContextWindow(model, totalTokens, kind);
  return computeContextTokensPerSlot(capabilities, totalTokens);
}
