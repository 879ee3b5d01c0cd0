// End-to-end tests of todo files that change during a run.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  EPIC_BRANCH,
  EPIC_ID,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  startRun,
  writeEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";
import { shareScenario } from "../../support/scenario.ts";

describe("a run during which the user edits todos and checks out the branch", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { slow: {}, b: { dependsOn: ["slow"] }, held: { assigned_to_session: "other-session" } });
    const slowReplyAllowed = Promise.withResolvers();
    const { requests } = await fixture.startServer(async (request) => {
      if (getTodoTitle(request) === "slow") await slowReplyAllowed.promise;
      return replyWithCompletedTodo(request);
    });
    fixture.writeFile(".pi/swarm.json", { servers: { scripted: { slots: 2 } } });
    const run = startRun(fixture);
    await run.waitForEvent({ type: "attempt_started" });

    await fixture.runCli(["todo", "edit", getTodoId("b"), "--title", "renamed"]);
    fixture.runGit("switch", "-q", EPIC_BRANCH);
    await fixture.runCli(["todo", "add", "added", "--parent", EPIC_ID]);
    const notice = await run.waitForEvent({ type: "notice", needsUser: true });
    const landedIdsAtNotice = listLandedIds(fixture);
    fixture.runGit("switch", "-q", "main");
    await run.waitForEvent({ type: "closed" });
    slowReplyAllowed.resolve();
    return { ...(await run.exited), requests, notice, landedIdsAtNotice };
  });

  test("starts an added todo, and uses an edited title", () => {
    expect(scenario.requests.map(getTodoTitle)).toEqual(["slow", "added", "renamed"]);
  });

  test("lands nothing while the branch is checked out, and notifies the user", () => {
    expect(scenario.notice.text).toContain("the branch is checked out in");
    expect(scenario.landedIdsAtNotice).toEqual([]);
  });

  test("leaves a todo that another session has claimed open, and exits 1", () => {
    expect(readTodo(scenario.fixture, "held")).toMatchObject({ status: "open", claimedBy: "other-session" });
    expect(scenario.exitCode).toBe(1);
  });
});

test("a check that is added while its todo is in the merge queue must pass", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  fixture.runGit("switch", "-qc", EPIC_BRANCH);
  await fixture.startServer(replyWithCompletedTodo);
  const run = startRun(fixture);
  await run.waitForEvent({ type: "notice", needsUser: true });

  await fixture.runCli(["todo", "edit", getTodoId("a"), "--verify", "test -e a.txt", "--title", "edited"]);
  await run.waitForEvent({ type: "todos_changed" });
  fixture.runGit("switch", "-q", "main");

  const { exitCode, all, filterEvents } = await run.exited;
  expect(exitCode, all).toBe(0);
  expect(filterEvents({ type: "landing" })[0].passed).toEqual(["test -e a.txt"]);
});

test.for(["open", "landed"])(
  "the epic's check runs again for a todo that is added during it, and is %s when it ends",
  async (addedTodoState) => {
    const fixture = createFixture();
    const startedMarker = join(fixture.root, "started");
    const continueMarker = join(fixture.root, "continue");
    const verify = `touch ${startedMarker}; until test -e ${continueMarker}; do sleep 0.05; done; test ! -e added.txt`;
    writeEpic(fixture, { a: {} }, { verify });
    const epicChecked = Promise.withResolvers();
    await fixture.startServer(async (request) => {
      if (getTodoTitle(request) === "added" && addedTodoState === "open") await epicChecked.promise;
      return replyWithCompletedTodo(request);
    });
    const run = startRun(fixture);
    await expect.poll(() => fixture.pathExists(startedMarker)).toBe(true);

    await fixture.runCli(["todo", "add", "added", "--parent", EPIC_ID]);
    const awaitedType = addedTodoState === "open" ? "attempt_started" : "closed";
    await expect.poll(() => run.filterEvents({ type: awaitedType })).toHaveLength(2);
    fixture.writeFile(continueMarker, "");
    await run.waitForEvent({ type: "checked", todo: EPIC_ID });
    epicChecked.resolve();

    const { filterEvents } = await run.exited;
    expect(filterEvents({ type: "run_ended" })).toMatchObject([{ outcome: "stuck" }]);
    expect(readTodo(fixture, EPIC_ID).status).toBe("open");
    expect(fixture.runGit("show", `${EPIC_BRANCH}:added.txt`)).toBe("added");
  },
);
