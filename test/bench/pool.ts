// Compares pi-swarm on a pool of servers with pi-swarm on one server.
import { swarm } from "./contenders.ts";
import { generateEpic } from "./epics.ts";
import { runBenchmark } from "./runner.ts";
import { atLeast, times } from "./table.ts";

/** A slow server can speed up only a wide epic, and must not slow down the other shapes. */
const TODO_COUNTS_BY_SHAPE = { wide: 24, mixed: 12, deep: 8, chain: 6 };

/**
 * Each GPU runs at a third of `--speedup`, so that three use as much CPU as the single GPU of the other cases. The
 * duration of the last todo's checks does not depend on the server count, so the epic must be long relative to it.
 */
export async function benchmarkEqualServers({ seed, speedup, todos = 72, shape = "wide" }) {
  const gpu = { slots: 1, speedup: speedup / 3 };
  const epic = generateEpic({ seed, speedup: gpu.speedup, size: todos, shape });
  const singleRun = await runSwarm("One server", epic, [gpu]);
  const poolRun = await runSwarm("Three equal servers", epic, [gpu, gpu, gpu]);
  return {
    runs: [singleRun, poolRun],
    targets: [atLeast("Three equal servers: speed against one", singleRun.wallMs / poolRun.wallMs, 2.7, times)],
  };
}

/** The two runs of a pair differ little, so they run concurrently: other load then affects both equally. */
export async function benchmarkSlowServer({ seed, speedup: fullSpeedup, todos, shape: requestedShape }) {
  const speedup = fullSpeedup / 3;
  const fastGpu = { slots: 1, speedup };
  const slowGpu = { slots: 1, speedup: speedup / 4 };
  const runs = [];
  const targets = [];
  for (const shape of requestedShape ? [requestedShape] : Object.keys(TODO_COUNTS_BY_SHAPE)) {
    const epic = generateEpic({ seed, speedup, size: todos ?? TODO_COUNTS_BY_SHAPE[shape], shape });
    const [singleRun, poolRun] = await Promise.all([
      runSwarm(`One server, ${shape}`, epic, [fastGpu]),
      runSwarm(`With one four times slower, ${shape}`, epic, [fastGpu, slowGpu]),
    ]);
    runs.push(singleRun, poolRun);
    const speedRatio = singleRun.wallMs / poolRun.wallMs;
    targets.push(atLeast(`Adding a slow server, ${shape}: speed against none`, speedRatio, 1, times));
  }
  return { runs, targets };
}

async function runSwarm(name, epic, gpus) {
  return { ...(await runBenchmark(swarm, epic, gpus)), name };
}
