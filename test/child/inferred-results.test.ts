// Conversations in the tools protocol that end without a report, through the built command.
import { expect, test } from "vitest";
import {
  callWrite,
  createReply,
  EPIC_BRANCH,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";

test("an unreported change lands only if the todo's check fails before it and passes with it", async () => {
  const fixture = createFixture();
  writeEpic(fixture, {
    good: { verify: "test -f good" },
    weak: { verify: "true" },
    bad: { verify: "false" },
    none: {},
  });
  const server = await fixture.startServer((request) =>
    request.turn === 0 ? createReply(callWrite(getTodoTitle(request), "")) : { text: "Done." },
  );

  const { exitCode, filterEvents } = await runEpic(fixture, ["--attempts", "1"]);

  expect(exitCode).toBe(1);
  expect(listLandedIds(fixture)).toEqual([getTodoId("good")]);
  expect(filterEvents({ type: "closed" })[0].concerns).toEqual(["the model never said that it had finished"]);
  expect(server.requests.filter((request) => getTodoTitle(request) === "good")).toHaveLength(2);
});

test("no result is inferred while the model announces more work, and files that a check writes do not land", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: { verify: "echo x > output.log; echo x >> README.md; test -f a" } });
  const replies = [
    createReply(callWrite("a", "")),
    { text: "Next I will write b." },
    createReply(callWrite("b", "")),
    { text: "Done." },
  ];
  await fixture.startServer(({ turn }) => replies[turn]);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH)).toBe("a\nb");
});
