import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatFileListing } from "../../orchestrator/child/prompts/file-listing.ts";
import { TodoStore } from "../../orchestrator/todos/store.ts";
import {
  callTool,
  callWrite,
  createReply,
  getLastMessage,
  getTodoId,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute } from "../support/servers.ts";

const createPlanStep = (key, ...depends_on) => ({
  key,
  title: key,
  body: `Write ${key}.txt`,
  depends_on,
  verify: `test -f ${key}.txt`,
});
const createPlanReply = (...todos) => createReply(callTool("plan", { todos }));
const loadTodos = (fixture) => TodoStore.open(fixture.repo).load().graph.all;

test("invalid plans write no todos, and the first valid plan produces an epic that runs to completion", async () => {
  const fixture = createFixture({ "src/app.js": "committed\n", "package-lock.json": "{}" });
  fixture.writeFile(join(fixture.agentDir, "modes.json"), {
    version: 1,
    modes: { planner: { provider: "scripted", modelId: "big" } },
  });
  fixture.writeFile("src/app.js", "edited\n");
  fixture.writeFile(".pi/swarm.json", { setup: "false" });
  const todoCounts = [];
  const plannerReplies = [
    createReply(callTool("grep", { pattern: "edited" }), callWrite("src/app.js", "overwritten")),
    createPlanReply(createPlanStep("a", "b"), createPlanStep("b", "a")),
    createPlanReply(createPlanStep("a"), createPlanStep("b", "nope")),
    // A key can be any string, and a dependency can refer to a title.
    createPlanReply({ ...createPlanStep("a"), key: "epic" }, createPlanStep("b", "a"), {
      ...createPlanStep("c"),
      verify: undefined,
    }),
  ];
  const script = (request) => {
    if (request.model === "coder") return replyWithCompletedTodo(request);
    todoCounts.push(loadTodos(fixture).length);
    return plannerReplies[request.turn];
  };
  const { requests } = await fixture.startServer(script, { models: ["coder", "big"] });
  const initialStatus = fixture.runGit("status", "--porcelain", "src");

  const planResult = await fixture.runCli(["plan", "Add", "three files beside src/app.js"]);
  expect(planResult.exitCode, planResult.all).toBe(0);
  expect(todoCounts).toEqual([0, 0, 0, 0]);
  expect(requests[0].body.tool_choice).toBe("required");
  expect(requests[0].tools.toSorted()).toEqual(["grep", "ls", "plan", "read"]);
  expect(getLastMessage(requests[0])).toMatch(
    /files\npackage-lock.json\nsrc\/app.js\n.*# File src\/app.js\n```\nedited/s,
  );
  expect(requests[1].messages.slice(-2).map(({ text }) => text.trim())).toEqual([
    "src/app.js:1:edited",
    expect.stringContaining("not found"),
  ]);
  expect(getLastMessage(requests[2])).toMatch(/cycle/i);
  expect(getLastMessage(requests[3])).toContain('"b" links to "nope"');
  expect(planResult.stderr).toMatch(/Planning with scripted\/big.*Sent its plan back/s);
  expect([fixture.readFile("src/app.js"), fixture.runGit("status", "--porcelain", "src")]).toEqual([
    "edited\n",
    initialStatus,
  ]);
  const [epic, idA, idB, idC] = loadTodos(fixture).map(({ id }) => id);
  expect(planResult.stdout).toContain(`├─ b  (after TODO-${idA})  $ test -f b.txt`);
  expect(planResult.stdout).toContain(`Todos without a check: TODO-${idC}.`);
  expect(planResult.stdout).toContain(`pi-swarm run TODO-${epic}`);

  fixture.commitFiles({ "src/app.js": "edited\n", ".pi/swarm.json": { setup: "true" } }, "Edit");
  const { exitCode, all } = await runEpic(fixture, [], { epic });
  expect(exitCode, all).toBe(0);
  expect(listLandedIds(fixture, `swarm/${epic}`).filter((id) => id !== idC)).toEqual([idA, idB]);
  expect(fixture.runGit("show", `swarm/${epic}:c.txt`)).toBe("c");
});

test("a goal file becomes the epic's title and body", async () => {
  const fixture = createFixture();
  await fixture.startServer(() => createPlanReply(createPlanStep("a"), createPlanStep("b")));
  fixture.writeFile("the spec.md", "\ufeff--- \r\nowner: me\r--- \n\n#\u00a0Dark mode\r\rFollow the system.\n");
  const { epic, todos } = JSON.parse((await fixture.runCli(["plan", "the spec.md", "--json"])).stdout);
  expect(loadTodos(fixture)[0]).toMatchObject({
    title: "Dark mode",
    body: expect.stringContaining("Follow the system."),
  });
  expect(todos).toMatchObject([{ title: "a", parent: epic, body: "Write a.txt" }, { title: "b" }]);
});

test("a goal todo becomes the parent of the planned todos, which inherit its role tag", async () => {
  const fixture = createFixture();
  const { requests } = await fixture.startServer(() => createPlanReply(createPlanStep("a"), createPlanStep("b")));
  writeEpic(fixture, { docs: { tags: ["role:planner", "urgent"], body: "Write the manual." } }, { body: "Be brief." });
  expect((await fixture.runCli(["plan", `TODO-${getTodoId("docs")}`])).exitCode).toBe(0);
  expect(getLastMessage(requests[0])).toMatch(/Be brief\..*Write the manual\./s);
  const subtasks = loadTodos(fixture).filter(({ parent }) => parent === getTodoId("docs"));
  expect(subtasks.map(({ tags }) => tags)).toEqual([["role:planner"], ["role:planner"]]);
});

test("an invalid goal exits 2 without a model request", async () => {
  const fixture = createFixture();
  const { requests } = await fixture.startServer(hangUntilAborted);
  writeEpic(fixture, { a: {} });
  fixture.writeFile("empty.md", "\n");
  fixture.writeFile("long.md", "word ".repeat(10_000));
  fixture.writeFile("wide.md", Buffer.from("\ufeff# Dark mode", "utf16le"));
  const errorsByGoal = {
    "wide.md": "wide.md is not UTF-8 text",
    "TODO-e91c0000": "already has a plan",
    "TODO-ffffffff": "TODO-ffffffff",
    "missing.md": "There is no file missing.md",
    "empty.md": "empty.md is empty",
    "long.md": "allows at most",
  };
  for (const [goal, expectedError] of Object.entries(errorsByGoal))
    expect(await fixture.runCli(["plan", goal])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining(expectedError),
    });
  expect(requests).toHaveLength(0);
});

test("a failed or interrupted plan leaves no todos, processes or owner files", async () => {
  const fixture = createFixture();
  const { requests } = await fixture.startServer((request) =>
    getLastMessage(request).includes("Wait")
      ? hangUntilAborted(request)
      : createPlanReply(createPlanStep("a", `missing ${request.turn}`)),
  );
  const failedResult = await fixture.runCli(["plan", "Do it"]);
  expect(failedResult).toMatchObject({
    exitCode: 1,
    stdout: "",
    stderr: expect.stringContaining("Nothing was written"),
  });
  expect(fixture.readFile(/Transcript: (.*)/.exec(failedResult.stderr)[1])).toContain("missing 4");

  const pendingCommand = fixture.runCli(["plan", "Wait"]);
  await expect.poll(() => requests.length).toBe(6);
  pendingCommand.kill("SIGINT");
  expect((await pendingCommand).exitCode).toBe(130);
  expect(loadTodos(fixture)).toEqual([]);
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
  expect(readdirSync(fixture.stateDir, { recursive: true }).filter((name) => name.endsWith(".owner"))).toEqual([]);
});

test("a planner without tool calls returns JSON, from which checks and dependencies are derived", async () => {
  const fixture = createFixture({ "src/old.mjs": "export function old() {}\n" });
  const todos = [
    { file: "src/a.mjs", name: "quote(text)", task: "Quotes text.", args: { text: "a" }, returns: "'a'" },
    { file: "b.mjs", name: "twice", task: "Applies quote twice.", args: { text: "a" }, returns: "''a''" },
    { file: "README.md", name: "usage", task: "Describe it.", args: {}, returns: null },
  ];
  const { requests } = await fixture.startServer(({ tools }) => ({
    text: tools.length > 0 ? "I would." : JSON.stringify({ todos }),
  }));

  const planResult = await fixture.runCli(["plan", "Add quoting"]);

  expect(planResult.exitCode, planResult.all).toBe(0);
  expect(getLastMessage(requests.at(-1))).toContain("src/old.mjs: old");
  const [, quote, twice, usage] = loadTodos(fixture);
  expect([twice.dependsOn, usage.dependsOn, usage.verify]).toEqual([[quote.id], [], undefined]);
  const runCheck = async () => (await fixture.spawn("sh", ["-c", quote.verify])).exitCode;
  fixture.writeFile("src/a.mjs", "export const quote = (text) => text;");
  expect(await runCheck()).toBe(1);
  fixture.writeFile("src/a.mjs", `export const quote = (text) => "'" + text + "'";`);
  expect(await runCheck()).toBe(0);
});

test("a JSON plan that omits a function named in the goal is rejected", async () => {
  const fixture = createFixture({ "stats.py": "def mean(values):\n    pass\n" });
  const createJsonStep = (name) => ({
    file: "stats.py",
    name,
    task: "Does it.",
    args: { values: [true] },
    returns: [null],
  });
  const plans = [
    ["median", "other"],
    ["median", "spread"],
  ];
  const route = createLlamaCppRoute({
    template: { chat_template_caps: { supports_tools: false, supports_tool_calls: false } },
  });
  await fixture.startServer(() => ({ text: JSON.stringify({ todos: plans.shift().map(createJsonStep) }) }), { route });

  const { stdout } = await fixture.runCli([
    "plan",
    "Beside mean(values), add median(values) and spread(values) using len(values)",
  ]);

  expect(
    loadTodos(fixture)
      .slice(1)
      .map(({ title }) => title),
  ).toEqual(["Write median in stats.py", "Write spread in stats.py"]);
  expect(stdout).toContain("actual = list(spread([True])); assert actual == [None]");
});

test("the file listing uses the greatest directory depth that fits in maxChars", () => {
  const files = ["README.md", "src/a/one.js", "src/a/two.js", "src/main.js"];
  expect([100, 30, 20, 12].map((maxChars) => formatFileListing(files, maxChars))).toEqual([
    files.join("\n"),
    "README.md\nsrc/a/\nsrc/main.js",
    "README.md\nsrc/",
    "README.md\n…",
  ]);
});
