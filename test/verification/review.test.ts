// End-to-end tests of the review stage.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  callReport,
  callTool,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";
import { createLlamaSwapRoute } from "../support/servers.ts";

const models = ["coder", "reviewer"];

const createReviewReply = (verdict, findings = [], notes = []) =>
  createReply(callTool("review", { verdict, findings, notes }));
const getReviewedTitle = (request) => /^# Review the work on this todo: (.*)$/m.exec(request.messages[1].text)?.[1];

function configureReviewer(fixture) {
  const modes = { reviewer: { provider: "scripted", modelId: "reviewer" } };
  fixture.writeFile(join(fixture.agentDir, "modes.json"), { version: 1, modes });
}

describe("a run with a reviewer", () => {
  const scenario = shareScenario(async (fixture) => {
    configureReviewer(fixture);
    writeEpic(fixture, { bug: { verify: "test -f bug.txt" }, text: {} }, { body: "Count from one." });
    const finding = { priority: "P1", file: "bug.txt", line: 1, problem: "It is off by one." };
    // The first submission fails the check, the second fails the review, and the third passes.
    const bugReplies = [
      createReply(callWrite("other.txt", "x"), callReport()),
      createReply(callWrite("bug.txt", "0\n"), callReport()),
      createReply(callWrite("bug.txt", "1\n"), callReport()),
    ];
    const script = (request) => {
      if (request.model === "coder")
        return getTodoTitle(request) === "bug" ? bugReplies[request.turn] : replyWithCompletedTodo(request);
      if (getReviewedTitle(request) === "text")
        return request.turn === 0 ? createReviewReply("needs attention") : { text: "LGTM, approved!" };
      if (request.turn === 0)
        return createReply(callWrite("bug.txt", "by the reviewer"), callTool("read", { path: "bug.txt" }));
      if (getLastMessage(request).startsWith("0")) return createReviewReply("correct", [finding]);
      return createReviewReply("correct", [{ ...finding, priority: "P3" }], ["It needs a migration."]);
    };
    const { requests } = await fixture.startServer(script, { models });
    const result = await runEpic(fixture);
    const reviewRequests = requests.filter((request) => request.turn === 0 && getReviewedTitle(request) === "bug");
    return { ...result, requests, reviewRequests };
  });

  test("sends the reviewer only the diffs that passed the checks", () => {
    expect(scenario.reviewRequests.map(getLastMessage)).toEqual([
      expect.stringContaining("\n+0\n"),
      expect.stringContaining("\n+1\n"),
    ]);
  });

  test("includes the epic's body in the review prompt", () => {
    expect(getLastMessage(scenario.reviewRequests[0])).toContain("Count from one.");
  });

  test("gives the reviewer read-only tools", () => {
    expect(scenario.reviewRequests[0].tools.toSorted()).toEqual(["grep", "ls", "read", "review"]);
  });

  test("sends a P1 finding to the coder, although the verdict is correct", () => {
    const repairRequest = scenario.requests.find((request) => getTodoTitle(request) === "bug" && request.turn === 2);
    expect(getLastMessage(repairRequest)).toContain("[P1] bug.txt:1 It is off by one.");
  });

  test("lands the coder's change set if it has only a P3 finding", () => {
    expect(listLandedIds(scenario.fixture)).toEqual([getTodoId("bug")]);
    expect(scenario.fixture.runGit("show", `${EPIC_BRANCH}:bug.txt`)).toBe("1");
  });

  test("records the reviewer's notes as warnings", () => {
    expect(scenario.filterEvents({ type: "closed" })[0].concerns).toEqual(["the reviewer notes: It needs a migration"]);
  });

  test("gives up on a todo that gets no valid review, and keeps its snapshot", () => {
    const [event] = scenario.filterEvents({ type: "gave_up" });
    expect(event).toMatchObject({ todo: getTodoId("text"), why: expect.stringContaining("no clear answer") });
    expect(scenario.fixture.runGit("show", `${event.ref}:text.txt`)).toBe("text");
    expect(scenario.exitCode).toBe(1);
  });
});

test("reviews that need a model swap are batched, and do not count toward --jobs", async () => {
  const fixture = createFixture();
  configureReviewer(fixture);
  writeEpic(fixture, { a: {}, b: {}, c: {} });
  const loaded = ["coder"];
  const script = (request) => {
    loaded[0] = request.model;
    return request.model === "coder" ? replyWithCompletedTodo(request) : createReviewReply("correct");
  };
  const { requests } = await fixture.startServer(script, { models, route: createLlamaSwapRoute({ models, loaded }) });

  const { exitCode, all } = await runEpic(fixture, ["--jobs", "1"]);

  expect(exitCode, all).toBe(0);
  expect(requests.map(({ model }) => model)).toEqual(["coder", "coder", "coder", "reviewer", "reviewer", "reviewer"]);
});
