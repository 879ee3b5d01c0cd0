// Opens the repository and state directory of a run that release 0549c59 was executing when it was killed.
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  EPIC_BRANCH,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";
import { JSON_COMMANDS, parseOutput, restoreArchive } from "./archive.ts";

test.each(Object.keys(JSON_COMMANDS))(
  "%s --json prints every field and value that the release printed",
  async (name) => {
    const fixture = createFixture();
    const outputs = restoreArchive(fixture);
    const { stdout } = await fixture.runCli(JSON_COMMANDS[name]);
    expect(parseOutput(name, stdout)).toMatchObject(outputs[name]);
  },
);

test("the run resumes each open attempt, repeats no work, and finishes the epic", async () => {
  const fixture = createFixture();
  restoreArchive(fixture);
  fixture.writeFile(join(fixture.home, "resumed"), "");
  const server = await fixture.startServer(replyWithCompletedTodo);
  const { exitCode, filterEvents } = await runEpic(fixture);

  expect(exitCode).toBe(0);
  expect(listLandedIds(fixture).toSorted()).toEqual(["done", "edit", "fail", "last", "slow"].map(getTodoId));
  const resumedIds = filterEvents({ type: "attempt_started", isResumed: true }).map(({ todo }) => todo);
  expect(resumedIds.toSorted()).toEqual(["edit", "fail", "slow"].map(getTodoId));
  expect(server.requests.map(getTodoTitle).toSorted()).toEqual(["edit", "fail", "last"]);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:draft.txt`)).toBe("once");
});
