// End-to-end tests of the project check and of each todo's own check.
import { describe, expect, test } from "vitest";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getTodoId,
  getTodoTitle,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";

describe("checks that fail on the base", () => {
  const scenario = shareScenario(async (fixture) => {
    const todos = { a: {}, fix: { dependsOn: ["a"] }, undo: { dependsOn: ["fix"] } };
    writeEpic(fixture, todos, { verify: "test -f end.txt" });
    await fixture.startServer((request) => {
      if (getTodoTitle(request) !== "undo") return replyWithCompletedTodo(request);
      const command = request.turn === 0 ? "rm fix.txt" : "git checkout fix.txt";
      return createReply(callWrite("undo.txt", ""), callBash(command), callReport());
    });
    const firstRun = await runEpic(fixture, ["--verify", "test -f fix.txt"]);
    await fixture.runCli(["todo", "add", "end", "--parent", EPIC_ID]);
    fixture.commitFiles({ "concurrent.txt": "" }, "Advance main");
    const secondRun = await runEpic(fixture, ["--verify", "test -f fix.txt", "--merge"]);
    return { firstRun, secondRun, cleanResult: await fixture.runCli(["clean"]) };
  });

  test("a todo lands with a warning while the project check has never passed", () => {
    const warnings = scenario.firstRun.filterEvents({ type: "closed" }).map(({ concerns }) => concerns);
    expect(warnings).toEqual([["it landed while `test -f fix.txt` still failed"], [], []]);
  });

  test("the project check is required after its first pass", () => {
    expect(scenario.firstRun.filterEvents({ type: "sent_back" })).toMatchObject([
      { todo: getTodoId("undo"), kind: "check" },
    ]);
  });

  test("the epic stays open while its own check fails", () => {
    expect(scenario.firstRun.exitCode).toBe(1);
    expect(scenario.firstRun.filterEvents({ type: "gave_up" })).toMatchObject([{ todo: EPIC_ID }]);
  });

  test("a rerun that fixes the epic's check merges into a checkout that has advanced", () => {
    const { fixture, secondRun } = scenario;
    expect(secondRun.exitCode, secondRun.all).toBe(0);
    expect(["end.txt", "concurrent.txt", "undo.txt"].filter((path) => !fixture.pathExists(path))).toEqual([]);
  });

  test("clean then removes the merged branch", () => {
    expect(scenario.cleanResult.stdout).toContain(`Removed the merged branch ${EPIC_BRANCH}.`);
  });
});

test("the project check does not see file changes that the todo's check made", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: { verify: "rm -f a.txt" } });
  await fixture.startServer(replyWithCompletedTodo);

  const { filterEvents } = await runEpic(fixture, ["--verify", "test ! -e a.txt", "--attempts", "1"]);

  expect(filterEvents({ type: "checked", passed: false })[0].command).toBe("test ! -e a.txt");
  expect(readTodo(fixture, "a").status).toBe("open");
});
