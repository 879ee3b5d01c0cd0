// Malformed tool calls of small models, replayed through the built command.
import { expect, test } from "vitest";
import {
  callReport,
  callTool,
  callWrite,
  createReply,
  EPIC_BRANCH,
  getTodoTitle,
  runEpic,
  writeEpic,
} from "../../support/epic.ts";
import { createFixture } from "../../support/fixtures.ts";

test("malformed but unambiguous tool calls run without another request", async () => {
  const fixture = createFixture({ "old.txt": "one\n" });
  writeEpic(fixture, { args: {}, text: {} });
  const malformedCalls = createReply(
    callWrite("data.json", { a: [1] }),
    callTool("write<|channel|>commentary", { path: "token.txt", content: "x\n" }),
    callTool("edit", { path: "old.txt", edits: '[{"oldText": "one", "newText": "two\nthree"}]' }),
    callWrite('<|"|>quoted.txt<|"|>', '<|"|>y\n<|"|>'),
    callReport(),
  );
  const text = `<function=write><parameter=path>text.txt</parameter><parameter=content>z</parameter></function>
<tool_call>{"name": "report", "arguments": {"status": "done"}}</tool_call>`;
  const server = await fixture.startServer((request) => (getTodoTitle(request) === "args" ? malformedCalls : { text }));

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(server.requests).toHaveLength(2);
  const contents = ["data.json", "token.txt", "old.txt", "quoted.txt", "text.txt"].map((path) =>
    fixture.runGit("show", `${EPIC_BRANCH}:${path}`),
  );
  expect(contents).toEqual(['{\n  "a": [\n    1\n  ]\n}', "x", "two\nthree", "y", "z"]);
});

test("a nonexistent root directory, an alias of `path` and a missing `summary` need no further request", async () => {
  const fixture = createFixture({ "src/old.py": "one\n" });
  writeEpic(fixture, { a: {} });
  const server = await fixture.startServer(() =>
    createReply(
      callTool("write", { file_path: "/home/nobody-here/todo/double.py", content: "x\n" }),
      callTool("read", { filename: "double.py" }),
      callWrite("/no-such-root/src/new/deep.py", "x\n"),
      callTool("edit", { path: "/no-such-root/src/old.py", edits: [{ oldText: "one", newText: "two" }] }),
      callTool("edit", { patch: "*** Begin Patch\n*** Add File: patched.py\n+x\n*** End Patch" }),
      callTool("report", { status: "done" }),
    ),
  );

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(server.requests).toHaveLength(1);
  expect(fixture.runGit("diff", "--name-only", "main", EPIC_BRANCH).split("\n")).toEqual([
    "double.py",
    "patched.py",
    "src/new/deep.py",
    "src/old.py",
  ]);
});
