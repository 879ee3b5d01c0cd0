import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { generateEpic } from "./epics.ts";
import { Gpu, SPEEDS } from "./gpu.ts";
import { runBenchmark } from "./runner.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const createText = (letter, tokens) => letter.repeat(4 * tokens);
const createGpu = (slots) => new Gpu({ slots, speedup: 1, model: "a" });

async function runToCompletion(...requests) {
  await vi.runAllTimersAsync();
  return Promise.all(requests);
}

test("a request costs its prefill and its decode, and a continuation prefills only the new tokens", async () => {
  const gpu = createGpu(1);
  const prompt = createText("p", SPEEDS.prefill);
  const output = createText("o", SPEEDS.decode);
  await runToCompletion(gpu.generate("a", prompt, output));
  expect(gpu.totals.busyMs).toBeCloseTo(2000);
  const [usage] = await runToCompletion(gpu.generate("a", prompt + output + createText("n", 10), ""));
  expect(usage.prompt - usage.cached).toBe(10);
});

test.each([
  [1, (4 * 114) / 66],
  [4, 4],
])("four replies of 114 tokens on %i slots take %f s", async (slots, expectedSeconds) => {
  const gpu = createGpu(slots);
  await runToCompletion(...[1, 2, 3, 4].map(() => gpu.generate("a", "", createText("o", 114))));
  expect(gpu.totals.busyMs).toBeCloseTo(1000 * expectedSeconds);
});

test.each([
  [70, 70],
  [25, 100],
])("after another prompt that shares %i of 100 tokens, %i tokens are cached", async (sharedTokens, expectedTokens) => {
  const gpu = createGpu(1);
  const createPrompt = (letter) => createText("s", sharedTokens) + createText(letter, 100 - sharedTokens);
  const prompts = [createPrompt("x"), createPrompt("y"), `${createPrompt("x")}more`];
  const usages = await runToCompletion(...prompts.map((prompt) => gpu.generate("a", prompt)));
  expect(usages[2].cached).toBe(expectedTokens);
});

test("the loaded model is served first, and a swap takes time and empties the cache", async () => {
  const gpu = createGpu(1);
  const sendRequest = (model) => gpu.generate(model, createText("p", 100), createText("o", 1));
  const usages = await runToCompletion(sendRequest("a"), sendRequest("b"), sendRequest("a"));
  expect(usages.map(({ cached }) => cached)).toEqual([0, 0, 100]);
  expect(gpu.totals.swaps).toBe(1);
  expect(gpu.totals.loadingMs).toBeCloseTo(1000 * SPEEDS.loadSeconds);
});

test("a contender that does not produce the expected tree fails the benchmark", async () => {
  vi.useRealTimers();
  const noopContender = { name: "noopContender", getRef: () => "main", prepare() {}, run() {} };
  const epic = generateEpic({ seed: 1, size: 1, shape: "wide" });
  await expect(runBenchmark(noopContender, epic, [{ slots: 1, speedup: 1 }])).rejects.toThrow(
    "expected tree: src/part00000.js",
  );
});
