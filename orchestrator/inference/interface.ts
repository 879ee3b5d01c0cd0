/** The interface to model servers. Code outside this directory uses nothing else, apart from constructing `ServerPool`. */
import type { Model, ServerCapabilities } from "../models/model.ts";
import type { Role, Route } from "../models/roles.ts";

export interface InferenceScheduler extends Disposable {
  openSession(role: Role, options?: SessionOptions): InferenceSession;
  getRoleCapacity(role: Role): RoleCapacity;
  getRouteLimits(route: Route): RouteLimits;
  getSnapshot(): ServerSnapshot[];
  /** Measures the throughput of each local server of `role`. Resolves when the first succeeds, or when all have failed. */
  measureServers(role: Role, signal: AbortSignal): Promise<void>;
  /** Adds a server that was unreachable at startup. Throws a UserError if its context window is too small. */
  addServer(model: Model, capabilities: ServerCapabilities, signal: AbortSignal): Promise<void>;
}

export interface SessionOptions {
  /** The length of the dependency chain that starts with this session's todo. The default is 0. */
  readonly priority?: number;
  /** Returns the number of ready todos that have no session. A slow server is used only while that is large. */
  readonly getBacklog?: () => number;
  readonly onSuspendedChange?: (isSuspended: boolean) => void;
}

/** One conversation's access to the servers of its role. */
export interface InferenceSession extends Disposable {
  readonly role: Role;
  readonly route: Route;
  /** Undefined until the model has been loaded. */
  readonly contextTokens: number | undefined;
  /** Goes into the task prompt. See `PromptCacheTracker`. */
  readonly slotAffinityKey: string;
  readonly isServerDown: boolean;
  /** Whether the server has to unload another model before it can serve this session. */
  readonly needsSwap: boolean;
  readonly isSuspended: boolean;
  /**
   * Waits until a server of the role is up and may load the model, and returns that server.
   * This can take hours, so the caller must not hold a Pi process.
   */
  waitForPlacement(signal: AbortSignal): Promise<Placement>;
  /** Waits for a slot. Undefined means that the placement is obsolete: call `waitForPlacement` again. */
  acquireLease(signal: AbortSignal): Promise<Lease | undefined>;
  reportOutage(): void;
  /** Reduces the model's context window, after the server rejected a prompt of `promptTokens` as too long. */
  reportOverflow(promptTokens: number): void;
  /** Call it when the conversation has a result. The session resumes only if the submission is rejected. */
  suspend(): void;
  /** Lets the server unload the model of this suspended session without waiting for it to resume. */
  allowSwap(): void;
}

export interface Placement {
  /** Its `capabilities` include those that the server reports only for a loaded model. */
  readonly route: Route;
  readonly serverName: string;
  /** The session's share of the server's context window. */
  readonly contextTokens: number;
}

/** The right to run one request in one slot. */
export interface Lease {
  /** Whether the server has to load the model first. */
  readonly loadsModel: boolean;
  /** Omit `metrics` if the request failed. `expectsImmediateRequest` reserves the slot briefly. Idempotent. */
  release(metrics?: RequestMetrics, expectsImmediateRequest?: boolean): void;
  /** Halves the slot count after concurrent requests overflowed a shared KV cache. False if it was already 1. */
  reduceConcurrency(): boolean;
}

export interface RequestMetrics {
  readonly promptTokens: number;
  readonly cachedTokens: number;
  readonly outputTokens: number;
  readonly firstTokenMs: number;
  readonly durationMs: number;
  /** Set for an aborted reply: `outputTokens` is an estimate, and the prompt counts as cached. */
  readonly isEstimated?: true;
}

export interface RoleCapacity {
  /** The number of concurrent sessions that saturates the role's servers. */
  readonly targetSessionCount: number;
  /** Whether every server of the role has to unload another model first. */
  readonly needsSwap: boolean;
}

export interface RouteLimits {
  readonly slots: number;
  /** Undefined until the model has been loaded. */
  readonly contextTokens: number | undefined;
}

/** `status --json` prints these fields. */
export interface ServerSnapshot {
  readonly server: string;
  readonly isDown: boolean;
  readonly loaded: readonly string[];
  readonly slots: number;
  readonly swaps: number;
  readonly active: number;
  readonly queued: number;
}

/** `forgetful` means that the server evicts a cached prompt whenever another session uses its slot. */
export type ServerChange = "down" | "up" | "fewer slots" | "forgetful";

export interface ServerEvent {
  readonly server: string;
  readonly change: ServerChange;
  readonly slots: number;
  /** Whether every role has another server that is up. */
  readonly isSpare: boolean;
}
