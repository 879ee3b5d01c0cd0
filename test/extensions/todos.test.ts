import { expect, test } from "vitest";
import { TodoStore } from "../../orchestrator/todos/store.ts";
import { createFixture } from "../support/fixtures.ts";
import { buildExtensionArgs, createToolCallReply, getLastMessageText, serveReplies, startRpc, startTui } from "./pi.ts";

const TODO_FILES = {
  ".pi/todos/e1.md": { title: "Ship search", created_at: "2026-01-01" },
  ".pi/todos/a1.md": `{"title": "Build the index", "parent": "e1", "created_at": "2026-01-02"}\n\n# Steps\n\n${Array.from({ length: 60 }, (_, index) => `- step ${index}`).join("\n")}\n`,
  ".pi/todos/b1.md": { title: "Results page", parent: "e1", depends_on: ["a1"], created_at: "2026-01-03" },
  ".pi/todos/c1.md": { title: "Fix \x1b[2Jtypo", assigned_to_session: "other", created_at: "2026-01-04" },
};

/** Starts Pi with the todos extension. `callTool` and `callToolForText` make the model call the `todo` tool once. */
async function startTodoSession(files = TODO_FILES) {
  const fixture = createFixture(files);
  const { requests, replies } = await serveReplies(fixture);
  const pi = startRpc(fixture, buildExtensionArgs("todos"));
  const callToolForText = async (args) => {
    replies.push(createToolCallReply("todo", args));
    await pi.sendPrompt("Go");
    return getLastMessageText(requests.at(-1));
  };
  const callTool = async (args) => JSON.parse(await callToolForText(args));
  return { fixture, requests, pi, callToolForText, callTool };
}

const getIds = (records) => records.map(({ id }) => id.slice("TODO-".length));

test("old closed todos are deleted at session start", async () => {
  const { fixture, pi } = await startTodoSession({
    ...TODO_FILES,
    ".pi/todos/d1.md": { status: "closed", closed_at: "2020-01-01" },
  });
  await expect.poll(() => pi.notifications).toEqual(["Deleted 1 old closed todo."]);
  expect(fixture.pathExists(".pi/todos/d1.md")).toBe(false);
});

test("list groups and filters todos, and the tool definition is under 1,150 characters", async () => {
  const { requests, callTool } = await startTodoSession();
  const listOpenIds = async (filter) => getIds((await callTool({ action: "list", filter })).open);
  expect(await callTool({ action: "list" })).toMatchObject({
    assigned: [{ id: "TODO-c1" }],
    open: [{ is_epic: true, epic_progress: "0/2" }, { ready: true }, { ready: false, blocked_by: ["TODO-a1"] }],
    closed: [],
  });
  const definition = requests[0].body.tools.find((tool) => tool.function.name === "todo");
  expect(JSON.stringify(definition).length).toBeLessThan(1150);
  for (const [filter, expected] of Object.entries({ ready: ["a1"], blocked: ["b1"], epics: ["e1"], roots: ["e1"] })) {
    expect(await listOpenIds(filter)).toEqual(expected);
  }
});

test("create normalizes malformed arguments, and the new todo can be read, updated and deleted", async () => {
  const { callTool } = await startTodoSession();
  const malformedArguments = { id: "", filter: "", status: null, tags: "ui, web", depends_on: '["B1"]' };
  const { id, ...createdTodo } = await callTool({
    action: "create",
    title: "Docs",
    parent: "e",
    verify: "make docs",
    ...malformedArguments,
  });
  expect(createdTodo).toMatchObject({
    parent: "TODO-e1",
    depends_on: ["TODO-b1"],
    tags: ["ui", "web"],
    verify: "make docs",
  });
  expect((await callTool({ action: "tree", id: "e1" })).todos.map(({ depth }) => depth)).toEqual([0, 1, 1, 1]);
  await callTool({ action: "append", id, body: "More" });
  expect((await callTool({ action: "get", id })).body).toBe("More");
  expect((await callTool({ action: "update", id, parent: "" })).parent).toBeUndefined();
  expect((await callTool({ action: "delete", id })).title).toBe("Docs");
});

test("the tool enforces claims and the store's validation, and /todos shows the resulting state", async () => {
  const { pi, callTool, callToolForText } = await startTodoSession();
  expect(await callToolForText({ action: "claim", id: "c1" })).toContain("claimed by session other");
  const { sessionId } = await pi.sendCommand("get_state");
  expect((await callTool({ action: "claim", id: "c1", force: true })).assigned_to_session).toBe(sessionId);
  expect((await callTool({ action: "release", id: "c1" })).assigned_to_session).toBeUndefined();
  expect(await callToolForText({ action: "update", id: "e1", status: "done" })).toContain("has open children");
  expect(await callToolForText({ action: "update", id: "a1", depends_on: ["b1"] })).toContain("cycle");
  expect(await callToolForText({ action: "get" })).toContain('get needs "id"');
  await callTool({ action: "update", id: "a1", status: "completed" });
  expect(getIds((await callTool({ action: "list-all", id: "e1" })).closed)).toEqual(["a1"]);
  expect(await pi.sendPrompt("/todos results")).toMatch(/^TODO-e1 .*1\/2 closed\)\nTODO-b1 {2}ready +└─ Results page$/);
});

test("list returns at most 50 todos, and warns about omitted todos and invalid files", async () => {
  const { fixture, callTool } = await startTodoSession();
  await TodoStore.open(fixture.repo).createAll(Array(60).fill({ title: "One of many" }));
  fixture.writeFile(".pi/todos/f1.md", "{");
  const { assigned, open, warnings } = await callTool({ action: "list" });
  expect([...assigned, ...open]).toHaveLength(50);
  expect(warnings).toEqual([expect.stringContaining("f1.md cannot be read"), expect.stringContaining("14 more")]);
});

test("/todos prints the tree in print mode", async () => {
  const fixture = createFixture(TODO_FILES);
  const { requests } = await serveReplies(fixture);
  expect((await fixture.runPi([...buildExtensionArgs("todos"), "-p", "/todos"])).stdout).toMatch(
    /Ship search.*\n.*├─ Build the index/,
  );
  expect(requests).toEqual([]);
});

test("in TUI mode, /todos searches, shows a tree and runs each action", async () => {
  const fixture = createFixture(TODO_FILES);
  const { requests, replies } = await serveReplies(fixture);
  const store = TodoStore.open(fixture.repo);
  // With SSH_CONNECTION set, Pi copies through the terminal (OSC 52), which tmux stores in a buffer.
  const terminal = await startTui(fixture, buildExtensionArgs("todos"), { env: { SSH_CONNECTION: "test" } });
  terminal.runTmux("set", "-g", "set-clipboard", "on");
  const searchAndExpect = async (query, expectedId) => {
    await terminal.waitForText("Enter actions");
    terminal.pressKeys("C-u");
    terminal.typeText(query);
    await terminal.waitForText(new RegExp(`> ${query}\\s*\\n→ TODO-${expectedId} `));
  };
  const selectAction = async (action) => {
    await terminal.waitForText("Enter actions");
    terminal.pressKeys("Enter");
    await terminal.waitForText("Copy its text");
    const menuLines = terminal.captureScreen().split("\n");
    const findLineIndex = (text) => menuLines.findLastIndex((line) => new RegExp(`^\\W*${text}\\s*$`).test(line));
    terminal.pressKeys(...Array(findLineIndex(action) - findLineIndex("View")).fill("Down"), "Enter");
  };

  replies.push(createToolCallReply("todo", { action: "tree" }));
  terminal.submitText("Show them");
  await terminal.waitForText(/todo tree[\s\S]*├─ Build the index[\s\S]*ok/);

  terminal.submitText("/todos");
  await terminal.waitForText("→ TODO-c1  claimed  Fix typo");
  await selectAction("Release the claim");
  await terminal.waitForText("Released TODO-c1");
  expect(store.resolve("c1").claimedBy).toBeUndefined();

  await searchAndExpect("shp srch", "e1");
  await selectAction("Close");
  await terminal.waitForText("TODO-e1 has open children");
  await searchAndExpect("index", "a1");
  await selectAction("View");
  await terminal.waitForText(/Parent: .*Ship search[\s\S]*step 0/);
  terminal.pressKeys("PageDown", "PageDown", "PageDown");
  await terminal.waitForText("step 59");
  terminal.pressKeys("Escape");
  await selectAction("Close");
  await terminal.waitForText("3 open, 1 closed");
  await selectAction("Reopen");
  await terminal.waitForText("4 open, 0 closed");
  await selectAction("Copy its path");
  await terminal.waitForText("Copied the path");
  expect(terminal.runTmux("show-buffer")).toBe(store.resolvePath("a1"));
  await selectAction("Copy its text");
  await terminal.waitForText("Copied the text");
  expect(terminal.runTmux("show-buffer")).toContain("- step 59");

  await searchAndExpect("typo", "c1");
  await selectAction("Delete");
  await terminal.waitForText("Delete TODO-c1?");
  terminal.pressKeys("Enter");
  await terminal.waitForText("Nothing matches");
  expect(fixture.pathExists(".pi/todos/c1.md")).toBe(false);

  await searchAndExpect("results", "b1");
  terminal.pressKeys("Tab");
  await terminal.waitForText(/TODO-e1 .*\n→ TODO-b1 .*└─ Results page/);
  terminal.pressKeys("M-w");
  await terminal.waitForText('Work on TODO-b1 "Results page"');
  terminal.pressKeys("C-u");
  terminal.submitText("/todos ship");
  await terminal.waitForText("Enter actions");
  terminal.typeText("\x1b[114;6u");
  await terminal.waitForText('Refine TODO-e1 "Ship search"');
  expect(requests).toHaveLength(2);
});
