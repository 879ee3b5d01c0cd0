// End-to-end tests of runs that are interrupted or killed, and of the reruns that resume them.
import { appendFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  findRunDirectory,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";
import { CLI_PATH } from "../support/test-fixture.ts";

const formatFirstAttemptRef = (key) => `refs/pi-swarm/${EPIC_ID}/${getTodoId(key)}-1`;

const listSleepCommands = (fixture) =>
  listFixtureProcesses(fixture)
    .map(({ command }) => command)
    .filter((command) => command.startsWith("sleep 100"));

/** Returns an environment in which bubblewrap fails, as it does in many containers. */
function createEnvWithoutSandbox(fixture) {
  symlinkSync("/bin/false", join(fixture.home, "bwrap"));
  return { PATH: `${fixture.home}:${fixture.env.PATH}` };
}

describe("a signal during a command that has started daemons", () => {
  /** Resolves after the run has exited. */
  async function interruptRun(fixture, signal, env) {
    writeEpic(fixture, { a: {} });
    const startDaemons = "(setsid env -i HOME=$HOME sleep 1001 &); (nohup sleep 1002 >/dev/null 2>&1 &)";
    const { requests } = await fixture.startServer(({ turn }) =>
      turn === 0
        ? createReply(
            callWrite("partial.txt", "partial\n"),
            callBash(`echo ran >> calls.txt; ${startDaemons}; sleep 1000`),
          )
        : createReply(callReport()),
    );
    const run = startRun(fixture, [], { env });
    await expect.poll(() => listSleepCommands(fixture)).toHaveLength(3);
    run.subprocess.kill(signal);
    return { ...(await run.exited), requests };
  }

  /** Asserts that a rerun continues the attempt with its files, and does not repeat the interrupted command. */
  async function expectResumedAttempt(fixture, requests) {
    appendFileSync(join(findRunDirectory(fixture), "journal.jsonl"), '{"type":"clo');
    const { exitCode, all, filterEvents } = await runEpic(fixture);
    expect(exitCode, all).toBe(0);
    expect(filterEvents({ type: "attempt_started" })).toMatchObject([{ attempt: 1, isResumed: true }]);
    expect(getLastMessage(requests[1])).toContain("This call was cut off");
    expect(fixture.runGit("show", `${EPIC_BRANCH}:partial.txt`)).toBe("partial");
    expect(fixture.runGit("show", `${EPIC_BRANCH}:calls.txt`)).toBe("ran");
  }

  test.for(["with", "without"])("SIGKILL %s the sandbox leaves no process, and the attempt resumes", async (mode) => {
    const fixture = createFixture();
    const { requests } = await interruptRun(
      fixture,
      "SIGKILL",
      mode === "with" ? {} : createEnvWithoutSandbox(fixture),
    );
    await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
    await expectResumedAttempt(fixture, requests);
  });

  test("SIGINT shuts down cleanly with a snapshot, and the attempt resumes", async () => {
    const fixture = createFixture();
    const { exitCode, requests } = await interruptRun(fixture, "SIGINT", {});
    expect(listFixtureProcesses(fixture)).toEqual([]);
    expect(exitCode).toBe(130);
    expect(readTodo(fixture, "a").claimedBy).toBeUndefined();
    expect(fixture.runGit("show", `${formatFirstAttemptRef("a")}:partial.txt`)).toBe("partial");
    await expectResumedAttempt(fixture, requests);
  });
});

describe("a rerun after a crash between landing and closing", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { a: {} });
    const todoPaths = [EPIC_ID, getTodoId("a")].map((id) => `.pi/todos/${id}.md`);
    const openTodoFiles = todoPaths.map((path) => [path, fixture.readFile(path)]);
    const { requests } = await fixture.startServer(replyWithCompletedTodo);
    await runEpic(fixture);

    const runDirectory = findRunDirectory(fixture);
    const journalPath = join(runDirectory, "journal.jsonl");
    const journal = fixture.readFile(journalPath);
    fixture.writeFile(journalPath, journal.slice(0, journal.indexOf('{"type":"closed"')));
    for (const [path, text] of openTodoFiles)
      fixture.writeFile(path, text.replace("{", `{"assigned_to_session": "pi-swarm:${EPIC_ID}",`));
    // The pid of this stale lock belongs to a running process with another start time.
    fixture.writeFile(join(runDirectory, "lock", `${process.pid}.1.00000000`), "");
    fixture.writeFile(`.git/refs/heads/${EPIC_BRANCH}.lock`, "");
    return { ...(await runEpic(fixture)), requests, statePaths: [fixture.stateDir, runDirectory, journalPath] };
  });

  test("finishes despite stale claims and locks", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
  });

  test("does not execute or land the todo again", () => {
    expect(listLandedIds(scenario.fixture)).toEqual([getTodoId("a")]);
    expect(scenario.requests).toHaveLength(1);
  });

  test("records the landed commit in the todo", () => {
    const { fixture } = scenario;
    expect(readTodo(fixture, "a").body).toContain(fixture.runGit("rev-parse", "--short=12", EPIC_BRANCH));
  });

  test("keeps its state accessible only to the owner", () => {
    expect(scenario.statePaths.map((path) => statSync(path).mode & 0o077)).toEqual([0, 0, 0]);
  });
});

describe("an attempt that was killed before its first snapshot", () => {
  /** Lands `a`, and kills the run while partial.txt exists only in the workspace of `b`. */
  async function createCrashedRun() {
    const fixture = createFixture();
    writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
    const server = await fixture.startServer((request) => {
      if (server.requests.length === 2) return createReply(callWrite("partial.txt", "partial"));
      return server.requests.length === 3 ? hangUntilAborted(request) : replyWithCompletedTodo(request);
    });
    const run = startRun(fixture);
    await expect.poll(() => server.requests.length).toBe(3);
    run.subprocess.kill("SIGKILL");
    await run.exited;
    return fixture;
  }

  test("survives a failed preflight, and lands without a commit that the user removed from the branch", async () => {
    const fixture = await createCrashedRun();
    expect((await runEpic(fixture, ["--from", "typo"])).exitCode).toBe(2);
    fixture.runGit("branch", "--force", EPIC_BRANCH, "main");

    expect((await runEpic(fixture)).exitCode).toBe(0);

    expect(fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH)).toBe("b.txt\npartial.txt");
  });

  test("is saved under its ref if the rerun gives up on the todo without resuming it", async () => {
    const fixture = await createCrashedRun();
    // The dependency now appears to have landed on another epic's branch.
    const dependencyPath = `.pi/todos/${getTodoId("a")}.md`;
    fixture.writeFile(dependencyPath, fixture.readFile(dependencyPath).replace(EPIC_BRANCH, "swarm/0123abcd"));
    fixture.runGit("branch", "--force", EPIC_BRANCH, "main");

    const { filterEvents } = await runEpic(fixture);

    const ref = formatFirstAttemptRef("b");
    expect(filterEvents({ type: "gave_up" })).toMatchObject([{ todo: getTodoId("b"), ref }]);
    expect(fixture.runGit("show", `${ref}:partial.txt`)).toBe("partial");
  });
});

describe("a full disk", () => {
  const keys = [..."abcdefgh"];
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, Object.fromEntries(keys.map((key) => [key, {}])));
    await fixture.startServer((request) =>
      getTodoTitle(request) === "d" && request.turn === 0
        ? createReply(callBash("cat /dev/zero > ~/.cache/filler"))
        : replyWithCompletedTodo(request),
    );
    // The script copies the fixture to a 20 MB tmpfs, runs the CLI there, and copies it back without the filler.
    const bindArgs = ["--dev-bind", "/", "/", "--bind", fixture.root, "/mnt"];
    const tmpfsArgs = ["--size", "20000000", "--tmpfs", fixture.root];
    const script = `cp -a /mnt/. "$0"; cd "$0/repo"; "$@"; echo "exit $?"; rm ~/.cache/filler; rm -rf /mnt/*; cp -a "$0/." /mnt`;
    const command = ["sh", "-c", script, fixture.root, process.execPath, CLI_PATH, "run", EPIC_ID];
    const failedRun = await fixture.spawn("bwrap", [...bindArgs, ...tmpfsArgs, ...command]);
    return { failedRun, rerun: await runEpic(fixture) };
  });

  test("stops the run with its cause, and with no stack trace or failed attempt", () => {
    expect(scenario.failedRun.all).toMatch(/no space left on device[\s\S]*exit 1$/i);
    expect(scenario.failedRun.all).not.toMatch(/^\s+at |attempt failed|left open/m);
  });

  test("does not prevent a rerun from landing each todo once", () => {
    expect(scenario.rerun.exitCode, scenario.rerun.all).toBe(0);
    expect(listLandedIds(scenario.fixture).toSorted()).toEqual(keys.map(getTodoId));
  });
});

test("a second SIGINT terminates a run whose shutdown hangs, and leaves no process", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  // The snapshot after the first SIGINT blocks in this filter.
  fixture.runGit("config", "filter.slow.clean", "sleep 1003");
  await fixture.startServer(() => createReply(callWrite(".gitattributes", "* filter=slow\n"), callBash("sleep 1000")));
  const run = startRun(fixture);
  await expect.poll(() => listSleepCommands(fixture)).toEqual(["sleep 1000"]);

  run.subprocess.kill("SIGINT");
  await expect.poll(() => listSleepCommands(fixture)).toEqual(["sleep 1003"]);
  run.subprocess.kill("SIGINT");

  const { exitCode, filterEvents } = await run.exited;
  expect(exitCode).toBe(130);
  expect(filterEvents({ type: "run_ended" })).toEqual([]);
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
});
