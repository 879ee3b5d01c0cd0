// The benchmark: `npm run bench -- --help`. Pi, git and the contenders are real. The model and its GPU are simulated.
import { availableParallelism, cpus } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import { benchmarkBoard, benchmarkBoardScreens } from "./board.ts";
import { benchmarkCommands } from "./commands.ts";
import { script, subagents, swarm } from "./contenders.ts";
import { generateEpic, SHAPE_NAMES } from "./epics.ts";
import { benchmarkExtensions } from "./extensions.ts";
import { benchmarkHub, benchmarkHubPages } from "./hub.ts";
import { benchmarkDryRun, benchmarkMemory } from "./overhead.ts";
import { benchmarkPackageOverhead, benchmarkSessionBreakdown } from "./package.ts";
import { benchmarkEqualServers, benchmarkSlowServer } from "./pool.ts";
import { runBenchmark, runWithBestJobCount } from "./runner.ts";
import { atLeast, atMost, percent, printRuns, printTargets, times } from "./table.ts";
import { benchmarkWorkspaces } from "./workspaces.ts";

const PEERS = { script, subagents };

const ONE_SLOT = { size: 24, slots: 1, jobs: 2, minSpeedRatio: 1.55, minBusyRatio: 0.9 };

const CASES = {
  trivial: createPeerCase("Trivial todos, instant model", {
    size: 48,
    shape: "wide",
    isTrivial: true,
    slots: 8,
    jobs: 3,
    minSpeedRatio: 3,
  }),
  "one-slot": createPeerCase("One slot, one model", { ...ONE_SLOT, sps: 0 }),
  "one-slot-untuned": createPeerCase("One slot, without -sps 0", { ...ONE_SLOT, isExcludedFromMean: true }),
  "four-slots": createPeerCase("Four slots", { size: 24, slots: 4, jobs: 4, minSpeedRatio: 1.75 }),
  "shared-gpu": createPeerCase("Planner and coder share one GPU", {
    size: 24,
    slots: 1,
    sps: 0,
    plannerRatio: 1 / 3,
    jobs: 8,
    minSpeedRatio: 2.7,
  }),
  pool: benchmarkEqualServers,
  "slow-server": benchmarkSlowServer,
  commands: benchmarkCommands,
  "dry-run": benchmarkDryRun,
  memory: benchmarkMemory,
  lanes: benchmarkWorkspaces,
  board: benchmarkBoard,
  "board-screens": benchmarkBoardScreens,
  hub: benchmarkHub,
  "hub-pages": benchmarkHubPages,
  package: benchmarkPackageOverhead,
  extensions: benchmarkExtensions,
  breakdown: benchmarkSessionBreakdown,
};

const options = new Command("bench")
  .option("--seed <n>", "the seed for the generated epics", parsePositiveInteger, 1)
  .addOption(new Option("--case <names...>", "run only these").choices(Object.keys(CASES)))
  .addOption(new Option("--only <contenders...>", "run only these").choices(["swarm", ...Object.keys(PEERS)]))
  .addOption(new Option("--shape <shape>", "overrides each case's dependency shape").choices(SHAPE_NAMES))
  .option("--todos <n>", "overrides each case's todo count", parsePositiveInteger)
  .option("--jobs <n>", "the peers' job count, instead of trying each count", parsePositiveInteger)
  .option("--speedup <n>", "how much faster than real time the GPU and the tests run", parsePositiveInteger, 15)
  .parse()
  .opts();

console.log(`Seed ${options.seed}. ${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}.`);
console.log(`The GPU is simulated. It and the tests run at ${options.speedup}x real time, but processes start at 1x,`);
console.log("so startup is a larger fraction of the time than in real use. `--speedup 1` removes that.");
console.log("GPU time counts prefill, decode and loading. GPU busy is the share of the run in prefill and decode.\n");

// A program's first start fills Node's compile cache and the page cache. That time must not count for a contender.
const warmUpEpic = generateEpic({ seed: 0, size: 1, shape: "wide", isTrivial: true });
for (const contender of [script, swarm])
  await runBenchmark(contender, warmUpEpic, [{ slots: 1, speedup: Infinity }], { jobs: 1 });

const allTargets = [];
const speedRatios = [];
for (const name of options.case ?? Object.keys(CASES)) {
  console.log(`## ${name}\n`);
  try {
    const { runs = [], targets, speedRatio } = await CASES[name](options);
    printRuns(runs);
    allTargets.push(...targets);
    if (speedRatio) speedRatios.push(speedRatio);
  } catch (error) {
    console.log(`FAILED: ${error.message}\n`);
    process.exitCode = 1;
  }
}
if (speedRatios.length > 1) {
  const mean = speedRatios.reduce((product, ratio) => product * ratio) ** (1 / speedRatios.length);
  allTargets.push(atLeast(`Geometric mean of the ${speedRatios.length} cases against peers`, mean, 2, times));
}
if (allTargets.length > 0) console.log("## Targets\n");
printTargets(allTargets);

/**
 * Creates a case that compares pi-swarm with the faster peer. `jobs` is the count that each peer tries first. The
 * machine's speed varies, so pi-swarm runs before, between and after the peers, and its median run is reported.
 */
function createPeerCase(title, { slots, sps, jobs, minSpeedRatio, minBusyRatio, isExcludedFromMean, ...spec }) {
  return async ({ seed, speedup, todos = spec.size, shape = spec.shape ?? "mixed", only, jobs: fixedJobs }) => {
    const epic = generateEpic({ ...spec, seed, speedup, size: todos, shape });
    const gpus = [{ slots, sps, speedup: spec.isTrivial ? Infinity : speedup }];
    const isSelected = (name) => only?.includes(name) ?? true;
    const swarmRuns = [];
    const peerRuns = [];
    const runSwarm = async () => {
      if (isSelected("swarm")) swarmRuns.push(await runBenchmark(swarm, epic, gpus));
    };
    await runSwarm();
    for (const [name, peer] of Object.entries(PEERS)) {
      if (!isSelected(name)) continue;
      if (fixedJobs) peerRuns.push(await runBenchmark(peer, epic, gpus, { jobs: fixedJobs }));
      else peerRuns.push(await runWithBestJobCount(peer, epic, gpus, jobs));
      await runSwarm();
    }
    const swarmRun = swarmRuns.toSorted(compareWallTime)[Math.floor(swarmRuns.length / 2)];
    const runs = swarmRun ? [swarmRun, ...peerRuns] : peerRuns;
    if (swarmRun === undefined || peerRuns.length === 0) return { runs, targets: [] };

    const [bestPeerRun] = peerRuns.toSorted(compareWallTime);
    const speedRatio = bestPeerRun.wallMs / swarmRun.wallMs;
    const targets = [atLeast(`${title}: speed against ${bestPeerRun.name}`, speedRatio, minSpeedRatio, times)];
    if (minBusyRatio) targets.push(atLeast(`${title}: GPU busy`, swarmRun.busyRatio, minBusyRatio, percent));
    if (!spec.isTrivial) {
      const prefillRatio = swarmRun.prefilledTokens / bestPeerRun.prefilledTokens;
      targets.push(atMost(`${title}: prefilled tokens against it`, prefillRatio, 0.4, percent));
    }
    return { runs, targets, speedRatio: isExcludedFromMean ? undefined : speedRatio };
  };
}

function compareWallTime(a, b) {
  return a.wallMs - b.wallMs;
}

function parsePositiveInteger(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError(`Expected a positive integer, got "${text}".`);
  return Number(text);
}
