/** Probes the servers of a role's selected models, and separates the reachable routes from the unreachable ones. */
import type { Settings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { formatModelName, type Model, type ServerCapabilities, type ThinkingLevel } from "./model.ts";
import { probeServer } from "./probe/index.ts";

export interface ModelChoice {
  readonly model: Model;
  /** Undefined means Pi's default. */
  readonly thinkingLevel: ThinkingLevel | undefined;
}

export interface ModelSelection extends ModelChoice {
  /** The error to throw if the server relays the model. Undefined if the user consented to a remote model. */
  readonly remoteError?: UserError;
}

export interface Route extends ModelChoice {
  readonly capabilities: ServerCapabilities;
}

/** A route whose server was unreachable. */
export interface UnavailableRoute extends ModelChoice {
  /** Throws a UserError if the server still cannot run the model. */
  probeCapabilities(): Promise<ServerCapabilities>;
}

export interface RoutePool {
  /** One route for each reachable server. */
  readonly routes: readonly [Route, ...Route[]];
  readonly unavailableRoutes: readonly UnavailableRoute[];
}

/** The server is reachable, but cannot run the model. */
export class ModelUnavailableError extends UserError {}

/** A server at a local address forwards the model's requests to another host, without the user's consent. */
class RelayedModelError extends UserError {}

export class RoutePoolBuilder {
  readonly warnings = new Set<string>();
  readonly #overrides: Settings["servers"];
  readonly #probeCache = new Map<Model, Promise<ServerCapabilities>>();

  constructor(overrides: Settings["servers"]) {
    this.#overrides = overrides;
  }

  /** Adds a warning for each unavailable server. Throws if all of them are unavailable. */
  async buildPool(selections: readonly ModelSelection[], coderRoutes: readonly ModelChoice[] = []): Promise<RoutePool> {
    const results = await Promise.allSettled(selections.map((selection) => this.#probeModel(selection, coderRoutes)));
    const hasRoute = results.some(({ status }) => status === "fulfilled");
    const routes: Route[] = [];
    const unavailableRoutes: UnavailableRoute[] = [];
    for (const [index, result] of results.entries()) {
      const selection = selections[index] as ModelSelection;
      const { model, thinkingLevel } = selection;
      if (result.status === "fulfilled") {
        routes.push({ model, thinkingLevel, capabilities: result.value });
        continue;
      }
      const error: unknown = result.reason;
      if (!hasRoute || !(error instanceof UserError) || error instanceof RelayedModelError) throw error;
      const isUnreachable = !(error instanceof ModelUnavailableError);
      const probeCapabilities = (): Promise<ServerCapabilities> => this.#probeModel(selection, coderRoutes);
      if (isUnreachable) unavailableRoutes.push({ model, thinkingLevel, probeCapabilities });
      this.warnings.add(`${error.message} The pool continues without it${isUnreachable ? " until it responds" : ""}.`);
    }
    return { routes: routes as [Route, ...Route[]], unavailableRoutes };
  }

  async #probeModel(selection: ModelSelection, coderRoutes: readonly ModelChoice[]): Promise<ServerCapabilities> {
    const { model, remoteError } = selection;
    const capabilities = await this.#probeCache
      .getOrInsertComputed(model, () => probeServer(model, this.#overrides[model.provider]))
      .catch((error: unknown) => {
        this.#probeCache.delete(model);
        throw error;
      });
    if (capabilities.kind === "remote" && remoteError) throw new RelayedModelError(remoteError.message);
    // A single-model llama.cpp server accepts any model id, so a second id would silently get the coder's model.
    const conflictsWithCoder =
      capabilities.kind === "llama.cpp" &&
      coderRoutes.some((route) => route.model.baseUrl === model.baseUrl && route.model.id !== model.id);
    const reason = conflictsWithCoder ? "it serves only the coder's model" : capabilities.unavailableReason;
    if (reason === undefined) return capabilities;
    throw new ModelUnavailableError(`The server at ${model.baseUrl} cannot run ${formatModelName(model)}: ${reason}.`);
  }
}
