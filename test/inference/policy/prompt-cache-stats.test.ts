import { describe, expect, test } from "vitest";
import { PromptCacheStats } from "../../../orchestrator/inference/policy/prompt-cache-stats.ts";

describe("computeRetentionMs", () => {
  /** Assumes a prefill time of 1 ms per token, and a shared prefix of 3000 tokens. */
  function computeRetentionMs(promptTokens) {
    const stats = new PromptCacheStats();
    stats.recordFirstRequest({ promptTokens: 4000, cachedTokens: 3000 });
    for (const idleMs of [10, 12, 2000, 8, 2100]) stats.recordIdleTime(idleMs, false);
    return stats.computeRetentionMs(stats.countUnsharedTokens(promptTokens), false);
  }

  test("covers only the short idle times if a prefill is faster than the long ones", () => {
    expect(computeRetentionMs(4000)).toBeGreaterThanOrEqual(12);
    expect(computeRetentionMs(4000)).toBeLessThan(20);
  });

  test("covers the long idle times if a prefill is slower", () => {
    expect(computeRetentionMs(9000)).toBeGreaterThanOrEqual(2100);
  });

  test("uses separate samples for each value of expectsImmediateRequest", () => {
    const stats = new PromptCacheStats();
    for (const idleMs of [10, 12, 8]) stats.recordIdleTime(idleMs, true);
    for (const idleMs of [2000, 2100]) stats.recordIdleTime(idleMs, false);
    expect(stats.computeRetentionMs(1000, true)).toBeGreaterThanOrEqual(12);
    expect(stats.computeRetentionMs(1000, false)).toBe(0);
  });
});

describe("evictsOnSlotReuse", () => {
  // Values of cachedTokens for a request that follows a prompt of 4000 tokens.
  const HIT = 3990;
  const MISS = 3000;

  /** Records one request for each of `cachedTokenCounts`. Returns `evictsOnSlotReuse` after each. */
  function recordRequests(stats, cachedTokenCounts, { wasAtRisk = true, promptTokens = 4100 } = {}) {
    return cachedTokenCounts.map((cachedTokens) => {
      stats.recordLaterRequest({ promptTokens: 4000, cachedTokens: 0 }, { promptTokens, cachedTokens }, wasAtRisk);
      return stats.evictsOnSlotReuse;
    });
  }

  test("stays false at a miss rate of 20%", () => {
    const cachedTokenCounts = Array.from({ length: 100 }, (_, index) => (index % 5 === 0 ? MISS : HIT));
    expect(recordRequests(new PromptCacheStats(), cachedTokenCounts)).not.toContain(true);
  });

  test("becomes true after three consecutive misses", () => {
    expect(recordRequests(new PromptCacheStats(), [MISS, MISS, MISS])).toEqual([false, false, true]);
  });

  test("ignores the misses of compacted prompts", () => {
    expect(recordRequests(new PromptCacheStats(), [MISS, MISS, MISS], { promptTokens: 3500 })).not.toContain(true);
  });

  test("becomes false when the first miss is no longer among the last 64 samples", () => {
    const stats = new PromptCacheStats();
    recordRequests(stats, [MISS, MISS, MISS]);
    expect(recordRequests(stats, Array(100).fill(HIT), { wasAtRisk: false }).indexOf(false)).toBe(61);
  });

  test("counts cachedTokens=0 as a miss only after the server has reported a nonzero value", () => {
    const stats = new PromptCacheStats();
    expect(recordRequests(stats, [0, 0, 0, HIT])).not.toContain(true);
    expect(recordRequests(stats, [0, 0, 0])).toEqual([false, false, true]);
  });
});
