import { chmodSync, lstatSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getEditedPaths } from "../../orchestrator/edit/tool.ts";
import { createEditFixture, createPatchInput } from "./fixture.ts";

const createReplaceInput = (...pairs) => ({
  path: "f",
  edits: pairs.map(([oldText, newText]) => ({ oldText, newText })),
});
const createUpdateInput = (...lines) => createPatchInput("*** Update File: f", ...lines);
const DUPLICATE_BODIES = "def a():\n    return 1\ndef b():\n    return 1\n";

test.each([
  ["edits in any order", "a b c\n", createReplaceInput(["c", "3"], ["a", "1"]), "1 b 3\n"],
  ["edits that swap two strings", "a b\n", createReplaceInput(["a", "b"], ["b", "a"]), "b a\n"],
  ["one edit for each occurrence", "x x\n", createReplaceInput(["x", "1"], ["x", "2"]), "1 2\n"],
  ["the same edit twice", "x\n", createReplaceInput(["x", "1"], ["x", "1"]), "1\n"],
  ["dollar signs", "x\n", createReplaceInput(["x", "$& $1"]), "$& $1\n"],
  ["edits as JSON text", "x\n", { path: "f", edits: '[{"oldText":"x","newText":""}]' }, "\n"],
  [
    "unused fields left empty",
    "x\n",
    { ...createReplaceInput(["x", "y"]), patch: "", oldText: "", newText: null },
    "y\n",
  ],
  ["a BOM and CRLF", "\uFEFFa\r\nb\r\n", createReplaceInput(["a\nb", "a\nnew\nb"]), "\uFEFFa\r\nnew\r\nb\r\n"],
  ["mixed line endings", "a\r\nb\nc\r\n", createUpdateInput(" a", "-b", "+B", " c"), "a\r\nB\nc\r\n"],
  ["no final newline", "a\nb", createUpdateInput("-b", "+c", "+d"), "a\nc\nd"],
  ["typographic quotes", "say “hi” – 1\n", createReplaceInput(['say "hi" - 1', 'say "hi" - 2']), "say “hi” – 2\n"],
  ["an emoji replacement with the same high surrogate", "😀\n", createReplaceInput(["😀", "😁"]), "😁\n"],
  ["trailing spaces", "a  \nb\n", createReplaceInput(["a\nb", "a\nc"]), "a  \nc\n"],
  [
    "an edit without the file's indentation",
    "  if a:\n    b\n",
    createReplaceInput(["if a:\n  b", "if a:\n  b\n  c"]),
    "  if a:\n    b\n    c\n",
  ],
  ["spaces for tabs", "\ta\n\t\tb\n", createUpdateInput("     a", "-        b", "+            c"), "\ta\n\t\t\tc\n"],
  ["a space after each line prefix", "a\n  b\n", createUpdateInput("-   b", "+   c"), "a\n  c\n"],
  ["a context line without its prefix", "    a\n", createUpdateInput("    a", "+    b"), "    a\n    b\n"],
  [
    "an anchor",
    DUPLICATE_BODIES,
    createUpdateInput("@@ def b", "-    return 1", "+    return 2"),
    DUPLICATE_BODIES.replace(/1\n$/, "2\n"),
  ],
  [
    "nested anchors",
    "A\n f\n x\nB\n f\n x\n",
    createUpdateInput("@@ B", "@@ f", "- x", "+ y"),
    "A\n f\n x\nB\n f\n y\n",
  ],
  ["an insertion at an anchor", "a\nb\n", createUpdateInput("@@ a", "+new"), "a\nnew\nb\n"],
  ["the end of the file", "x\nx\n", createUpdateInput("-x", "+y", "*** End of File"), "x\ny\n"],
  ["hunks out of order", "a\nb\n", createUpdateInput("@@", "-b", "+2", "@@ -9,1 +9,1 @@", "-a", "+1"), "1\n2\n"],
  [
    "a fenced patch with CRLF",
    "a\n",
    { patch: `\`\`\`diff\n${createUpdateInput("-a", "+b").patch}\n\`\`\``.replaceAll("\n", "\r\n") },
    "b\n",
  ],
  ["hunks with a path", "a\n", { path: "f", patch: "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n" }, "b\n"],
  ["a delete and an add", "a\n", createPatchInput("*** Delete File: f", "*** Add File: f", "+b"), "b\n"],
])("applies %s", async (_name, before, input, after) => {
  using fixture = createEditFixture({ f: before });
  await fixture.runEdit(input);
  expect(fixture.readFiles()).toEqual({ f: after });
});

test.each([
  ["ambiguous text", createReplaceInput(["return 1", "x"]), "matches 2 places in f, at lines 2, 4"],
  ["an ambiguous hunk", createUpdateInput("-    return 1", "+x"), "matches 2 places in f, at lines 2, 4"],
  ["an ambiguous anchor", createUpdateInput("@@ def", "-    return 1", "+x"), "matches 2 places"],
  ["an unknown anchor for an insertion", createUpdateInput("@@ def c():", "+x"), "Hunk 1 was not found"],
  ["empty oldText", createReplaceInput(["", "x"]), "oldText is empty"],
  ["overlapping edits", createReplaceInput(["def a", "x"], ["f a():", "y"]), "overlap at line 1"],
  ["conflicting edits", createReplaceInput(["def a", "x"], ["def a", "y"]), "different newText"],
  [
    "text with a similar match",
    createReplaceInput(["def b(x):\n    return 1", "y"]),
    "starts at line 3. Copy from it exactly:\ndef b():\n    return 1",
  ],
  ["an edit that was already made", createReplaceInput(["def b(x):", "def b():"]), "Line 3 already has the newText"],
  ["text with no similar match", createReplaceInput(["import os", "y"]), "Nothing there is like it"],
  [
    "indentation that follows no rule",
    createReplaceInput(["def b():\nreturn 1", "def c():\nreturn 2"]),
    "that indentation",
  ],
  ["an edit that changes nothing", createReplaceInput(["def a", "def a"]), "same as the old"],
  ["adding a file that exists", createPatchInput("*** Add File: f", "+x"), "f already exists"],
  ["moving onto a file", createUpdateInput("*** Move to: latin"), "latin already exists"],
  ["a missing file", createPatchInput("*** Delete File: missing"), "missing does not exist"],
  ["a directory", { ...createReplaceInput(["a", "b"]), path: "." }, "not a file"],
  ["text that is not UTF-8", { ...createReplaceInput(["caf", "b"]), path: "latin" }, "not UTF-8"],
  ["a line without a prefix", createUpdateInput("def a():", "+x"), 'no mark: "def a():"'],
  ["a truncated patch", { patch: "*** Begin Patch\n*** Update File: f\n-def a():" }, 'no "*** End Patch"'],
  ["a patch with no file", { patch: "-a\n+b" }, "names no file"],
  ["edits combined with a patch", { ...createReplaceInput(["a", "b"]), ...createUpdateInput("+x") }, "not both"],
])("rejects %s", async (_name, input, message) => {
  using fixture = createEditFixture({ f: DUPLICATE_BODIES, latin: Buffer.from("café", "latin1") });
  const before = fixture.readFiles();
  await expect(fixture.runEdit(input)).rejects.toThrow(message);
  expect(fixture.readFiles()).toEqual(before);
});

test("edits through a symbolic link modify its target, and preserve the link and the file mode", async () => {
  using fixture = createEditFixture({ f: "a\nb\n" });
  chmodSync(join(fixture.cwd, "f"), 0o751);
  symlinkSync("f", join(fixture.cwd, "link"));
  await fixture.runEdit({
    path: "f",
    oldText: "a",
    newText: "1",
    multi: [{ path: "link", oldText: "b", newText: "2" }],
  });
  expect(fixture.readFiles()).toEqual({ f: "1\n2\n" });
  expect(lstatSync(join(fixture.cwd, "link")).isSymbolicLink()).toBe(true);
  expect(statSync(join(fixture.cwd, "f")).mode & 0o777).toBe(0o751);
});

test("rejects deleting a symbolic link", async () => {
  using fixture = createEditFixture({ f: "a\n" });
  symlinkSync("f", join(fixture.cwd, "link"));
  await expect(fixture.runEdit(createPatchInput("*** Delete File: link"))).rejects.toThrow("symbolic link");
});

test("a move creates missing directories and preserves the file mode", async () => {
  using fixture = createEditFixture({ f: "1\n2\n" });
  chmodSync(join(fixture.cwd, "f"), 0o751);
  await fixture.runEdit(createUpdateInput("*** Move to: new/directory/g"));
  expect(fixture.readFiles()).toEqual({ "new/directory/g": "1\n2\n" });
  expect(statSync(join(fixture.cwd, "new/directory/g")).mode & 0o777).toBe(0o751);
});

test("a write that fails after planning rolls back the earlier writes", async () => {
  using fixture = createEditFixture({ f: "a\n" });
  const input = createUpdateInput("-a", "+b", "*** Add File: new/x", "+x", "*** Add File: new/x/y", "+y");
  await expect(fixture.runEdit(input)).rejects.toThrow("No file was changed. Could not write");
  expect(readdirSync(fixture.cwd)).toEqual(["f"]);
  expect(fixture.readFiles()).toEqual({ f: "a\n" });
});

test("concurrent calls lose no update, regardless of the order of their paths", async () => {
  using fixture = createEditFixture({ f: "a b\n", g: "a b\n" });
  const editFiles = (paths, oldText) =>
    fixture.runEdit({ edits: paths.map((path) => ({ path, oldText, newText: "x" })) });
  await Promise.all([editFiles(["f", "g"], "a"), editFiles(["g", "f"], "b")]);
  expect(fixture.readFiles()).toEqual({ f: "x x\n", g: "x x\n" });
});

test("getEditedPaths returns every path that a call modifies", () => {
  const patch = createUpdateInput("*** Move to: ../g", "*** Add File: /h", "+x", "*** Delete File: ~/i");
  expect(getEditedPaths(patch)).toEqual(["f", "../g", "/h", join(homedir(), "i")]);
  expect(
    getEditedPaths({ ...createReplaceInput(["a", "b"]), multi: [{ file_path: "g", old_str: "a", new_str: "b" }] }),
  ).toEqual(["f", "g"]);
});

test("getEditedPaths returns no paths for invalid input", () => {
  for (const invalidInput of [
    undefined,
    { patch: "nonsense" },
    { patch: 1 },
    { ...createReplaceInput(["a", "b"]), path: {} },
  ]) {
    expect(getEditedPaths(invalidInput)).toEqual([]);
  }
});
