import { expect, test } from "vitest";
import { ProgressEstimator } from "../../orchestrator/journal/progress-estimator.ts";

function createEstimator(...events) {
  const estimator = new ProgressEstimator();
  for (const event of [{ type: "run_started", at: 0 }, ...events]) estimator.apply(event, true);
  return estimator;
}

const CLOSE_EVENTS = [10_000, 20_000].map((at) => ({ type: "closed", at }));

test("there is no estimate until a todo has closed", () => {
  expect(createEstimator().estimateRemainingMs(5000, 3)).toBeUndefined();
});

test("the remaining time is extrapolated from the closed todos, and decreases until the next close is overdue", () => {
  expect(createEstimator(...CLOSE_EVENTS).estimateRemainingMs(20_000, 3)).toBe(30_000);
  expect(createEstimator(...CLOSE_EVENTS).estimateRemainingMs(24_000, 3)).toBe(26_000);
  expect(createEstimator(...CLOSE_EVENTS).estimateRemainingMs(60_000, 3)).toBe(40_000);
});

test("the remaining time excludes pauses", () => {
  const pauseEvents = [true, false].map((isPaused, index) => ({
    type: "paused",
    isPaused,
    at: 20_000 + index * 500_000,
  }));
  expect(createEstimator(...CLOSE_EVENTS, ...pauseEvents).estimateRemainingMs(524_000, 3)).toBe(26_000);
});

test("a server's throughput excludes the time to the first token", () => {
  const tokenCounts = { promptTokens: 1000, cachedTokens: 750, outputTokens: 100 };
  const estimator = createEstimator({
    type: "request",
    server: "gpu",
    model: "m",
    firstTokenMs: 8000,
    durationMs: 10_000,
    ...tokenCounts,
  });
  expect(estimator.getThroughput("gpu")).toEqual({ tokensPerSecond: 50, cachedShare: 0.75, lastModel: "m" });
});
