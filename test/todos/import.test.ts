import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { importFile } from "../../orchestrator/todos/import/import.ts";
import { buildTreeRows } from "../../orchestrator/todos/listing.ts";
import { createStore } from "./support.ts";

async function importText(text, store = createStore()) {
  const file = join(store.dir, "input.txt");
  writeFileSync(file, text);
  const result = await importFile(store, file);
  const { graph } = store.load();
  const outline = buildTreeRows(graph).map(({ todo, depth }) => {
    const dependencies = todo.dependsOn.map((id) => ` <${graph.get(id).title}`).join("");
    return `${" ".repeat(depth)}${todo.title}${todo.status === "open" ? "" : ` (${todo.status})`}${dependencies}`;
  });
  return { ...result, store, outline, findTodo: (title) => graph.all.find((todo) => todo.title === title) };
}

const CHECKLIST = `# Plan

Prose, and a list:
- [a link](https://example.com)
- [x](https://example.com)

## Auth
- [x] Login
  Use the form.

  \`\`\`md
  - [ ] Not a todo
  \`\`\`
  - [x] Form
  - [ ] Tests
<!--
- [ ] Nor this
-->
## Search
- [ ] Tests
- [ ] Tests
`;

test.each([
  ["canonical form", CHECKLIST],
  ["BOM and CRLF", `\ufeff${CHECKLIST.replaceAll("\n", "\r\n")}`],
  ["tabs and asterisks", CHECKLIST.replace(/^ {2}/gm, "\t").replaceAll("- [", "* [")],
  [
    "numbered items and irregular checkbox spacing",
    CHECKLIST.replaceAll("- [ ] T", "1. []T").replaceAll("- [x] ", "-[X]  "),
  ],
])("a checklist's nesting defines parents: %s", async (_name, text) => {
  const { outline, findTodo, notes } = await importText(text);
  expect(outline).toEqual(["Login", " Form (closed)", " Tests", "Tests", "Tests"]);
  expect(findTodo("Login").body).toMatch(/^Use the form\.\n\n```md\n. \[ \] Not a todo\n```\n\nListed under: Auth$/);
  expect(notes).toEqual(['The item "line 8" stays open, because it has an open descendant.']);
});

test("a repeated import adds only new items, and does not modify existing todos", async () => {
  const { store, findTodo } = await importText(CHECKLIST);
  await store.update(findTodo("Form").id, { title: "Renamed" });
  expect((await importText(CHECKLIST, store)).added).toEqual([]);
  const { added, outline } = await importText(CHECKLIST.replace("  - [x] Form", "  - [ ] New\n  - [ ] Form"), store);
  expect(added).toHaveLength(1);
  expect(outline.slice(0, 4)).toEqual(["Login", " Renamed (closed)", " Tests", " New"]);
});

test.each([
  ["in a details element", "<details>\n- [ ] A\n  - [ ] B\n</details>\n"],
  ["with one-space indentation", "- [ ] A\n - [ ] B\n"],
  ["indented by four spaces", "Plan:\n\n    - [ ] A\n        - [ ] B\n"],
  ["with terminal color codes", "\x1b[31m- [ ] A\x1b[0m\n  - [ ] B\n"],
  ["without bullets", "[ ] A\n  [ ] B\n---\n"],
  ["after link definitions", "[a]: /a\n[a]: /b\n\n```\n- [ ] Code\n```\n- [ ] A\n  - [ ] B\n"],
  ["separated by an unindented comment", "- [ ] A\n<!-- Comment -->\n  - [ ] B\n"],
  ["after a block quote", "> - [ ] Quoted\n• [ ] A\n  • [ ] B\n"],
])("checklist items %s are imported", async (_name, text) => {
  expect((await importText(text)).outline).toEqual(["A", " B"]);
});

test("an unindented continuation line is part of the body, and a later paragraph is not", async () => {
  const { findTodo } = await importText("- [ ] A\ncontinued\n\nParagraph\n");
  expect(findTodo("A").body).toBe("continued");
});

const formatIssue = (id, fields = {}, edges = {}) => {
  const dependencies = Object.entries(edges).map(([depends_on_id, type]) => ({ issue_id: id, depends_on_id, type }));
  return JSON.stringify({ id, title: id, status: "open", dependencies, ...fields });
};

const BEADS_ISSUES = [
  formatIssue("edges", { issue_type: "epic" }, { one: "blocks" }),
  formatIssue("one", {}, { EDGES: "parent-child", deleted: "blocks", missing: "blocks" }),
  formatIssue("two", { status: "in_progress" }, { edges: "parent-child", one: "blocks", dots: "related" }),
  formatIssue("deleted", { status: "tombstone", title: "" }),
  formatIssue("dots", { status: "closed" }),
  formatIssue("dots.1", {}, { dots: "blocks" }),
  formatIssue("epic", { issue_type: "epic" }, { task: "blocks", edges: "blocks" }),
  formatIssue("task", { status: "closed", updated_at: "2026-02-01T00:00:00Z" }),
  formatIssue("task", { updated_at: "2026-01-01T00:00:00Z" }),
].join("\n");

test("beads: parent-child links, dotted ids and an epic's blocks links define parents", async () => {
  const { outline, notes } = await importText(BEADS_ISSUES);
  expect(outline).toEqual([
    "edges",
    " one",
    " two (in_progress) <one",
    "dots",
    " dots.1",
    "epic <edges",
    " task (closed)",
  ]);
  expect(notes.join("\n")).toMatch(/one links to missing.*\n.*epic epic.*\n.*"dots" stays open/);
});

test("beads: a repeated import adds nothing", async () => {
  const { store } = await importText(BEADS_ISSUES);
  expect((await importText(BEADS_ISSUES, store)).added).toEqual([]);
});

test("beads: a link to a previously imported issue is resolved", async () => {
  const { store } = await importText(BEADS_ISSUES);
  expect((await importText(formatIssue("later", {}, { two: "blocks" }), store)).outline.at(-1)).toBe("later <two");
});

test("beads: text fields, labels and timestamps are imported", async () => {
  const fields = {
    description: "What",
    acceptance_criteria: "How to tell",
    comments: [{ author: "dev", text: "Why" }],
    labels: ["ui"],
    issue_type: "bug",
    priority: 0,
    created_at: "2026-01-02T03:04:05.123456789-08:00",
  };
  expect((await importText(formatIssue("a", fields))).findTodo("a")).toMatchObject({
    body: "What\n\n## Acceptance criteria\n\nHow to tell\n\n## Comments\n\ndev: Why",
    tags: ["ui", "bug", "priority:0"],
    createdAt: "2026-01-02T11:04:05.123Z",
  });
});

test.each([
  ["Just prose", "no checklist items"],
  [`${formatIssue("a")}\n{"id": "b",`, "line 2 is not JSON"],
  [`${formatIssue("a")}\n<<<<<<< HEAD`, "line 2 starts a merge conflict"],
  [`${formatIssue("a")}\n{"id": "b"}`, "line 2 is not a beads issue (title:"],
  [
    `${formatIssue("a", {}, { b: "blocks" })}\n${formatIssue("b", {}, { a: "blocks" })}`,
    '"a" depends on "b", which depends on "a"',
  ],
  [
    Array.from({ length: 34 }, (_, index) => `${" ".repeat(index)}- [ ] x`).join("\n"),
    '"line 34" is nested more than 32 deep',
  ],
  [Buffer.from("- [ ] café", "latin1"), "not UTF-8"],
])("an invalid file imports nothing: %#", async (text, cause) => {
  const store = createStore();
  await expect(importText(text, store)).rejects.toThrow(cause);
  expect(store.load().graph.all).toEqual([]);
});
