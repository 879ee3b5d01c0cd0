/**
 * Schedules requests for one model server: grants one slot lease per request, records throughput, and blocks requests
 * while the health check fails.
 */
import { hash } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isLocalModel } from "../models/locality.ts";
import { countUsableSlots, getServerKey, type Model, type ServerCapabilities } from "../models/model.ts";
import { fetchServerHealth } from "../models/probe/index.ts";
import { raceWithSignal } from "../system/clock.ts";
import { acquireLock } from "../system/lock.ts";
import { getStateDirectory } from "../system/paths.ts";
import type { Lease, RequestMetrics, ServerChange, ServerSnapshot } from "./interface.ts";
import { PromptCacheStats } from "./policy/prompt-cache-stats.ts";
import { PromptCacheTracker } from "./policy/prompt-cache-tracker.ts";
import { type SessionState, type SessionStatus, selectNextRequest } from "./policy/slot-policy.ts";
import { ThroughputEstimator } from "./policy/throughput-estimator.ts";

/** A session's entry in a `ServerScheduler`, which alone modifies it. */
export interface SessionRecord extends SessionState {
  readonly slotAffinityKey: string;
  endWait?: (isGranted: boolean) => void;
  lastRequest?: RequestMetrics & { readonly swapCount: number };
  /** Whether another session could have used its slot between its last request and the current one. */
  wasAtRisk?: boolean;
}

/** The slot policy depends on the time, so it is evaluated again while a request waits beside a free slot. */
const POLICY_INTERVAL_MS = 10;
const DEFAULT_SWAP_MS = 5000;
const OUTAGE_DELAY_MS = { initial: 250, max: 15_000 };
const HEALTH_POLL_INTERVAL_MS = 1000;
/** After `reduceConcurrency`, one slot is restored for each this many successful requests. */
const REQUESTS_PER_RESTORED_SLOT = 100;
/** The tokens that a request is assumed to add to its conversation: tool results and the reply. */
const REQUEST_GROWTH_TOKENS = 2048;

export class ServerScheduler {
  readonly name: string;
  readonly throughput: ThroughputEstimator = new ThroughputEstimator();
  slots: number;
  isDown = false;
  /** No session is placed here while the throughput probe runs. */
  isMeasuring = false;
  requestCount = 0;
  readonly #lockDirectory: string;
  readonly #onChange: (change: ServerChange) => void;
  readonly #cacheStats = new PromptCacheStats();
  readonly #cacheTracker = new PromptCacheTracker<SessionRecord>();
  readonly #sessions = new Set<SessionRecord>();
  #capabilities: ServerCapabilities;
  /** The models that may send requests, least recently used first. */
  #scheduledModels: readonly string[];
  /** Differs from `#scheduledModels` only between scheduling a model and its first request. */
  #loadedModels: readonly string[];
  #swapCount = 0;
  #swapMs = DEFAULT_SWAP_MS;
  #lastSwapAtMs = 0;
  #successCount = 0;
  #outageDelayMs = OUTAGE_DELAY_MS.initial;
  #hasReportedEviction = false;
  #policyTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(model: Model, capabilities: ServerCapabilities, onChange: (change: ServerChange) => void) {
    this.name = model.provider;
    this.slots = countUsableSlots(capabilities);
    this.#capabilities = capabilities;
    this.#scheduledModels = this.#loadedModels = capabilities.loadedModelIds;
    this.#onChange = onChange;
    const isRelayed = capabilities.kind === "remote" && isLocalModel({ id: "", baseUrl: model.baseUrl });
    const lockKey = isRelayed ? `${getServerKey(model)} relayed` : getServerKey(model);
    this.#lockDirectory = join(getStateDirectory(), "slots", hash("sha256", lockKey).slice(0, 16));
  }

  /** The fewest sessions that keep a request ready. Each session beyond the slot count risks a cache eviction. */
  get targetSessionCount(): number {
    const requiredCount = Math.max(this.slots, Math.ceil(this.throughput.sessionsPerRequest) + 1);
    return Math.min(requiredCount, this.slots + Math.max(2, Math.ceil(this.slots / 2)), this.#cacheCapacity + 1);
  }

  getSnapshot(): ServerSnapshot {
    return {
      server: this.name,
      isDown: this.isDown,
      loaded: this.#scheduledModels,
      slots: this.slots,
      swaps: this.#swapCount,
      active: this.countSessions("active"),
      queued: this.countSessions("waiting"),
    };
  }

  countSessions(...statuses: SessionStatus[]): number {
    return this.#sessions.values().reduce((total, { status }) => total + Number(statuses.includes(status)), 0);
  }

  needsSwap(modelId: string): boolean {
    return (
      !this.#scheduledModels.includes(modelId) && this.#scheduledModels.length >= this.#capabilities.residentModels
    );
  }

  setCapabilities(capabilities: ServerCapabilities): void {
    this.#capabilities = capabilities;
    this.slots = countUsableSlots(capabilities);
  }

  addSession(modelId: string, priority: number): SessionRecord {
    const session: SessionRecord = {
      modelId,
      priority,
      slotAffinityKey: this.#cacheTracker.selectAffinityKey(this.#sessions),
      status: "idle",
      statusChangedAtMs: performance.now(),
      expectsImmediateRequest: false,
      allowsSwap: false,
      isCached: false,
      isNearEviction: false,
      hasSlot: false,
      cacheRetentionMs: 0,
      expectedTokens: REQUEST_GROWTH_TOKENS,
    };
    this.#sessions.add(session);
    return session;
  }

  removeSession(session: SessionRecord): void {
    this.#sessions.delete(session);
    this.#cacheTracker.remove(session);
    // Deferred, so that a todo that has just become ready adds its session before the policy considers a swap.
    setImmediate(() => this.#grantSlots());
  }

  setStatus(session: SessionRecord, status: SessionStatus): void {
    session.status = status;
    session.statusChangedAtMs = performance.now();
    session.allowsSwap = false;
    this.#grantSlots();
  }

  /** Deferred for the same reason as in `removeSession`. It has no effect if the session resumes first. */
  allowSwap(session: SessionRecord): void {
    setImmediate(() => {
      session.allowsSwap = session.status === "suspended";
      this.#grantSlots();
    });
  }

  /** Waits for a slot. Undefined if the server is down, or after `cancelWait`. */
  async acquireLease(session: SessionRecord, signal: AbortSignal): Promise<Lease | undefined> {
    if (session.lastRequest && session.status === "idle") {
      const idleMs = performance.now() - session.statusChangedAtMs;
      this.#cacheStats.recordIdleTime(idleMs, session.expectsImmediateRequest);
      this.throughput.recordIdleTime(idleMs);
    }
    let lease: Lease | undefined;
    try {
      if (!(await this.#waitForGrant(session, signal))) return undefined;
      // Other runs on this machine wait for the same lock.
      const maxHolders = countUsableSlots(this.#capabilities);
      const unlock = await acquireLock(this.#lockDirectory, { maxHolders, keepsDirectory: true, signal });
      lease = this.#createLease(session, unlock);
      return lease;
    } finally {
      if (!lease) this.setStatus(session, "idle");
    }
  }

  /** Waits until the session's model is scheduled, and takes no slot. False where `acquireLease` returns undefined. */
  waitForModel(session: SessionRecord, signal: AbortSignal): Promise<boolean> {
    return this.#waitForGrant(session, signal).finally(() => this.setStatus(session, "idle"));
  }

  cancelWait(session: SessionRecord): void {
    session.endWait?.(false);
  }

  /** Blocks all requests until the health check passes. The initial delay doubles until a request succeeds. */
  async reportOutage(model: Model): Promise<void> {
    if (this.isDown) return;
    this.isDown = true;
    if (this.#outageDelayMs === OUTAGE_DELAY_MS.initial) this.#onChange("down");
    for (const session of this.#sessions) this.cancelWait(session);
    await sleep(this.#outageDelayMs, undefined, { ref: false });
    this.#outageDelayMs = Math.min(this.#outageDelayMs * 2, OUTAGE_DELAY_MS.max);
    while (!this.#isClosed && (await fetchServerHealth(model)) !== "up")
      await sleep(HEALTH_POLL_INTERVAL_MS, undefined, { ref: false });
    this.isDown = false;
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#policyTimer);
  }

  /** The number of sessions whose prompts the server can cache. */
  get #cacheCapacity(): number {
    const { cachedConversations } = this.#capabilities;
    return this.#cacheStats.evictsOnSlotReuse ? Math.min(this.slots, cachedConversations) : cachedConversations;
  }

  async #waitForGrant(session: SessionRecord, signal: AbortSignal): Promise<boolean> {
    if (this.isDown) return false;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    session.endWait = resolve;
    this.setStatus(session, "waiting");
    return raceWithSignal(promise, signal);
  }

  #grantSlots(): void {
    clearTimeout(this.#policyTimer);
    while (!this.isDown && !this.#isClosed) {
      const session = this.#selectNextSession();
      if (session === undefined) break;
      session.status = "active";
      if (!this.#scheduledModels.includes(session.modelId)) this.#lastSwapAtMs = performance.now();
      this.#scheduledModels = this.#appendModel(this.#scheduledModels, session.modelId);
      const server = { slots: this.slots, cacheCapacity: this.#cacheCapacity, loadedModelIds: this.#scheduledModels };
      session.wasAtRisk = this.#cacheTracker.recordRequest(session, server) > 0;
      session.endWait?.(true);
    }
    if (!this.#isClosed && this.countSessions("waiting") > 0 && this.countSessions("active") < this.slots)
      this.#policyTimer = setTimeout(() => this.#grantSlots(), POLICY_INTERVAL_MS);
  }

  #selectNextSession(): SessionRecord | undefined {
    const { kind, sharesContext, contextTokens, residentModels } = this.#capabilities;
    const spareCapacity = this.#cacheCapacity - this.slots;
    for (const session of this.#sessions) {
      session.isCached = this.#cacheTracker.isCached(session);
      session.hasSlot = this.#cacheTracker.hasSlot(session);
      // Finished sessions occupy cache entries too, so the threshold is half of the spare capacity.
      session.isNearEviction =
        session.isCached && spareCapacity > 0 && this.#cacheTracker.countEvictionRisks(session) >= spareCapacity / 2;
    }
    const server = {
      slots: this.slots,
      residentModels,
      cacheCapacity: this.#cacheCapacity,
      evictsOnSlotReuse: this.#cacheStats.evictsOnSlotReuse,
      // A KV cache that is known to be shared is already divided among the sessions.
      maxActiveTokens: sharesContext === undefined && kind.startsWith("llama") ? contextTokens : undefined,
      loadedModelIds: this.#scheduledModels,
      swapMs: this.#swapMs,
      lastSwapAtMs: this.#lastSwapAtMs,
      sessions: [...this.#sessions],
    };
    return selectNextRequest(server, performance.now());
  }

  #appendModel(modelIds: readonly string[], modelId: string): string[] {
    return [...modelIds.filter((id) => id !== modelId), modelId].slice(-this.#capabilities.residentModels);
  }

  #createLease(session: SessionRecord, unlock: () => void): Lease {
    const loadsModel = !this.#loadedModels.includes(session.modelId);
    if (loadsModel && this.#loadedModels.length >= this.#capabilities.residentModels) this.#swapCount++;
    this.#loadedModels = this.#appendModel(this.#loadedModels, session.modelId);
    const slotsAtGrant = this.slots;
    let isReleased = false;
    return {
      loadsModel,
      release: (metrics, expectsImmediateRequest = false): void => {
        if (isReleased) return;
        isReleased = true;
        unlock();
        session.expectsImmediateRequest = expectsImmediateRequest;
        if (metrics) this.#recordSuccess(session, metrics, loadsModel);
        this.setStatus(session, "idle");
      },
      reduceConcurrency: (): boolean => {
        // Concurrent requests fail together, which counts as one reduction.
        const isFirstFailure = this.slots === slotsAtGrant && slotsAtGrant > 1;
        this.slots = Math.min(this.slots, Math.ceil(slotsAtGrant / 2));
        this.#successCount = 0;
        if (isFirstFailure) this.#onChange("fewer slots");
        return slotsAtGrant > 1;
      },
    };
  }

  #recordSuccess(session: SessionRecord, metrics: RequestMetrics, hasLoadedModel: boolean): void {
    if (this.#outageDelayMs > OUTAGE_DELAY_MS.initial && !this.isDown) {
      this.#outageDelayMs = OUTAGE_DELAY_MS.initial;
      this.#onChange("up");
    }
    if (++this.#successCount % REQUESTS_PER_RESTORED_SLOT === 0)
      this.slots = Math.min(this.slots + 1, countUsableSlots(this.#capabilities));
    this.requestCount++;
    if (hasLoadedModel) this.#swapMs = metrics.firstTokenMs;
    else this.throughput.recordRequest(metrics, session.lastRequest === undefined);
    this.#recordCacheUse(session, metrics);
    const totalTokens = metrics.promptTokens + metrics.outputTokens;
    const prefillMs = this.throughput.estimatePrefillMs(this.#cacheStats.countUnsharedTokens(totalTokens));
    session.expectedTokens = totalTokens + REQUEST_GROWTH_TOKENS;
    session.cacheRetentionMs = this.#cacheStats.computeRetentionMs(prefillMs, session.expectsImmediateRequest);
  }

  #recordCacheUse(session: SessionRecord, metrics: RequestMetrics): void {
    const { kind, slots, reportsCachedTokens = false } = this.#capabilities;
    this.#cacheStats.reportsCachedTokens ||= reportsCachedTokens;
    if (session.lastRequest === undefined) this.#cacheStats.recordFirstRequest(metrics);
    else if (session.lastRequest.swapCount === this.#swapCount)
      this.#cacheStats.recordLaterRequest(session.lastRequest, metrics, session.wasAtRisk === true);
    session.lastRequest = { ...metrics, swapCount: this.#swapCount };
    if (!this.#cacheStats.evictsOnSlotReuse || this.#hasReportedEviction) return;
    this.#hasReportedEviction = true;
    // Only a single-slot llama.cpp has a flag that prevents these evictions.
    if (kind.startsWith("llama") && slots === 1) this.#onChange("forgetful");
  }
}
