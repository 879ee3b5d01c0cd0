// Kills the orchestrator, its children and the model server at seeded random times.
// CHAOS_KILLS sets the number of faults, and CHAOS_SEED the seed.
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { sendSignal } from "../../orchestrator/process/processes.ts";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listFixtureProcesses,
  listLandedIds,
  readTodo,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { TestFixture } from "../support/test-fixture.ts";

const FAULT_COUNT = Number(process.env.CHAOS_KILLS ?? 10);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const TIMEOUT_MS = FAULT_COUNT * 30_000;
const TODO_KEYS = [..."abcdefghijkl"];
/** These todos append to shared.txt, which causes conflicts. */
const CONFLICTING_KEYS = [..."adgj"];

/** A fault is injected `delayMs` after an event of `eventType`, so that it also hits the short steps of a landing. */
const arbitraryFault = fc.record({
  target: fc.constantFrom("orchestrator", "orchestrator", "child", "server"),
  eventType: fc.constantFrom("attempt_started", "request", "work_kept", "reported", "checked", "landing", "closed"),
  delayMs: fc.oneof(fc.integer({ min: 0, max: 10 }), fc.integer({ min: 0, max: 150 })),
});

test(`after ${FAULT_COUNT} kills, each todo has landed once and no process remains`, {
  timeout: TIMEOUT_MS,
}, async () => {
  const faults = await fc.sample(arbitraryFault, { seed: SEED, numRuns: FAULT_COUNT, unbiased: true });
  const counts = { epics: 0, todos: 0, orchestrator: 0, child: 0, server: 0, duringLanding: 0 };
  while (faults.length > 0) {
    const fixture = new TestFixture({ "shared.txt": "start\n" });
    try {
      await runWithFaults(fixture, faults, counts);
      expectCompleteEpic(fixture);
    } finally {
      await fixture.dispose();
    }
    counts.epics++;
    counts.todos += TODO_KEYS.length;
  }
  expect(counts.orchestrator + counts.child + counts.server).toBe(FAULT_COUNT);
  if (process.env.CHAOS_KILLS) console.log(counts);
});

/** Reruns an epic until it finishes. Removes each injected fault from `faults`, and adds it to `counts`. */
async function runWithFaults(fixture, faults, counts) {
  const todoEntries = TODO_KEYS.map((key, index) => [
    key,
    { dependsOn: index % 4 === 3 ? [TODO_KEYS[index - 2]] : [], verify: `test -f ${key}.txt` },
  ]);
  writeEpic(fixture, Object.fromEntries(todoEntries));
  // The check logs each tree, so that the assertions do not depend on the journal.
  fixture.writeFile(".pi/swarm.json", {
    verify: "git diff --quiet HEAD && git rev-parse HEAD^{tree} >> ~/.cache/checked",
  });
  const script = createScript();
  let server = await fixture.startServer(script);

  for (let exitCode = 1; exitCode !== 0;) {
    const run = startRun(fixture);
    const countEvents = (type) => run.filterEvents({ type }).length;
    let hasExited = false;
    const exited = run.exited.finally(() => (hasExited = true));
    while (faults.length > 0 && !hasExited) {
      const { target, eventType, delayMs } = faults[0];
      const previousCount = countEvents(eventType);
      while (!hasExited && countEvents(eventType) === previousCount)
        await Promise.race([run.waitForNextEvent(), exited]);
      await sleep(delayMs);
      const child = listFixtureProcesses(fixture).find(({ command }) => /^pi\b|--mode rpc/.test(command));
      if (hasExited || child === undefined || countEvents("run_ended") > 0) break;
      faults.shift();
      counts[target]++;
      if (target === "child") sendSignal(child.pid, "SIGKILL");
      else if (target === "server") {
        await server.close();
        server = await fixture.startServer(script, { port: server.port });
      } else {
        run.subprocess.kill("SIGKILL");
        await exited;
        if (countEvents("landing") > countEvents("closed")) counts.duringLanding++;
      }
    }
    const result = await exited;
    await expectConsistentExit(fixture, result);
    exitCode = result.exitCode;
  }
}

/** The first turn logs a unique number and starts a daemon. Later turns complete the todo and resolve conflicts. */
function createScript() {
  let callCount = 0;
  return (request) => {
    if (request.turn === 0)
      return createReply(callBash(`echo ${callCount++} >> ~/.cache/calls; (setsid sleep 1000 &)`));
    const title = getTodoTitle(request);
    const appendTitle = `sed -i '/^[<=>]/d' shared.txt; grep -qx ${title} shared.txt || echo ${title} >> shared.txt`;
    const editsSharedFile = CONFLICTING_KEYS.includes(title) || getLastMessage(request).includes("shared.txt");
    return createReply(
      callWrite(`${title}.txt`, title),
      ...(editsSharedFile ? [callBash(appendTitle)] : []),
      callReport(),
    );
  };
}

async function expectConsistentExit(fixture, { stderr, filterEvents }) {
  expect(stderr).toBe("");
  expect(filterEvents({ type: "gave_up" })).toEqual([]);
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
  const closedIds = TODO_KEYS.filter((key) => readTodo(fixture, key).status === "closed").map(getTodoId);
  expect(listLandedIds(fixture), "every closed todo has landed").toEqual(expect.arrayContaining(closedIds));
}

function expectCompleteEpic(fixture) {
  const readLog = (name) => fixture.readFile(`${fixture.home}/.cache/${name}`).trim().split("\n");
  const landedTrees = fixture.runGit("log", "--format=%T", `main..${EPIC_BRANCH}`).split("\n");
  const sharedLines = fixture.runGit("show", `${EPIC_BRANCH}:shared.txt`).split("\n");
  expect(listLandedIds(fixture).toSorted(), "each todo has landed once").toEqual(TODO_KEYS.map(getTodoId));
  expect(readLog("checked"), "every landed tree was checked").toEqual(expect.arrayContaining(landedTrees));
  expect(readLog("calls"), "no tool call was repeated").toEqual([...new Set(readLog("calls"))]);
  expect(sharedLines.toSorted(), "no conflicting edit was lost").toEqual([...CONFLICTING_KEYS, "start"]);
  expect(fixture.runGit("status", "--porcelain", "--", ":!.pi"), "the checkout is unchanged").toBe("");
  expect(fixture.runGit("fsck", "--no-dangling")).toBe("");
}
