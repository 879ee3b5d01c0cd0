/** Implements `InferenceScheduler` over all model servers of a run. */
import type { Model, ServerCapabilities } from "../models/model.ts";
import type { Role, Route } from "../models/roles.ts";
import type { Settings } from "../settings/settings.ts";
import type {
  InferenceScheduler,
  InferenceSession,
  Lease,
  RoleCapacity,
  RouteLimits,
  ServerChange,
  ServerEvent,
  ServerSnapshot,
  SessionOptions,
} from "./interface.ts";
import { RouteTable } from "./route-table.ts";
import type { ServerScheduler } from "./server-scheduler.ts";
import { PooledSession } from "./session.ts";
import { measureThroughput } from "./throughput-probe.ts";

export class ServerPool implements InferenceScheduler {
  readonly #roles: readonly Role[];
  readonly #table: RouteTable;
  readonly #onEvent: (event: ServerEvent) => void;

  /** Throws a UserError if a context window is already known to be too small. */
  constructor(roles: readonly Role[], overrides: Settings["servers"], onEvent: (event: ServerEvent) => void) {
    this.#roles = roles;
    this.#onEvent = onEvent;
    this.#table = new RouteTable(overrides, (server, change) => this.#reportChange(server, change));
    for (const { model, capabilities } of roles.flatMap(({ routes }) => routes))
      this.#table.addModel(model, capabilities);
  }

  openSession(role: Role, options: SessionOptions = {}): InferenceSession {
    return new PooledSession(this.#table, role, options);
  }

  getRoleCapacity(role: Role): RoleCapacity {
    const routes = this.#table.listRoutes(role);
    return {
      targetSessionCount: routes.reduce((total, route) => total + this.#getServer(route).targetSessionCount, 0),
      needsSwap: routes.every((route) => this.#getServer(route).needsSwap(route.model.id)),
    };
  }

  getRouteLimits(route: Route): RouteLimits {
    const { server, contextTokens } = this.#table.getEntry(route);
    return { slots: server.slots, contextTokens };
  }

  getSnapshot(): ServerSnapshot[] {
    return this.#table.servers.map((server) => server.getSnapshot());
  }

  async measureServers({ routes }: Role, signal: AbortSignal): Promise<void> {
    const localRoutes = routes.filter(({ capabilities }) => capabilities.kind !== "remote");
    if (new Set(localRoutes.map((route) => this.#getServer(route))).size < 2) return;
    await Promise.any(localRoutes.map(({ model }) => this.#measureServer(model, signal))).catch(() => {});
  }

  async addServer(model: Model, capabilities: ServerCapabilities, signal: AbortSignal): Promise<void> {
    this.#table.addModel(model, capabilities);
    await this.#measureServer(model, signal).catch(() => {});
    await this.#table.probeLoadedModel(model, signal);
    this.#table.markReconnected(model);
    this.#reportChange(this.#getServer({ model }), "up");
  }

  [Symbol.dispose](): void {
    for (const server of this.#table.servers) server.close();
  }

  #getServer(route: Pick<Route, "model">): ServerScheduler {
    return this.#table.getEntry(route).server;
  }

  #reportChange(server: ServerScheduler, change: ServerChange): void {
    const isAlternative = (other: ServerScheduler): boolean => other !== server && !other.isDown;
    const isSpare = this.#roles.every((role) =>
      this.#table.listRoutes(role).some((route) => isAlternative(this.#getServer(route))),
    );
    this.#onEvent({ server: server.name, change, slots: server.slots, isSpare });
  }

  async #measureServer(model: Model, signal: AbortSignal): Promise<void> {
    const server = this.#getServer({ model });
    const session = server.addSession(model.id, 0);
    server.isMeasuring = true;
    let lease: Lease | undefined;
    try {
      lease = await server.acquireLease(session, signal);
      server.throughput.recordRequest(await measureThroughput(model, signal), true);
    } finally {
      lease?.release();
      server.removeSession(session);
      server.isMeasuring = false;
    }
  }
}
