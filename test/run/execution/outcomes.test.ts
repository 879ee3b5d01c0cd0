// End-to-end tests of the outcome that each kind of report and failure has for its todo.
import { describe, expect, test } from "vitest";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";
import { shareScenario } from "../../support/scenario.ts";

describe("an epic with one todo for each outcome", () => {
  const todos = {
    noop: {},
    fail: { verify: "echo wrong answer; false" },
    next: { dependsOn: ["fail"] },
    none: {},
    pass: { verify: "test -f README.md" },
    read: { tags: ["research"] },
    ask: {},
    http: {},
    init: {},
    ok: {},
  };
  const noChangeReply = createReply(callReport("no_change", "It is all there."));
  /** The other todos get `replyWithCompletedTodo`. */
  const repliesByTitle = {
    noop: createReply(callReport()),
    none: noChangeReply,
    pass: noChangeReply,
    read: noChangeReply,
    ask: createReply(callReport("blocked", "Which colour?")),
    http: { error: { status: 400, message: "Bad template" } },
    init: createReply(callWrite("work.txt", "work"), callBash("git init -q inner"), callReport("blocked", "Which?")),
  };
  const readRefs = (fixture) => ({
    snapshotRefs: fixture.runGit("for-each-ref", "refs/pi-swarm"),
    landedIds: listLandedIds(fixture),
  });

  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, todos);
    const { requests } = await fixture.startServer(
      (request) => repliesByTitle[getTodoTitle(request)] ?? replyWithCompletedTodo(request),
    );
    const result = await fixture.runCli(["run", EPIC_ID, "--attempts", "1"]);
    const afterRun = readRefs(fixture);
    // `clean --all` deletes the snapshots, so they are read first.
    const readSnapshot = async (key, attempt, path) =>
      (await fixture.spawn("git", ["show", `refs/pi-swarm/${EPIC_ID}/${getTodoId(key)}-${attempt}:${path}`])).all;
    const snapshots = {
      fail: [await readSnapshot("fail", 1, "fail.txt"), await readSnapshot("fail", 2, "fail.txt")],
      init: await readSnapshot("init", 1, "work.txt"),
    };
    await fixture.runCli(["clean"]);
    const afterClean = { ...readRefs(fixture), worktrees: fixture.runGit("worktree", "list").split("\n") };
    await fixture.runCli(["clean", "--all"]);
    return { ...result, requests, snapshots, afterRun, afterClean, afterCleanAll: readRefs(fixture) };
  });
  const getStatus = (key) => readTodo(scenario.fixture, key).status;

  test("the run exits 1, and prints the command that continues it", () => {
    expect(scenario.exitCode, scenario.all).toBe(1);
    expect(scenario.stdout).toContain(`Continue:  pi-swarm run TODO-${EPIC_ID}`);
  });

  test("only the valid change set lands", () => {
    expect(scenario.afterRun.landedIds).toEqual([getTodoId("ok")]);
    expect(getStatus("ok")).toBe("closed");
  });

  test("no todo stays claimed", () => {
    expect(Object.keys(todos).filter((key) => readTodo(scenario.fixture, key).claimedBy)).toEqual([]);
  });

  test("done without a change is rejected", () => {
    expect(getStatus("noop")).toBe("open");
    expect(scenario.requests.map(getLastMessage).join()).toContain("You reported done, but no file has changed.");
  });

  test("no_change does not close a todo that has no check", () => {
    expect(getStatus("none")).toBe("open");
  });

  test("no_change closes a todo whose check passes", () => {
    expect(getStatus("pass")).toBe("closed");
  });

  test("no_change closes a research todo, and records its summary", () => {
    expect(getStatus("read")).toBe("closed");
    expect(readTodo(scenario.fixture, "read").body).toContain("It is all there.");
  });

  test("a failed check is recorded in the todo, with a snapshot of each attempt", () => {
    expect(getStatus("fail")).toBe("open");
    expect(readTodo(scenario.fixture, "fail").body).toMatch(/wrong answer[\s\S]*The work is kept at/);
    expect(scenario.snapshots.fail).toEqual(["fail", "fail"]);
  });

  test("a todo that depends on a failed todo does not start", () => {
    expect(getStatus("next")).toBe("open");
    expect(scenario.requests.map(getTodoTitle)).not.toContain("next");
    expect(scenario.stdout).toContain(`next: it waits for TODO-${getTodoId("fail")}`);
  });

  test("a rejected request is reported with the server's message", () => {
    expect(getStatus("http")).toBe("open");
    expect(scenario.stdout).toMatch(/http: the request failed: .*Bad template/);
  });

  test("a blocked report is printed as a question", () => {
    expect(getStatus("ask")).toBe("open");
    expect(scenario.stdout).toContain('ask: it asks "Which colour?"');
  });

  test("a snapshot is saved although the workspace contains an empty nested repository", () => {
    expect(scenario.snapshots.init).toBe("work");
  });

  test("clean removes the workspaces, and keeps the snapshots", () => {
    expect(scenario.afterClean.worktrees).toHaveLength(1);
    expect(scenario.afterClean.snapshotRefs).toContain(getTodoId("fail"));
  });

  test("clean --all removes the snapshots, and keeps the branch", () => {
    expect(scenario.afterCleanAll).toEqual({ snapshotRefs: "", landedIds: [getTodoId("ok")] });
  });
});

test("an attempt takes a released workspace instead of waiting for the setup of a new one", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: {} });
  // The setup command finishes only in the first workspace.
  fixture.writeFile(".pi/swarm.json", { setup: "mkdir ~/.cache/first || sleep 1000" });
  await fixture.startServer(replyWithCompletedTodo);

  const { exitCode, all, filterEvents } = await runEpic(fixture);

  expect(exitCode, all).toBe(0);
  expect(new Set(filterEvents({ type: "attempt_started" }).map((event) => event.lane)).size).toBe(1);
});
