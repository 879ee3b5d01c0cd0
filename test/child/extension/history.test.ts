// The message sequence that a child sends, through the built command.
import { expect, test } from "vitest";
import {
  callReport,
  callTool,
  callWrite,
  createReply,
  getLastMessage,
  getTodoTitle,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";
import { createError, listTodoRequests } from "../support.ts";

/** Mistral's rule: excluding tool calls and their results, user and assistant messages alternate. */
function hasAlternatingRoles({ body }) {
  const followsTool = body.messages.some(
    ({ role }, index) => role === "user" && body.messages[index - 1].role === "tool",
  );
  const turns = body.messages.filter(
    ({ role, tool_calls }) => role === "user" || (role === "assistant" && !tool_calls),
  );
  return !followsTool && turns.every(({ role }, index) => (role === "user") === (index % 2 === 0));
}

test("roles alternate in every request, after a failed check, an empty reply and a loop", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { redo: { verify: "grep -q good redo" }, void: {}, loop: {} });
  const scripts = {
    redo: [
      createReply(callWrite("redo", "bad")),
      createReply(callReport()),
      createReply(callWrite("redo", "good")),
      createReply(callReport()),
    ],
    void: [{ text: "" }, { thinking: "Hm." }],
    loop: Array(3).fill(createReply(callTool("read", { path: "README.md" }))),
  };
  const server = await fixture.startServer((request) =>
    hasAlternatingRoles(request)
      ? (scripts[getTodoTitle(request)].shift() ?? replyWithCompletedTodo(request))
      : createError(400, "roles must alternate"),
  );

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(server.requests.filter((request) => !hasAlternatingRoles(request))).toEqual([]);
  expect(listTodoRequests(server, "redo")).toHaveLength(4);
  expect(getLastMessage(listTodoRequests(server, "loop")[3])).toContain("You are repeating calls");
});
