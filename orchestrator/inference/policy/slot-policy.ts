/**
 * Selects the session that gets a server's next slot. Pure: no clock, disk or process.
 *
 * A model swap follows the ski-rental rule: the server stays idle for as long as the swap would cost, and then swaps.
 * The cost is at most twice the optimum.
 */

/** `idle` is between two requests. `suspended` has submitted a result, and resumes only if that is rejected. */
export type SessionStatus = "waiting" | "active" | "idle" | "suspended";

export interface SessionState {
  readonly modelId: string;
  /** The length of the dependency chain that starts with its todo. */
  readonly priority: number;
  status: SessionStatus;
  /** The time of the last status change. */
  statusChangedAtMs: number;
  /** Whether its last reply called only file tools, so that its next request follows within milliseconds. */
  expectsImmediateRequest: boolean;
  /** Whether it is suspended, and its model may be unloaded without waiting for it. */
  allowsSwap: boolean;
  /** Whether the server caches its prompt. */
  isCached: boolean;
  /** Whether the server would evict its prompt if other sessions ran first. */
  isNearEviction: boolean;
  /** Whether a slot holds its prompt, or that of a finished session with the same `slotAffinityKey`. */
  hasSlot: boolean;
  /** How long its cache entry is protected from eviction while it is idle. */
  cacheRetentionMs: number;
  /** The estimated prompt and output tokens of its current or next request. */
  expectedTokens: number;
}

export interface ServerState<Session extends SessionState> {
  readonly slots: number;
  readonly residentModels: number;
  /** The number of sessions whose prompts the server can cache. */
  readonly cacheCapacity: number;
  readonly evictsOnSlotReuse: boolean;
  /** The limit on the sum of `expectedTokens` of active sessions, where the slots may share one KV cache. */
  readonly maxActiveTokens?: number | undefined;
  /** Least recently used first. */
  readonly loadedModelIds: readonly string[];
  readonly swapMs: number;
  readonly lastSwapAtMs: number;
  /** Oldest first. */
  readonly sessions: readonly Session[];
}

/** A session that needs a swap waits at most this many times `swapMs`, so forced swaps cost at most 2.5% of the time. */
const STARVATION_SWAP_FACTOR = 40;
const MIN_STARVATION_TIMEOUT_MS = 10_000;
/** How long a slot is reserved for `expectsImmediateRequest`. A file tool takes about 10 ms. */
const RESERVATION_MS = 100;

export function selectNextRequest<Session extends SessionState>(
  server: ServerState<Session>,
  nowMs: number,
): Session | undefined {
  const { sessions, loadedModelIds, swapMs } = server;
  const freeSlots = server.slots - sessions.filter(({ status }) => status === "active").length;
  if (freeSlots <= 0) return undefined;
  const waiting = sessions.filter(({ status }) => status === "waiting").sort(compareUrgency);
  const needsSwap = ({ modelId }: Session): boolean =>
    loadedModelIds.length >= server.residentModels && !loadedModelIds.includes(modelId);

  const displacedSessions = sessions.filter(({ modelId }) => modelId === loadedModelIds[0]);
  const canSwap = displacedSessions.every(({ status }) => status !== "active");
  const starvationTimeoutMs = Math.max(swapMs * STARVATION_SWAP_FACTOR, MIN_STARVATION_TIMEOUT_MS);
  const starving = waiting.find(
    (session) =>
      needsSwap(session) && nowMs - Math.max(session.statusChangedAtMs, server.lastSwapAtMs) > starvationTimeoutMs,
  );
  if (starving) return canSwap ? starving : undefined;

  const candidates = waiting.filter((session) => !needsSwap(session));
  if (candidates.length > 0) return selectWithoutSwap(server, candidates, freeSlots, nowMs);
  // Swapping a model out and back in costs two loads.
  const expectsReturn = displacedSessions.some(
    ({ allowsSwap, statusChangedAtMs }) => !allowsSwap && nowMs - statusChangedAtMs < 2 * swapMs,
  );
  return canSwap && !expectsReturn ? waiting[0] : undefined;
}

function selectWithoutSwap<Session extends SessionState>(
  server: ServerState<Session>,
  candidates: readonly Session[],
  freeSlots: number,
  nowMs: number,
): Session | undefined {
  const protectedSessions = server.sessions.filter((session) => isCacheProtected(session, nowMs));
  // With `evictsOnSlotReuse`, a new session gets the first idle slot with the shared prefix, even if another is unused.
  const wouldEvict = server.evictsOnSlotReuse && protectedSessions.some(({ status }) => status !== "active");
  const admitsUncached = protectedSessions.length < server.cacheCapacity && !wouldEvict;
  // Under round-robin, all sessions would reach their checks at the same time and leave the server idle.
  const reservations = server.sessions.filter(
    ({ status, expectsImmediateRequest, statusChangedAtMs }) =>
      status === "idle" && expectsImmediateRequest && nowMs - statusChangedAtMs < RESERVATION_MS,
  );
  const selected = candidates.find(
    (session) =>
      (session.isCached || session.hasSlot || admitsUncached) &&
      reservations.filter((other) => compareUrgency(other, session) <= 0).length < freeSlots,
  );
  // A smaller request does not overtake one that does not fit, which could otherwise starve.
  return selected && fitsKvCache(server, selected) ? selected : undefined;
}

/** A full KV cache fails or pauses running requests. A request that runs alone is limited only by its context window. */
function fitsKvCache({ sessions, maxActiveTokens }: ServerState<SessionState>, candidate: SessionState): boolean {
  const active = sessions.filter(({ status, modelId }) => status === "active" && modelId === candidate.modelId);
  if (maxActiveTokens === undefined || active.length === 0) return true;
  return active.reduce((total, session) => total + session.expectedTokens, candidate.expectedTokens) <= maxActiveTokens;
}

function compareUrgency(left: SessionState, right: SessionState): number {
  const compareField = (field: "isNearEviction" | "priority" | "expectsImmediateRequest"): number =>
    Number(right[field]) - Number(left[field]);
  return compareField("isNearEviction") || compareField("priority") || compareField("expectsImmediateRequest");
}

function isCacheProtected(
  { isCached, status, statusChangedAtMs, cacheRetentionMs }: SessionState,
  nowMs: number,
): boolean {
  return isCached && status !== "suspended" && (status !== "idle" || nowMs - statusChangedAtMs < cacheRetentionMs);
}
