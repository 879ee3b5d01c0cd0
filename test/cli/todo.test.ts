import { join } from "node:path";
import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";

const FILES_WITH_INVALID_TODO = {
  ".pi/todos/a1.md": { title: "Good", assigned_to_session: "exited-session" },
  ".pi/todos/b1.md": "{",
};

test("an epic is added, read, edited, closed and reopened from a subdirectory", async () => {
  const fixture = createFixture({ "src/a.js": "" });
  const runTodoCommand = (args, options) =>
    fixture.runCli(["todo", ...args], { cwd: join(fixture.repo, "src"), ...options });
  const addTodo = async (args, options) =>
    /^TODO-[0-9a-f]{8}(?= )/.exec((await runTodoCommand(["add", ...args], options)).stdout)[0];
  const epicId = await addTodo(["Ship", "search"]);
  const indexTodoId = await addTodo(
    ["Index \x1b[2Jit", "--parent", epicId.slice(5, 11), "--verify", "npm test", "--body", "-"],
    {
      input: "Details\n",
    },
  );
  const pageTodoId = await addTodo([
    "Page",
    "--parent",
    epicId,
    "--depends-on",
    indexTodoId,
    "--tag",
    "ui,web",
    "--tag",
    "ui",
  ]);

  expect((await runTodoCommand(["tree"])).stdout.split("\n")).toEqual([
    `${epicId}  open     Ship search  (0/2 closed)`,
    `${indexTodoId}  ready    ├─ Index it`,
    `${pageTodoId}  blocked  └─ Page  [ui, web]  (after ${indexTodoId})`,
  ]);
  expect(JSON.parse((await runTodoCommand(["list", "--filter", "blocked", "--json"])).stdout)).toMatchObject([
    { id: pageTodoId, parent: epicId, ready: false, blocked_by: [indexTodoId], is_epic: false },
  ]);
  expect((await runTodoCommand(["show", indexTodoId])).stdout).toMatch(
    /Verify: +npm test\nParent: .*Ship search.*\n\nDetails$/,
  );
  expect((await runTodoCommand(["edit", pageTodoId, "--depends-on", "", "--title", "Results"])).stdout).toBe(
    `${pageTodoId}  ready    Results  [ui, web]`,
  );

  expect(await runTodoCommand(["close", epicId])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("open children"),
  });
  // Todos that were closed before the error are still printed.
  expect(await runTodoCommand(["close", epicId, indexTodoId])).toMatchObject({
    exitCode: 2,
    stdout: expect.stringContaining(indexTodoId),
  });
  expect((await runTodoCommand(["close", epicId, indexTodoId, pageTodoId])).exitCode).toBe(0);
  expect(await runTodoCommand(["list"])).toMatchObject({ stdout: "", stderr: expect.stringContaining("--all") });
  expect((await runTodoCommand(["reopen", pageTodoId])).stderr).toContain(`Reopened ${epicId}`);
  expect(fixture.runGit("status", "--porcelain", "-uall").split("\n").sort()).toEqual(
    [epicId, indexTodoId, pageTodoId].map((id) => `?? .pi/todos/${id.slice(5)}.md`).sort(),
  );
});

test("invalid input exits 2 with a one-line error", async () => {
  const fixture = createFixture(FILES_WITH_INVALID_TODO);
  for (const [args, expectedMessage] of [
    [["todo", "show", "b1"], "b1.md cannot be read: its JSON is invalid on line 1"],
    [["todo", "edit", "a1"], "No field to change"],
    [["todo", "add", "X", "--depends-on", "c1"], "There is no TODO-c1"],
    [["import", "plan.md"], "the file does not exist"],
  ]) {
    const { exitCode, all } = await fixture.runCli(args);
    expect([exitCode, all.split("\n")]).toEqual([2, [expect.stringContaining(expectedMessage)]]);
  }
});

test("an invalid todo file does not prevent listing, releasing or deleting other todos", async () => {
  const fixture = createFixture(FILES_WITH_INVALID_TODO);
  expect(await fixture.runCli(["todo", "list"])).toMatchObject({
    stdout: "TODO-a1  claimed  Good",
    stderr: expect.stringContaining("b1.md"),
  });
  expect((await fixture.runCli(["todo", "release", "a1"])).stdout).toBe("TODO-a1  ready    Good");
  expect((await fixture.runCli(["todo", "delete", "a1"])).stdout).toBe("Deleted TODO-a1.");
});

test("import adds todos under a YAML parent, and a repeated import from another directory skips them", async () => {
  const fixture = createFixture({
    ".pi/todos/e1.md": "---\ntitle: Epic\n---\n",
    "docs/plan.md": "- [ ] One\n  - [ ] Two\n",
  });
  const { stdout } = await fixture.runCli(["import", "docs/plan.md", "--parent", "e1"]);
  expect(stdout).toMatch(/^TODO-e1 .*Epic.*\n.*└─ One.*\n.* {3}└─ Two\nImported 2 todos\.$/);
  const secondImport = await fixture.runCli(["import", "plan.md"], { cwd: join(fixture.repo, "docs") });
  expect(secondImport.stdout).toBe("Imported 0 todos. Skipped 2 todos imported before.");
});
