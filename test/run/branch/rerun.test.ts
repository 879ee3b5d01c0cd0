import { describe, expect, test } from "vitest";
import {
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getTodoId,
  getTodoTitle,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { shareScenario } from "../../support/scenario.ts";

describe("a rerun of a finished epic with a reopened todo", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { a: {}, b: {} });
    const server = await fixture.startServer((request) =>
      createReply(callWrite(`${getTodoTitle(request)}.txt`, `request ${server.requests.length}`), callReport()),
    );
    await runEpic(fixture);
    const tip = fixture.runGit("rev-parse", EPIC_BRANCH);
    await fixture.runCli(["todo", "reopen", getTodoId("b")]);

    fixture.runGit("branch", "-D", EPIC_BRANCH);
    const runWithoutBranch = await runEpic(fixture);

    fixture.runGit("branch", EPIC_BRANCH, tip);
    fixture.runGit("merge", "-q", "--squash", EPIC_BRANCH);
    fixture.runGit("commit", "-qm", "Squashed");
    return { runWithoutBranch, runAfterSquash: await runEpic(fixture) };
  });

  test("exits 2 if the branch was deleted, and prints the command that restores it", () => {
    const { exitCode, stderr } = scenario.runWithoutBranch;
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/is gone, and with it the work of TODO-61000000\. Restore it with `git branch /);
  });

  test("starts from the squash commit after a squash merge", () => {
    const { fixture } = scenario;
    expect(fixture.runGit("rev-parse", `${EPIC_BRANCH}^`)).toBe(fixture.runGit("rev-parse", "main"));
  });

  test("executes the reopened todo again", () => {
    const { fixture, runAfterSquash } = scenario;
    expect(runAfterSquash.exitCode, runAfterSquash.all).toBe(0);
    expect(fixture.runGit("show", `${EPIC_BRANCH}:b.txt`)).toBe("request 3");
  });
});
