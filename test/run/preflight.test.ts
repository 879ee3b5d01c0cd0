// End-to-end tests of the start of a run: preflight errors, --dry-run, concurrent runs and --detach.
import { readdirSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import {
  EPIC_ID,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
  writeTodo,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";

const readRefsAndTodos = (fixture) => ({
  refs: fixture.pathExists(".git") && fixture.runGit("for-each-ref"),
  todoFiles: readdirSync(`${fixture.repo}/.pi/todos`)
    .filter((name) => name.endsWith(".md"))
    .map((name) => fixture.readFile(`.pi/todos/${name}`)),
});

const PREFLIGHT_ERRORS = {
  "an unknown id": { args: ["ffff"], expectedError: /There is no TODO-ffff/ },
  "a dependency cycle": {
    setUp: (fixture) => writeEpic(fixture, { a: { dependsOn: ["b"] }, b: { dependsOn: ["a"] } }),
    expectedError: /TODO-61000000.*TODO-62000000.*TODO-61000000/,
  },
  "a missing dependency": {
    setUp: (fixture) => writeEpic(fixture, { a: { dependsOn: ["z"] } }),
    expectedError: /TODO-7a000000/,
  },
  "an invalid todo file": {
    setUp: (fixture) => fixture.writeFile(".pi/todos/61000000.md", `{"parent": "${EPIC_ID}",`),
    expectedError: /61000000\.md/,
  },
  "a misspelled setting": {
    setUp: (fixture) => fixture.writeFile(".pi/swarm.json", { jbos: 2 }),
    expectedError: /jbos.*jobs/,
  },
  "an invalid flag value": { args: [EPIC_ID, "--memory", "lots"], expectedError: /--memory/ },
  "no repository": {
    setUp: (fixture) => rmSync(`${fixture.repo}/.git`, { recursive: true }),
    expectedError: /not in a git repository.*git init/,
  },
  "no commit": { setUp: (fixture) => fixture.runGit("update-ref", "-d", "HEAD"), expectedError: /no commit yet/ },
  "an uncommitted change": {
    setUp: (fixture) => fixture.writeFile("README.md", "Edited"),
    expectedError: /would miss your changes to README\.md.*--from HEAD/,
  },
  "an untracked file that a todo names": {
    setUp: (fixture) => fixture.writeFile("spec.md", ""),
    expectedError: /name spec\.md, which git does not track/,
  },
  "no model": { setUp: (fixture) => rmSync(fixture.agentDir, { recursive: true }), expectedError: /pi-swarm init/ },
  "a partial model id": {
    args: [EPIC_ID, "--single-model", "scripted/code"],
    expectedError: /scripted\/code\b.*scripted\/coder/,
  },
  "a stopped server": { setUp: (_fixture, server) => server.close(), expectedError: /127\.0\.0\.1:\d+.*[Ss]tart/ },
  "a check that cannot run": {
    args: [EPIC_ID, "--verify", "no-such-runner"],
    expectedError: /cannot run in a fresh worktree[\s\S]*"setup".*--verify/,
    // Its setup may have taken minutes.
    keepsWorkspace: true,
  },
};

test.for(Object.entries(PREFLIGHT_ERRORS))(
  "%s exits 2 with the cause, and changes nothing",
  async ([, { setUp, args = [EPIC_ID], expectedError, keepsWorkspace = false }]) => {
    const fixture = createFixture();
    writeEpic(fixture, { a: { body: "Follow spec.md." } });
    const server = await fixture.startServer(replyWithCompletedTodo);
    await setUp?.(fixture, server);
    const initialState = readRefsAndTodos(fixture);

    const { exitCode, stderr } = await fixture.runCli(["run", ...args]);

    expect(stderr).toMatch(expectedError);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(exitCode).toBe(2);
    expect(readRefsAndTodos(fixture)).toEqual(initialState);
    expect(server.requests).toEqual([]);
    expect(fixture.pathExists(".git/worktrees")).toBe(keepsWorkspace);
  },
);

describe("--dry-run", () => {
  const scenario = shareScenario(
    async (fixture) => {
      writeEpic(fixture, { a: {}, b: { verify: "make b" }, c: { dependsOn: ["b"] }, d: { dependsOn: ["ext"] } });
      writeTodo(fixture, getTodoId("ext"), { title: "External" });
      const { requests } = await fixture.startServer(replyWithCompletedTodo);
      const initialState = readRefsAndTodos(fixture);
      return { ...(await fixture.runCli(["run", EPIC_ID, "--dry-run", "--memory", "3G"])), requests, initialState };
    },
    { "package.json": { scripts: { test: "node --test" } } },
  );

  test("prints the models, the resource limits and the project check", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.stdout).toMatch(
      /coder +scripted\/coder \(1 slot, 32,768 tokens\)[\s\S]*3GB of memory[\s\S]*check +`npm test`/,
    );
  });

  test("lists the critical path first", () => {
    expect(scenario.stdout).toMatch(/critical path first:\n {2}TODO-62000000 b \(coder; check `make b`\)\n/);
  });

  test("marks a todo whose dependency is outside the epic", () => {
    const dependency = `TODO-${getTodoId("ext")}`;
    expect(scenario.stdout).toContain(
      `d (coder; after ${dependency}; will not run: it depends on ${dependency}, outside this epic)`,
    );
  });

  test("writes nothing, and sends no request", () => {
    const { fixture, requests, initialState } = scenario;
    expect(readRefsAndTodos(fixture)).toEqual(initialState);
    expect(fixture.pathExists(fixture.stateDir)).toBe(false);
    expect(requests).toEqual([]);
  });
});

describe("while an epic is running", () => {
  const scenario = shareScenario(async (fixture) => {
    const otherEpicId = "0e000000";
    writeEpic(fixture, { a: {} });
    writeEpic(fixture, { b: {} }, { id: otherEpicId });
    const firstRequest = Promise.withResolvers();
    await fixture.startServer((request) => {
      firstRequest.resolve();
      return getTodoTitle(request) === "a" ? hangUntilAborted(request) : replyWithCompletedTodo(request);
    });
    const firstRun = startRun(fixture);
    await Promise.race([firstRequest.promise, firstRun.exited]);

    const overlappingResults = {
      "the same epic": await runEpic(fixture),
      "one of its todos": await runEpic(fixture, [], { epic: getTodoId("a") }),
    };
    const otherRun = startRun(fixture, [], { epic: otherEpicId });
    await otherRun.waitForEvent({ type: "attempt_started" });
    firstRun.subprocess.kill("SIGINT");
    const exitCodes = [(await firstRun.exited).exitCode, (await otherRun.exited).exitCode];
    return { ownerPid: firstRun.subprocess.pid, overlappingResults, exitCodes };
  });

  test.for(["the same epic", "one of its todos"])("a run of %s exits 2, and names the owner", (target) => {
    const { exitCode, stderr } = scenario.overlappingResults[target];
    expect(exitCode).toBe(2);
    expect(stderr).toContain(`(process ${scenario.ownerPid}) owns`);
  });

  test("another epic starts, and finishes after the first run releases the server's slot", () => {
    expect(scenario.exitCodes).toEqual([130, 0]);
    expect(readTodo(scenario.fixture, "b").status).toBe("closed");
  });
});

describe("--detach", () => {
  test("prints a preflight error, and exits 2", async () => {
    const fixture = createFixture();
    writeEpic(fixture, { a: {} });
    await fixture.startServer(replyWithCompletedTodo);

    expect(await fixture.runCli(["run", EPIC_ID, "--detach", "--from", "nowhere"])).toMatchObject({
      exitCode: 2,
      stderr: "pi-swarm: --from nowhere names no commit. See `git branch --all`.",
    });
  });

  test("returns after the start, and the run finishes in the background", async () => {
    const fixture = createFixture();
    writeEpic(fixture, { a: {} });
    const replyAllowed = Promise.withResolvers();
    await fixture.startServer((request) => replyAllowed.promise.then(() => replyWithCompletedTodo(request)));

    const { exitCode, stdout } = await fixture.runCli(["run", EPIC_ID, "--detach"]);

    expect(exitCode).toBe(0);
    expect(readTodo(fixture, EPIC_ID).status).toBe("open");
    replyAllowed.resolve();
    const [, logPath] = /^Log: +(.*)$/m.exec(stdout);
    await expect.poll(() => fixture.readFile(logPath)).toContain("Finished: 1 of 1 todo closed");
  });
});
