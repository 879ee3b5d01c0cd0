/**
 * Infers the behaviour of one server's prompt cache from the token counts of replies. Pure: no clock, disk or process.
 *
 * No server reports its eviction policy. By default llama.cpp evicts a short prompt when another session uses its slot,
 * so that every switch between sessions costs a prefill.
 */
import type { RequestMetrics } from "../interface.ts";

type PromptCounts = Pick<RequestMetrics, "promptTokens" | "cachedTokens">;

const MAX_IDLE_SAMPLES = 64;
/** Samples expire, because a run that holds each slot for one session would never revise its estimate otherwise. */
const MAX_LOOKUP_SAMPLES = 64;
/** Below 1, because a chat template may rewrite the last tokens of a prompt. */
const MIN_HIT_RATIO = 0.95;
/** Every server evicts occasionally, for example when its host memory is full. */
const EVICTION_THRESHOLD = { missCount: 3, missRatio: 1 / 3 };
const JITTER_FACTOR = 1.5;

export class PromptCacheStats {
  /** Whether a `cachedTokens` of 0 means a cache miss. Some servers report 0 in every reply. */
  reportsCachedTokens = false;
  /** `uncontended` means that no other session could have used the slot, which is no evidence either way. */
  #lookups: ("hit" | "miss" | "uncontended")[] = [];
  #idleSamples: { idleMs: number; expectsImmediateRequest: boolean }[] = [];
  /** The length of the prefix that all sessions share, which is never evicted. */
  #sharedTokens = 0;

  get evictsOnSlotReuse(): boolean {
    const { miss = [], hit = [] } = Object.groupBy(this.#lookups, (lookup) => lookup);
    const { missCount, missRatio } = EVICTION_THRESHOLD;
    return miss.length >= Math.max(missCount, (miss.length + hit.length) * missRatio);
  }

  /** `idleMs` is the time from a reply to the next request of the same session. */
  recordIdleTime(idleMs: number, expectsImmediateRequest: boolean): void {
    this.#idleSamples = [...this.#idleSamples, { idleMs, expectsImmediateRequest }].slice(-MAX_IDLE_SAMPLES);
  }

  recordFirstRequest({ cachedTokens }: PromptCounts): void {
    this.reportsCachedTokens ||= cachedTokens > 0;
    this.#sharedTokens = cachedTokens;
  }

  /** `wasAtRisk` is true if another session could have used the slot since the `previous` request. */
  recordLaterRequest(previous: PromptCounts, { promptTokens, cachedTokens }: PromptCounts, wasAtRisk: boolean): void {
    this.reportsCachedTokens ||= cachedTokens > 0;
    // A shorter prompt was compacted, and misses the cache on every server.
    if (!this.reportsCachedTokens || promptTokens <= previous.promptTokens) return;
    const lookup = cachedTokens < previous.promptTokens * MIN_HIT_RATIO ? "miss" : "hit";
    this.#lookups.push(wasAtRisk ? lookup : "uncontended");
    this.#lookups = this.#lookups.slice(-MAX_LOOKUP_SAMPLES);
  }

  countUnsharedTokens(totalTokens: number): number {
    return Math.max(0, totalTokens - this.#sharedTokens);
  }

  /**
   * Returns the hold time that minimizes idle time plus prefill time over the recent samples.
   * Samples after file tools and after commands are kept apart, because their durations are unrelated.
   */
  computeRetentionMs(prefillMs: number, expectsImmediateRequest: boolean): number {
    const idleTimesMs = this.#idleSamples
      .filter((sample) => sample.expectsImmediateRequest === expectsImmediateRequest)
      .map(({ idleMs }) => idleMs);
    const computeCostMs = (cacheRetentionMs: number): number =>
      idleTimesMs.reduce(
        (total, idleMs) => total + (idleMs <= cacheRetentionMs ? idleMs : cacheRetentionMs + prefillMs),
        0,
      );
    const shortRetentionsMs = idleTimesMs
      .filter((idleMs) => idleMs < prefillMs)
      .map((idleMs) => idleMs * JITTER_FACTOR);
    return [prefillMs, 0, ...shortRetentionsMs].reduce((best, cacheRetentionMs) =>
      computeCostMs(cacheRetentionMs) < computeCostMs(best) ? cacheRetentionMs : best,
    );
  }
}
