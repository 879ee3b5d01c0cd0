// The timing functions that the benchmarks share.
import { atMost, formatMilliseconds } from "./table.ts";

/** Returns the upper median if the length of `values` is even. */
export function computeMedian(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** Returns the result of `subprocess`. Throws, with the end of its output, if it failed. */
export async function waitForSuccess(subprocess) {
  const result = await subprocess;
  if (result.failed) throw new Error(`${result.shortMessage.slice(0, 300)}\n${result.all?.slice(-2000)}`);
  return result;
}

/** Returns the median duration of each command. The runs are interleaved, so that other load affects all equally. */
export async function measureMediansMs(commands, roundCount) {
  const durationsMs = commands.map(() => []);
  for (let round = 0; round < roundCount; round++) {
    for (const [index, startCommand] of commands.entries()) {
      const startMs = performance.now();
      await waitForSuccess(startCommand());
      durationsMs[index].push(performance.now() - startMs);
    }
  }
  return durationsMs.map(computeMedian);
}

/** `measureAction` returns the result of `action`, and records its duration in `timings`. */
export function createStopwatch(labelPrefix) {
  const timings = {};
  const measureAction = async (name, action) => {
    const startMs = performance.now();
    const result = await action();
    timings[`${labelPrefix}: ${name}`] = performance.now() - startMs;
    return result;
  };
  return { timings, measureAction };
}

/** Returns one target for each of `largeTimings`. Its limit is `limitsMs[name]`, or else `defaultLimitMs`. */
export function buildScalingTargets(baseTimings, largeTimings, defaultLimitMs, limitsMs) {
  return Object.entries(largeTimings).map(([name, durationMs]) => {
    const label = `${name} at 10x (1x: ${formatMilliseconds(baseTimings[name])})`;
    return atMost(label, durationMs, limitsMs[name] ?? defaultLimitMs, formatMilliseconds);
  });
}
