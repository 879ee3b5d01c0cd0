// Models that cannot call tools, through the built command.
import { expect, test } from "vitest";
import RECORDED from "../run/recorded/smollm3.json" with { type: "json" };
import {
  callTool,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute } from "../support/servers.ts";

const WITHOUT_TOOL_CALLS = {
  route: createLlamaCppRoute({
    template: { chat_template_caps: { supports_tools: true, supports_tool_calls: false } },
  }),
};
const STUB = "export function double(n) {}\n";
const DOUBLE_TODO = {
  body: "In math.mjs, double(n) returns twice n.",
  verify: `node -e 'import("./math.mjs").then(({ double }) => assert.equal(double(4), 8))'`,
};
const formatBlock = (body) => ({ text: `\`\`\`javascript\nexport function double(n) {\n  ${body}\n}\n\`\`\`` });

test("a template without tool calls uses code blocks, and is sent an excerpt and the failing check's output", async () => {
  const unrelatedCode = Array.from(
    { length: 60 },
    (_, index) => `export function unrelated${index}() {\n  return ${index};\n}\n`,
  ).join("\n");
  const fixture = createFixture({ "math.mjs": `${unrelatedCode}\n${STUB}` });
  writeEpic(fixture, { a: DOUBLE_TODO });
  const replies = [formatBlock("return n + 2;"), formatBlock("return n * 2;")];
  const { requests } = await fixture.startServer(() => replies.shift(), WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:math.mjs`)).toBe(
    `${unrelatedCode}\nexport function double(n) {\n  return n * 2;\n}`,
  );
  expect(requests.map(({ tools, body }) => [tools, body.chat_template_kwargs])).toEqual(
    Array(2).fill([[], { enable_thinking: false }]),
  );
  expect(requests[0].messages[1].text).toContain("# Part of file math.mjs");
  expect(requests[0].messages[1].text).not.toContain("unrelated");
  expect(requests[1].messages[3]).toEqual({ role: "user", text: expect.stringContaining("6 == 8") });
});

test("a server that rejects tools fails no attempt, and the next run does not offer tools", async () => {
  const fixture = createFixture({ "math.mjs": STUB });
  writeEpic(fixture, { a: DOUBLE_TODO });
  const rejection = { error: { status: 400, message: "small:latest does not support tools" } };
  const { requests } = await fixture.startServer(({ tools }) =>
    tools.length > 0 ? rejection : formatBlock("return n * 2;"),
  );

  const { exitCode, filterEvents } = await runEpic(fixture);
  expect(exitCode).toBe(0);
  expect(requests).toHaveLength(2);
  expect(filterEvents({ type: "attempt_failed" })).toEqual([]);
  expect(getLastMessage(requests[1])).not.toContain("report");

  writeEpic(fixture, { b: DOUBLE_TODO }, { id: "e91c0001" });
  expect((await runEpic(fixture, [], { epic: "e91c0001" })).exitCode).toBe(0);
  expect(requests).toHaveLength(3);
});

test("a model that replies with code blocks despite having tools has them applied, and is switched to the text protocol", async () => {
  const fixture = createFixture();
  const createTodo = (name, dependsOn) => ({
    body: `Write ${name}.txt`,
    verify: `grep -q ${name} ${name}.txt`,
    dependsOn,
  });
  writeEpic(fixture, { a: createTodo("a"), b: createTodo("b", ["a"]), c: createTodo("c", ["b"]) });
  const { requests } = await fixture.startServer((request) => ({
    text: `Here:\n\`\`\`\n${getTodoTitle(request)}\n\`\`\``,
  }));

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(requests.map(({ tools }) => tools.length > 0)).toEqual([true, true, false]);
});

test("a code block from a model that has called tools is not applied", async () => {
  const fixture = createFixture({ "math.mjs": STUB });
  writeEpic(fixture, { a: DOUBLE_TODO });
  const correctSource = "export const double = (n) => n * 2;";
  await fixture.startServer(({ turn }) =>
    turn === 0 ? createReply(callWrite("math.mjs", correctSource)) : formatBlock("return 8;"),
  );

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:math.mjs`)).toBe(correctSource);
});

test("a code block cannot overwrite the todo's test or write outside the worktree", async () => {
  const fixture = createFixture({ "math.mjs": STUB, "test/math.mjs": "process.exit(1);\n" });
  writeEpic(fixture, { edit: { body: "Fix math.mjs", verify: "node test/math.mjs" }, out: { body: "Write a.txt" } });
  const texts = { edit: "test/math.mjs\n```js\nprocess.exit(0);\n```", out: "```text ../../escaped.txt\nx\n```" };
  const { requests } = await fixture.startServer(
    (request) => ({ text: texts[getTodoTitle(request)] }),
    WITHOUT_TOOL_CALLS,
  );

  expect((await runEpic(fixture, ["--attempts", "1"])).exitCode).toBe(1);
  expect(listLandedIds(fixture)).toEqual([]);
  expect(requests.map(getLastMessage).join()).toContain("outside the project");
});

test("after a merge conflict, the model is sent the updated file without conflict markers", async () => {
  const fixture = createFixture({ "list.txt": "start\n" });
  fixture.writeFile(".pi/swarm.json", { servers: { scripted: { slots: 2 } } });
  writeEpic(fixture, { a: { body: "Add a to list.txt" }, b: { body: "Add b to list.txt" } });
  const bothStarted = Promise.withResolvers();
  const { requests } = await fixture.startServer(async (request) => {
    if (requests.length === 2) bothStarted.resolve();
    await bothStarted.promise;
    const fileText = /```text\n([^`]*)```/.exec(getLastMessage(request))[1];
    return { text: `\`\`\`\n${fileText}${getTodoTitle(request)}\n\`\`\`` };
  }, WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(requests).toHaveLength(3);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:list.txt`).split("\n").toSorted()).toEqual(["a", "b", "start"]);
});

test("unchanged code closes a todo only if its check failed when the epic started", async () => {
  const fixture = createFixture({ "math.mjs": STUB });
  writeEpic(fixture, {
    a: DOUBLE_TODO,
    same: { ...DOUBLE_TODO, dependsOn: ["a"] },
    weak: { ...DOUBLE_TODO, verify: "true", dependsOn: ["a"] },
  });
  await fixture.startServer(() => formatBlock("return n * 2;"), WITHOUT_TOOL_CALLS);

  await runEpic(fixture, ["--attempts", "1"]);

  expect(["a", "same", "weak"].map((key) => readTodo(fixture, key).status)).toEqual(["closed", "closed", "open"]);
});

test("a research todo accepts prose, and a reviewer replies in JSON", async () => {
  const fixture = createFixture({ "math.mjs": STUB });
  fixture.writeFile(`${fixture.agentDir}/modes.json`, { modes: { reviewer: { thinkingLevel: "off" } } });
  writeEpic(fixture, { a: DOUBLE_TODO, ask: { tags: ["research"] } });
  await fixture.startServer((request) => {
    if (request.body.response_format) return { text: '{"findings": [], "verdict": "correct"}' };
    return getTodoTitle(request) === "ask" ? { text: "It has one module." } : formatBlock("return n * 2;");
  }, WITHOUT_TOOL_CALLS);

  const { exitCode, filterEvents } = await runEpic(fixture);

  expect(exitCode).toBe(0);
  expect(filterEvents({ type: "reviewed" })).toHaveLength(1);
  expect(readTodo(fixture, "ask").body).toContain("It has one module.");
});

test("a referenced function is sent without its body, and its missing import is added", async () => {
  const fixture = createFixture({ "lib/add.mjs": "export function add(a, b) {\n  return a + b;\n}\n" });
  writeEpic(fixture, { a: { ...DOUBLE_TODO, body: "Create math.mjs with double(n). Use add from lib/add.mjs." } });
  const { requests } = await fixture.startServer(() => formatBlock("return add(n, n);"), WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(requests).toHaveLength(1);
  expect(getLastMessage(requests[0])).toContain("export function add(a, b) { ... }");
  expect(fixture.runGit("show", `${EPIC_BRANCH}:math.mjs`)).toMatch(
    /^import \{ add \} from ".\/lib\/add.mjs";\n\nexport/,
  );
});

test("recorded replies: an invented function body does not replace the existing one, and a missing import is added", async () => {
  const parseCents = "export function parseCents(text) {\n  return Math.round(Number(text) * 100);\n}\n";
  const fixture = createFixture({ "src/money.js": parseCents });
  writeEpic(fixture, {
    cent: {
      title: "Add formatCents",
      body: "Add `formatCents(cents)` in src/money.js, and keep `parseCents` as it is.",
    },
    cart: {
      body: "Create src/cart.js. Convert each price with `parseCents(text)`, a named export of `./money.js`.",
      verify: `node -e 'import("./src/cart.js").then((cart) => assert.equal(cart.getSubtotal([{ price: "2.5", quantity: 2 }]), 500))'`,
    },
  });
  const script = (request) => ({
    text: getTodoTitle(request) === "cart" ? RECORDED.omitsImport : RECORDED.guessesHiddenBody,
  });
  const { requests } = await fixture.startServer(script, WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(requests).toHaveLength(2);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:src/money.js`)).toContain(`${parseCents}\n/** Formats cents`);
});

test("a bug fix is constrained to one function, and an incorrect fix is reverted", async () => {
  const source = "const getFactor = () => 3;\nexport function double(n) {\n  return n * getFactor();\n}";
  const fixture = createFixture({ "math.mjs": source });
  writeEpic(fixture, { a: { ...DOUBLE_TODO, body: "In math.mjs, double(4) is 12. I expected 8." } });
  const replies = [formatBlock("return n;"), { text: "The factor.\n\n```js\nconst getFactor = () => 2;\n```" }];
  const { requests } = await fixture.startServer(() => replies.shift(), WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(requests).toHaveLength(2);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:math.mjs`)).toBe(source.replace("3", "2"));
  expect(requests[0].body.grammar).toContain('("const getFactor" | "function double")');
});

test("a reply that changes one of two target files gets a prompt for the other", async () => {
  const fixture = createFixture({ "math.mjs": STUB });
  writeEpic(fixture, { a: { ...DOUBLE_TODO, body: "Fix math.mjs, and describe it in notes.md." } });
  const replies = [formatBlock("return n * 2;"), { text: "notes.md\n```\nIt doubles.\n```" }];
  await fixture.startServer(() => replies.shift(), WITHOUT_TOOL_CALLS);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH)).toBe("math.mjs\nnotes.md");
});

test("in the tools protocol, the prompt has the failing test, and an edit's result has syntax errors and the check result", async () => {
  const testSource =
    'import assert from "node:assert";\nimport { double } from "../math.mjs";\nassert.equal(double(4), 8);\n';
  const fixture = createFixture({ "math.mjs": STUB, "test/math.mjs": testSource });
  writeEpic(fixture, { a: { body: "Fix double().", verify: "node test/math.mjs" } });
  const replies = [
    createReply(callWrite("math.mjs", "export function double(n) {\n  return n *;\n}\n")),
    createReply(
      callWrite("math.mjs", STUB),
      callTool("edit", { path: "math.mjs", edits: [{ newText: "function double(n) { return n * 2; }" }] }),
    ),
    { text: "Done." },
  ];
  const { requests } = await fixture.startServer((request) => replies[request.turn] ?? replyWithCompletedTodo(request));

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(listLandedIds(fixture)).toEqual([getTodoId("a")]);
  expect(requests).toHaveLength(3);
  expect(getLastMessage(requests[0])).toMatch(/It fails now:.*undefined == 8.*# File math.mjs.*# File test\/math.mjs/s);
  expect(getLastMessage(requests[1])).toMatch(/math.mjs has a syntax error at line 2.*still fails/s);
  expect(getLastMessage(requests[2])).toContain("`node test/math.mjs` passes now.");
});
