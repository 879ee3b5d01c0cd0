import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatTodo, normalizeBody, parseTodo, rewriteTodo } from "../../orchestrator/todos/file.ts";
import { isClosed } from "../../orchestrator/todos/todo.ts";
import { createStore, SEEDED, todo } from "./support.ts";

const SPECIAL_TOKENS = [
  "{",
  "}",
  "\n}",
  "\n---\n",
  '"',
  "\\",
  "null",
  "#",
  ": ",
  "é",
  "😀",
  " ",
  "\n",
  "//",
  "12e4",
  "a",
  "[",
  ",",
];
const textArbitrary = fc.oneof(
  fc.string({ unit: fc.constantFrom(...SPECIAL_TOKENS) }),
  fc.string({ unit: "grapheme" }),
);
const trimmedTextArbitrary = textArbitrary.map((value) => value.trim()).filter((value) => value !== "");
const idArbitrary = fc.oneof(fc.stringMatching(/^[0-9a-f]{8}$/), fc.constantFrom("00123456", "12e45678"));
const makeOptional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const todoArbitrary = fc.record(
  {
    id: fc.constant("3fa91c07"),
    title: trimmedTextArbitrary,
    status: trimmedTextArbitrary,
    createdAt: trimmedTextArbitrary,
    tags: fc.uniqueArray(trimmedTextArbitrary, { maxLength: 3 }),
    parent: makeOptional(idArbitrary),
    dependsOn: fc.uniqueArray(idArbitrary, { maxLength: 3 }),
    verify: makeOptional(trimmedTextArbitrary),
    claimedBy: makeOptional(trimmedTextArbitrary),
    body: textArbitrary.map(normalizeBody),
  },
  { noNullPrototype: true },
);

test("parseTodo inverts formatTodo", async () => {
  await fc.assert(
    fc.property(
      todoArbitrary,
      (original) => void expect(parseTodo(original.id, formatTodo(original))).toEqual(original),
    ),
    SEEDED,
  );
});

test.each([
  ['{\n  // why\n  "big": 12345678901234567890,\n  "title": "Old",\n}\n', ["// why", "12345678901234567890"]],
  ['{"extra": {"a": [1, "}"]}, "title": "Old"}\r\n\r\nBody\r\n', ['"extra"', '"}"']],
  ["---\n# why\npriority: 007\ntitle: Old\n---\nBody\n", ["# why\npriority: 007\n"]],
  ["---\n---\n", ["---\n"]],
])("rewrites preserve unknown keys, comments and line endings: %j", async (initialText, preservedParts) => {
  await fc.assert(
    fc.property(todoArbitrary, todoArbitrary, (first, second) => {
      const rewritten = rewriteTodo(rewriteTodo(initialText, first), second);
      expect(parseTodo(second.id, rewritten)).toEqual(second);
      for (const part of preservedParts) expect(rewritten).toContain(part);
      expect(/(?<!\r)\n/.test(rewritten)).toBe(!initialText.includes("\r\n"));
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

const FIELDS = { title: "Cache", tags: ["a", "b"], parent: "00123456", depends_on: ["12e45678", "abcdef01"] };
const CANONICAL_FILE = `${JSON.stringify(FIELDS, null, 2)}\n\n    code\nText\n`;

test.each([
  ["a BOM and CRLF", `\ufeff${CANONICAL_FILE.replaceAll("\n", "\r\n")}`],
  ["leading blank lines", `\n\n${CANONICAL_FILE}\n\n`],
  [
    "prefixed, upper-case and repeated ids",
    CANONICAL_FILE.replace('"abcdef01"', '"#TODO-ABCDEF01", "todo-abcdef01", "", null'),
  ],
  [
    "lists as text",
    CANONICAL_FILE.replace(/\[\s+"12e.*?\]/s, '"12e45678, TODO-abcdef01"').replace(/\[.*?\]/s, '"a, b"'),
  ],
  ["key variants", CANONICAL_FILE.replace("depends_on", "dependsOn").replace("title", "Title")],
  [
    "YAML",
    "---\ntitle: Cache\ntags: [a, b]\nparent: 00123456\nverify:\ndepends_on:\n- 12e45678\n- abcdef01\n---\n    code\nText",
  ],
])("a file with %s parses like the canonical file", (_name, content) => {
  const expected = { title: "Cache", tags: ["a", "b"], parent: "00123456", dependsOn: ["12e45678", "abcdef01"] };
  expect(createStore({ "3FA91C07.md": content }).resolve("3f")).toEqual(
    todo("3fa91c07", { ...expected, body: "    code\nText" }),
  );
});

test("isClosed accepts synonyms of closed", () => {
  const statuses = ["closed", "Done.", "COMPLETED", "complete", "open", "in_progress", "incomplete"];
  expect(statuses.filter((status) => isClosed({ status }))).toEqual(statuses.slice(0, 4));
});

test.each([
  ["", "it is empty"],
  ["# Title\n", "it does not start with front matter"],
  ['{\n  "title": "a"\n  "status": "open"\n}\n', "its JSON is invalid on line 3: comma expected"],
  ["{\n  “title”: “a”\n}\n", "straight double quotes"],
  ['{\n  "title": "a",\n', "its JSON is invalid"],
  [`{"a": ${"[".repeat(50_000)}`, "nested more than 100 deep"],
  ["---\ntitle: a\n", "no closing ---"],
  [`---\n${"a: 1\n".repeat(20_000)}---\n`, "limit of 64 KiB"],
  ["---\ntitle: Fix: this\n---\n", /its YAML is invalid: .* line 2/],
  ["---\nparent: #3fa91c07\n---\n", "put quotes around"],
  ['{"parent": ["a", "b"]}', '"parent" holds a list'],
  ['{"depends_on": ["the login todo"]}', "which is not a todo id"],
  [Buffer.from('\ufeff{"title": "a"}', "utf16le"), "not saved as UTF-8"],
  [`{"title": "a"}\n${"x".repeat(1 << 20)}`, "larger than the limit of 1 MiB"],
])("an invalid file is reported with its cause and never rewritten: %#", async (content, cause) => {
  const store = createStore({ "3fa91c07.md": content });
  expect(store.load().invalidFiles).toMatchObject([{ id: "3fa91c07", cause: expect.stringMatching(cause) }]);
  expect(() => store.resolve("3f")).toThrow("3fa91c07.md cannot be read");
  await expect(store.close("3fa91c07")).rejects.toThrow(cause);
  expect(readFileSync(join(store.dir, "3fa91c07.md")).equals(Buffer.from(content))).toBe(true);
});

test("rewriteTodo rejects a change to a duplicate key", () => {
  const fileText = '{"status": "open", "status": "open"}';
  expect(() => rewriteTodo(fileText, { ...parseTodo("a", fileText), status: "closed" })).toThrow('has "status" twice');
});

test("a file name in the Pearls format is accepted", () => {
  const { graph } = createStore({ "T3fa91c07-cache.md": { title: "a" } }).load();
  expect(graph.all).toMatchObject([{ id: "3fa91c07" }]);
});

test("a README is ignored", () => {
  const { graph, invalidFiles } = createStore({ "README.md": "# Notes" }).load();
  expect(graph.all).toEqual([]);
  expect(invalidFiles).toEqual([]);
});

test.each([
  ["no id", ["login.md"], ["login.md"]],
  ["a duplicate id", ["0000000a.md", "TODO-0000000a.md"], ["0000000a", "0000000a"]],
])("a file name with %s is reported", (_name, fileNames, expectedIds) => {
  const files = Object.fromEntries(fileNames.map((fileName) => [fileName, { title: "a" }]));
  const { graph, invalidFiles } = createStore(files).load();
  expect(graph.all).toEqual([]);
  expect(invalidFiles.map((file) => file.id)).toEqual(expectedIds);
});
