/** Implements `InferenceSession`. A session stays on the server that caches its prompt unless another is much faster. */
import { setTimeout as sleep } from "node:timers/promises";
import { fetchServerHealth } from "../models/probe/index.ts";
import type { Role, Route } from "../models/roles.ts";
import { raceWithSignal } from "../system/clock.ts";
import type { InferenceSession, Lease, Placement, SessionOptions } from "./interface.ts";
import { selectServer } from "./policy/placement.ts";
import type { RouteTable } from "./route-table.ts";
import type { ServerScheduler, SessionRecord } from "./server-scheduler.ts";

const POLL_INTERVAL_MS = 100;

export class PooledSession implements InferenceSession {
  readonly role: Role;
  readonly #table: RouteTable;
  readonly #options: Required<SessionOptions>;
  #route: Route;
  #record: SessionRecord;

  constructor(table: RouteTable, role: Role, options: SessionOptions) {
    this.role = role;
    this.#table = table;
    this.#options = { priority: 0, getBacklog: () => 0, onSuspendedChange: () => {}, ...options };
    this.#route = this.#findBetterRoute(undefined) ?? role.routes[0];
    this.#record = this.#server.addSession(this.#route.model.id, this.#options.priority);
  }

  get route(): Route {
    return { ...this.#route, capabilities: this.#table.getEntry(this.#route).capabilities };
  }

  get contextTokens(): number | undefined {
    return this.#table.getEntry(this.#route).contextTokens;
  }

  get slotAffinityKey(): string {
    return this.#record.slotAffinityKey;
  }

  get isServerDown(): boolean {
    return this.#server.isDown;
  }

  get needsSwap(): boolean {
    return this.#server.needsSwap(this.#route.model.id);
  }

  get isSuspended(): boolean {
    return this.#record.status === "suspended";
  }

  async waitForPlacement(signal: AbortSignal): Promise<Placement> {
    this.#setSuspended(false);
    for (;;) {
      this.#switchRoute(this.#findBetterRoute(this.#record));
      const { server, contextTokens, needsProbe } = this.#table.getEntry(this.#route);
      if (server.isDown) await raceWithSignal(sleep(POLL_INTERVAL_MS), signal);
      else if (contextTokens === undefined || needsProbe) await this.#probeLoadedModel(signal);
      else if (!this.needsSwap || (await this.#waitOnBestRoute(() => server.waitForModel(this.#record, signal))))
        return { route: this.route, serverName: server.name, contextTokens };
    }
  }

  acquireLease(signal: AbortSignal): Promise<Lease | undefined> {
    return this.#waitOnBestRoute(() => this.#server.acquireLease(this.#record, signal));
  }

  reportOutage(): void {
    void this.#server.reportOutage(this.#route.model);
  }

  reportOverflow(promptTokens: number): void {
    this.#table.reduceContextWindow(this.#route.model, promptTokens);
  }

  suspend(): void {
    this.#setSuspended(true);
  }

  allowSwap(): void {
    this.#server.allowSwap(this.#record);
  }

  [Symbol.dispose](): void {
    this.#server.removeSession(this.#record);
  }

  get #server(): ServerScheduler {
    return this.#table.getEntry(this.#route).server;
  }

  #setSuspended(isSuspended: boolean): void {
    const hasChanged = isSuspended !== this.isSuspended;
    this.#server.setStatus(this.#record, isSuspended ? "suspended" : "idle");
    if (hasChanged) this.#options.onSuspendedChange(isSuspended);
  }

  /** Returns the result of `wait`. Cancels the wait as soon as another server of the role becomes the better one. */
  async #waitOnBestRoute<Result>(wait: () => Promise<Result>): Promise<Result | undefined> {
    if (this.role.routes.length + this.role.unavailableRoutes.length === 1) return wait();
    if (this.#findBetterRoute(this.#record)) return undefined;
    using _timer = setInterval(() => {
      if (this.#findBetterRoute(this.#record)) this.#server.cancelWait(this.#record);
    }, POLL_INTERVAL_MS);
    return await wait();
  }

  async #probeLoadedModel(signal: AbortSignal): Promise<void> {
    const { model } = this.#route;
    const lease = await this.#server.acquireLease(this.#record, signal);
    if (lease === undefined) return;
    const startMs = performance.now();
    try {
      await this.#table.probeLoadedModel(model, signal);
      const loadMs = performance.now() - startMs;
      if (lease.loadsModel)
        lease.release({ promptTokens: 0, cachedTokens: 0, outputTokens: 0, firstTokenMs: loadMs, durationMs: loadMs });
    } catch (error) {
      if (signal.aborted || (await fetchServerHealth(model)) === "up") throw error;
      this.reportOutage();
    } finally {
      lease.release();
    }
  }

  /** Undefined if the current route is the best. `record` is undefined while the session is being constructed. */
  #findBetterRoute(record: SessionRecord | undefined): Route | undefined {
    const loads = this.#table.listRoutes(this.role).flatMap((route) => {
      const { server } = this.#table.getEntry(route);
      if (server.isDown || server.isMeasuring) return [];
      const isCurrent = record !== undefined && route === this.#route;
      const isCounted = isCurrent && record.status !== "suspended";
      return {
        route,
        isCurrent,
        slots: server.slots,
        otherSessionCount: server.countSessions("waiting", "active", "idle") - Number(isCounted),
        speed: server.throughput.speed,
        requestCount: server.requestCount,
        needsSwap: server.needsSwap(route.model.id),
      };
    });
    const current = loads.find(({ isCurrent }) => isCurrent);
    const selected = selectServer(loads, {
      current,
      hasCachedFreeSlot: record?.isCached === true && this.#server.countSessions("active") < this.#server.slots,
      priority: this.#options.priority,
      backlog: this.#options.getBacklog(),
    });
    return selected === current ? undefined : selected?.route;
  }

  #switchRoute(route: Route | undefined): void {
    if (route === undefined || route === this.#route) return;
    this.#server.removeSession(this.#record);
    this.#route = route;
    this.#record = this.#server.addSession(route.model.id, this.#options.priority);
  }
}
