// Runs one contender on one epic, with a new fixture and new simulated GPUs, and verifies the resulting tree.
import { hash } from "node:crypto";
import { join } from "node:path";
import { startScriptedServer } from "../../orchestrator/demo/scripted-server.ts";
import { createLlamaCppRoute, createLlamaSwapRoute } from "../support/servers.ts";
import { TestFixture } from "../support/test-fixture.ts";
import { createCoderScript } from "./coder.ts";
import { Gpu } from "./gpu.ts";

const CONTEXT_TOKENS = 65_536;
const JOB_COUNTS = [1, 2, 3, 4, 6, 8, 12, 16, 24];
const DEFAULT_TIMEOUT_MS = 30 * 60_000;

/** `gpus` lists `{ slots, speedup, sps }`. Resolves to undefined if the run exceeds `timeoutMs`. */
export async function runBenchmark(contender, epic, gpus, { timeoutMs, ...options } = {}) {
  const fixture = new TestFixture(epic.files);
  try {
    const script = createCoderScript(epic);
    const totals = await startModelServers(fixture, epic, gpus, contender.wrapScript?.(epic, script) ?? script);
    await contender.prepare(fixture, epic, options);
    const signal = AbortSignal.timeout(Math.ceil(timeoutMs ?? DEFAULT_TIMEOUT_MS));
    const startMs = performance.now();
    try {
      await contender.run(fixture, epic, { ...options, signal });
    } catch (error) {
      if (!(signal.aborted && timeoutMs)) throw error;
    }
    if (signal.aborted) return undefined;
    const wallMs = performance.now() - startMs;
    assertExpectedTree(fixture, epic, contender);
    const sumTotals = (key) => totals.reduce((sum, gpuTotals) => sum + gpuTotals[key], 0);
    return {
      name: contender.name,
      jobs: options.jobs,
      wallMs,
      gpuMs: sumTotals("busyMs") + sumTotals("loadingMs"),
      busyRatio: sumTotals("busyMs") / wallMs / gpus.length,
      prefilledTokens: sumTotals("prefilledTokens"),
      requests: sumTotals("requests"),
      swaps: sumTotals("swaps"),
    };
  } finally {
    await fixture.dispose();
  }
}

/** Tries every job count, because the wall times are too noisy for a search. Aborts a run that exceeds the best time. */
export async function runWithBestJobCount(contender, epic, gpus, initialJobs) {
  let bestRun = await runBenchmark(contender, epic, gpus, { jobs: initialJobs });
  for (const jobs of JOB_COUNTS.filter((count) => count !== initialJobs)) {
    bestRun = (await runBenchmark(contender, epic, gpus, { jobs, timeoutMs: bestRun.wallMs })) ?? bestRun;
  }
  return bestRun;
}

/** Registers each GPU as a provider (gpu0, gpu1, ...) with the coder's model loaded. Several GPUs form a pool. */
async function startModelServers(fixture, epic, gpus, script) {
  const models = [...new Set(["coder", ...epic.todos.map(({ model }) => model)])];
  const modes = models.includes("planner") ? { planner: { provider: "gpu0", modelId: "planner" } } : {};
  const totals = [];
  const coderModeNames = [];
  for (const [index, { slots, speedup, sps }] of gpus.entries()) {
    const gpu = new Gpu({ slots, speedup, sps, model: "coder" });
    const serverOptions = { slots, contextTokens: CONTEXT_TOKENS };
    const probeRoute =
      models.length > 1
        ? createLlamaSwapRoute({
            ...serverOptions,
            models,
            loaded: gpu.loadedModels,
            onLoad: (model) => gpu.generate(model),
          })
        : createLlamaCppRoute(serverOptions);
    const route = async (url, body) => {
      if (url.pathname !== "/v1/completions") return probeRoute(url, body);
      const { output } = await gpu.generate(body.model, body.prompt, " 42,".repeat(body.max_tokens));
      return { usage: { completion_tokens: output } };
    };
    const provider = `gpu${index}`;
    const server = await startScriptedServer({ script: gpu.wrapScript(script), route });
    fixture.onDispose(() => server.close());
    fixture.addProvider(provider, server.baseUrl, models, CONTEXT_TOKENS);
    coderModeNames.push(index === 0 ? "coder" : `coder${index}`);
    modes[coderModeNames.at(-1)] = { provider, modelId: "coder" };
    totals.push(gpu.totals);
  }
  fixture.writeFile(join(fixture.agentDir, "modes.json"), { version: 1, modes });
  if (coderModeNames.length > 1)
    fixture.writeFile(join(fixture.agentDir, "swarm.json"), { roles: { coder: coderModeNames } });
  return totals;
}

function assertExpectedTree(fixture, epic, contender) {
  const computeBlobId = (text) => hash("sha1", `blob ${Buffer.byteLength(text)}\0${text}`);
  const formatEntry = ([path, text]) => `100644 blob ${computeBlobId(text)}\t${path}`;
  const expectedEntries = new Set(Object.entries(epic.expectedFiles).map(formatEntry));
  const actualEntries = new Set(fixture.runGit("ls-tree", "-r", contender.getRef(epic)).split("\n"));
  const differingEntries = [...expectedEntries.symmetricDifference(actualEntries)];
  if (differingEntries.length === 0) return;
  const paths = new Set(differingEntries.map((entry) => entry.split("\t")[1]));
  throw new Error(`The result of ${contender.name} differs from the expected tree: ${[...paths].join(", ")}`);
}
