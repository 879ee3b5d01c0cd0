/**
 * Tracks which sessions' prompts one server has in its slots and in its cache. Pure: no clock, disk or process.
 *
 * llama.cpp assigns a request to the idle slot with the longest common prefix, and overwrites the rest of that slot.
 * All sessions share a prefix, so a new one would overwrite an arbitrary slot. Each task prompt therefore has a
 * `slotAffinityKey` right after the shared prefix. A new session reuses the key of a finished one, and so gets its slot.
 */
import type { ServerState, SessionState } from "./slot-policy.ts";

type TrackedSession = Pick<SessionState, "modelId" | "status"> & { readonly slotAffinityKey: string };

const AFFINITY_KEYS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

export class PromptCacheTracker<Session extends TrackedSession> {
  /** The sessions whose prompts are in the slots, least recently used first. It may include removed sessions. */
  #slotContents: Session[] = [];
  /** Least recently used first. */
  #cachedSessions: Session[] = [];
  /** For each session, the number of slot assignments to other sessions since its last request. */
  readonly #evictionRisks = new Map<Session, number>();

  selectAffinityKey(openSessions: Iterable<Session>): string {
    const usedKeys = new Set([...openSessions].flatMap((other) => (isSuspended(other) ? [] : other.slotAffinityKey)));
    const recentKeys = this.#slotContents.map(({ slotAffinityKey }) => slotAffinityKey).reverse();
    return [...recentKeys, ...AFFINITY_KEYS].find((key) => !usedKeys.has(key)) ?? AFFINITY_KEYS.charAt(0);
  }

  hasSlot(session: Session): boolean {
    return this.#findReusableSlot(session) !== undefined;
  }

  isCached(session: Session): boolean {
    return this.#cachedSessions.includes(session);
  }

  countEvictionRisks(session: Session): number {
    return this.#evictionRisks.get(session) ?? 0;
  }

  /** Returns the value of `countEvictionRisks` before this request. */
  recordRequest(
    session: Session,
    server: Pick<ServerState<SessionState>, "slots" | "cacheCapacity" | "loadedModelIds">,
  ): number {
    const riskCount = this.countEvictionRisks(session);
    const reusedSlot = this.#findReusableSlot(session);
    for (const [other, count] of reusedSlot ? [] : this.#evictionRisks) {
      if (other.status !== "active") this.#evictionRisks.set(other, count + 1);
    }
    this.#evictionRisks.set(session, 0);
    this.#slotContents = [...this.#slotContents.filter((other) => other !== reusedSlot), session].slice(-server.slots);
    const retained = this.#cachedSessions.filter(
      (other) => other !== session && server.loadedModelIds.includes(other.modelId),
    );
    const evictionOrder = [
      ...retained.filter(isSuspended),
      ...retained.filter((other) => !isSuspended(other)),
      session,
    ];
    this.#cachedSessions = evictionOrder.slice(-server.cacheCapacity);
    return riskCount;
  }

  remove(session: Session): void {
    this.#cachedSessions = this.#cachedSessions.filter((other) => other !== session);
    this.#evictionRisks.delete(session);
  }

  /** Returns `session` if its prompt is in a slot, and otherwise a finished session in a slot with the same key. */
  #findReusableSlot(session: Session): Session | undefined {
    if (this.#slotContents.includes(session)) return session;
    const isFinished = (other: Session): boolean => isSuspended(other) || !this.#evictionRisks.has(other);
    return this.#slotContents.find((other) => other.slotAffinityKey === session.slotAffinityKey && isFinished(other));
  }
}

function isSuspended({ status }: TrackedSession): boolean {
  return status === "suspended";
}
