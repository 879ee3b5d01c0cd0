// Correction prompts and loop detection, through the built command.
import { setImmediate as waitForNextTick } from "node:timers/promises";
import { expect, test } from "vitest";
import {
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
import { listTodoRequests } from "./support.ts";

test("each output error gets its own correction prompt, and a loop fails an attempt within ten requests", async () => {
  const fixture = createFixture();
  async function* streamRepeatedText() {
    for (;;) yield await waitForNextTick("I will now fix it. ");
  }
  const errorCases = {
    text: [{ text: '<tool_call>{"name": "write", "arguments": {</tool_call>' }, "wrote a tool call as text"],
    mind: [{ thinking: "<function=write>", text: "" }, "wrote a tool call as text"],
    void: [{ text: "" }, "reply was empty"],
    long: [{ text: "First I", finishReason: "length" }, "was cut off"],
    stop: [{ text: "All done!" }, "call report"],
    echo: [{ text: streamRepeatedText() }, "kept repeating itself"],
  };
  // These run last, because a model whose first todos all fail in this way is switched to the text protocol.
  const failingTodos = ["same", "ring", "chat"].map((key) => [key, { dependsOn: Object.keys(errorCases) }]);
  writeEpic(fixture, Object.fromEntries([...Object.keys(errorCases).map((key) => [key, {}]), ...failingTodos]));
  const server = await fixture.startServer((request) => {
    const title = getTodoTitle(request);
    if (title === "same") return createReply(callTool("read", { path: "README.md" }));
    if (title === "ring") return createReply(callTool("read", { path: `missing-${request.turn % 3}` }));
    if (title === "chat") return { text: `Thought ${request.turn}.` };
    return listTodoRequests(server, title).length === 1 ? errorCases[title][0] : replyWithCompletedTodo(request);
  });

  const { filterEvents } = await runEpic(fixture, ["--attempts", "1"]);

  for (const [title, [, expectedPrompt]] of Object.entries(errorCases))
    expect(getLastMessage(listTodoRequests(server, title)[1])).toContain(expectedPrompt);
  expect(listTodoRequests(server, "stop")[1].body.tool_choice).toBe("required");
  expect(filterEvents({ type: "request", isEstimated: true })).toMatchObject([{ todo: getTodoId("echo") }]);
  expect(listLandedIds(fixture)).toHaveLength(6);
  for (const title of ["same", "ring", "chat"]) {
    expect(filterEvents({ type: "attempt_failed", todo: getTodoId(title) })).toHaveLength(2);
    expect(listTodoRequests(server, title).findLastIndex(({ turn }) => turn === 0)).toBeLessThanOrEqual(10);
    expect(listTodoRequests(server, title).length).toBeLessThanOrEqual(20);
  }
  expect(listTodoRequests(server, "same").map(getLastMessage).join()).toContain("You are repeating calls");
  expect(listTodoRequests(server, "ring").at(-1).messages[1].text).toMatch(
    /Earlier attempts failed.*\n- it repeated the same calls/,
  );
});

test("a reply with an unbounded list of tool calls is aborted, and none of the calls runs", async () => {
  const fixture = createFixture({ "keep.txt": "kept\n" });
  writeEpic(fixture, { list: {}, text: {} });
  const createRead = (offset) => callTool("read", { path: "keep.txt", offset });
  async function* streamCalls() {
    yield '<tool_call>{"name": "write", "arguments": {"path": "keep.txt", "content": ""}}</tool_call>';
    for (let offset = 1; ; offset++)
      yield await waitForNextTick(
        `<tool_call>${JSON.stringify({ name: "read", arguments: createRead(offset).args })}</tool_call>`,
      );
  }
  const firstReplies = {
    list: createReply(callWrite("keep.txt", ""), ...Array.from({ length: 40 }, (_, index) => createRead(index + 1))),
    text: { text: streamCalls() },
  };
  const server = await fixture.startServer((request) =>
    listTodoRequests(server, getTodoTitle(request)).length === 1
      ? firstReplies[getTodoTitle(request)]
      : replyWithCompletedTodo(request),
  );

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(server.requests).toHaveLength(4);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:keep.txt`)).toBe("kept");
});
