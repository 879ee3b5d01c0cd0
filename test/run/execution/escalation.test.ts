// End-to-end tests of the escalation to the planner, which splits a todo or completes it.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  callReport,
  callTool,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { shareScenario } from "../../support/scenario.ts";

const createDraft = (title, fields) => ({
  key: title,
  title,
  body: "Do it.",
  depends_on: [],
  verify: `test -f ${title}.txt`,
  ...fields,
});
const createPlanReply = (...todos) => createReply(callTool("plan", { todos }));

describe("with a separate planner model", () => {
  const scenario = shareScenario(async (fixture) => {
    const modes = { planner: { provider: "scripted", modelId: "planner" } };
    fixture.writeFile(join(fixture.agentDir, "modes.json"), { version: 1, modes });
    writeEpic(fixture, {
      big: {},
      fail: { verify: "test -f fail1.txt -a -f fail2.txt || { echo 'two files are missing'; false; }" },
      hard: {},
      last: { dependsOn: ["big", "fail"], verify: "test -f big2.txt -a -f fail2.txt" },
    });
    const plannerReplies = {
      big: [
        createReply(callReport("too_big", "Indeed.")),
        createPlanReply(createDraft("big1")),
        // A draft's key may equal the id of the todo that is being split.
        createPlanReply(createDraft("big1"), createDraft("big2", { depends_on: ["big1"], key: getTodoId("big") })),
      ],
      fail: [createPlanReply(createDraft("fail1"), createDraft("fail2"))],
      hard: [createReply(callWrite("hard.txt", "by the planner"), callReport())],
    };
    const script = (request) => {
      const title = getTodoTitle(request);
      if (request.model === "planner") return plannerReplies[title][request.turn];
      if (title === "fail") return createReply(callWrite("wrong.txt", `turn ${request.turn}`), callReport());
      return title in plannerReplies
        ? createReply(callReport("too_big", "It needs a parser and a printer."))
        : replyWithCompletedTodo(request);
    };
    const { requests } = await fixture.startServer(script, { models: ["coder", "planner"] });
    return { ...(await runEpic(fixture, ["--attempts", "1"])), requests };
  });
  const listPlannerPrompts = (title) =>
    scenario.requests
      .filter((request) => request.model === "planner" && getTodoTitle(request) === title)
      .map(getLastMessage);

  test("the planner gets the output of the failed check", () => {
    expect(listPlannerPrompts("fail")).toEqual([expect.stringContaining("two files are missing\n")]);
  });

  test("the planner gets the summary of a too_big report", () => {
    expect(listPlannerPrompts("big")[0]).toContain("a parser and a printer");
  });

  test("the planner's own too_big report and its plan of one todo are rejected", () => {
    expect(listPlannerPrompts("big").slice(1)).toEqual([
      expect.stringContaining("split it yourself"),
      expect.stringContaining("from 2 to 8"),
    ]);
  });

  test("the coder does not get the plan tool", () => {
    expect(scenario.requests.filter(({ model, tools }) => model === "coder" && tools.includes("plan"))).toEqual([]);
  });

  test("the todos of both splits, the planner's own change and the dependent todo land", () => {
    const { fixture, exitCode, all, filterEvents } = scenario;
    const landedNames = fixture.runGit("ls-tree", "--name-only", EPIC_BRANCH).match(/\w+(?=\.txt)/g);
    expect(exitCode, all).toBe(0);
    expect(filterEvents({ type: "split" })).toHaveLength(2);
    expect(landedNames).toEqual(["big1", "big2", "fail1", "fail2", "hard", "last"]);
  });

  test("the snapshot of the failed attempt is kept after the split", () => {
    expect(scenario.fixture.runGit("show", `refs/pi-swarm/${EPIC_ID}/${getTodoId("fail")}-1:wrong.txt`)).toBe("turn 2");
  });
});

describe("with a single model, and a research todo whose first part is always too big", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { x: { tags: ["research", "urgent"] } });
    const { requests } = await fixture.startServer((request) => {
      const title = getTodoTitle(request);
      if (title.endsWith("2")) return createReply(callReport("no_change", "Found it."));
      if (!request.tools.includes("plan")) return createReply(callReport("too_big", "Still too big."));
      return createPlanReply(
        ...[1, 2].map((partNumber) => createDraft(`${title}${partNumber}`, { verify: undefined })),
      );
    });
    const result = await runEpic(fixture, ["--single-model"]);
    return {
      ...result,
      planRequests: requests.filter(({ tools }) => tools.includes("plan")),
      failedTodos: result.filterEvents({ type: "gave_up" }).map(({ todo }) => readTodo(fixture, todo)),
    };
  });

  test("the plan tool is offered to a depth of two splits", () => {
    expect(scenario.planRequests.map(getTodoTitle)).toEqual(["x", "x1"]);
  });

  test("the parts inherit the research tag and no other", () => {
    expect(scenario.failedTodos[0].tags).toEqual(["research", "split"]);
    expect(getLastMessage(scenario.planRequests[1])).toContain("This is research");
  });

  test("the run gives up on the deepest part, and closes the others", () => {
    expect(scenario.exitCode).toBe(1);
    expect(scenario.filterEvents({ type: "closed" })).toHaveLength(2);
    expect(scenario.failedTodos).toMatchObject([
      { title: "x11", status: "open", body: expect.stringContaining("Still too big") },
    ]);
  });
});
