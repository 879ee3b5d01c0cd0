// Measures pi-swarm's own overhead: how the duration of a dry run scales, and the orchestrator's memory.
import pidusage from "pidusage";
import { createLlamaCppRoute } from "../support/servers.ts";
import { TestFixture } from "../support/test-fixture.ts";
import { swarm } from "./contenders.ts";
import { generateEpic, writeTodos } from "./epics.ts";
import { measureMediansMs } from "./measure.ts";
import { runBenchmark } from "./runner.ts";
import { atMost, formatMegabytes, formatSeconds, times } from "./table.ts";

const INSTANT_GPU = { slots: 8, speedup: Infinity };

export async function benchmarkDryRun({ seed, todos = 10_000 }) {
  const todoCounts = [Math.ceil(todos / 10), todos];
  const fixtures = todoCounts.map(() => new TestFixture());
  try {
    const commands = [];
    for (const [index, fixture] of fixtures.entries()) {
      const epic = generateEpic({ seed, size: todoCounts[index], shape: "chain", isTrivial: true });
      writeTodos(fixture, epic);
      const rejectRequest = () => ({ error: { status: 400, message: "A dry run must not call the model." } });
      await fixture.startServer(rejectRequest, { route: createLlamaCppRoute() });
      commands.push(() => fixture.runCli(["run", epic.id, "--dry-run"]));
    }
    const [smallEpicMs, largeEpicMs] = await measureMediansMs(commands, 3);
    return {
      targets: [
        atMost(`Dry run of ${todoCounts[1]} chained todos`, largeEpicMs, 3000, formatSeconds),
        atMost(`The same against ${todoCounts[0]}`, largeEpicMs / smallEpicMs, 5, times),
      ],
    };
  } finally {
    for (const fixture of fixtures) await fixture.dispose();
  }
}

export async function benchmarkMemory({ seed, todos = 1000 }) {
  const samplesBytes = [];
  const onStart = (subprocess) => {
    const recordSample = async () => samplesBytes.push((await pidusage(subprocess.pid)).memory);
    // The last sample fails if the process has already exited.
    const timer = setInterval(() => recordSample().catch(() => {}), 100);
    subprocess.then(() => clearInterval(timer));
  };
  const epic = generateEpic({ seed, size: todos, shape: "wide", isTrivial: true });
  await runBenchmark(swarm, epic, [INSTANT_GPU], { onStart });
  pidusage.clear();
  const peakBytes = Math.max(...samplesBytes);
  const earlyPeakBytes = Math.max(...samplesBytes.slice(0, Math.ceil(samplesBytes.length / 3)));
  return {
    targets: [
      atMost(`Orchestrator's peak memory over ${todos} todos`, peakBytes, 120e6, formatMegabytes),
      atMost("The same against its peak in the first third", peakBytes / earlyPeakBytes, 1.15, times),
    ],
  };
}
