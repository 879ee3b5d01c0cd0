import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import { addSettings, buildExtensionArgs, createToolCallReply, serveReplies, startTui } from "./pi.ts";

test("edit accepts every argument format, applies calls in order, and renders diffs and match errors", async () => {
  const fixture = createFixture({ "a.txt": "one\ntwo\n", "b.txt": "three\n" });
  const { requests, replies } = await serveReplies(fixture);
  const createEditCall = (args) => createToolCallReply("edit", args).calls[0];
  const calls = [
    createEditCall({ path: "a.txt", edits: [{ oldText: "one", newText: "1" }] }),
    createEditCall({
      path: "a.txt",
      oldText: "two",
      newText: "2",
      multi: [{ path: "b.txt", oldText: "three", newText: "3" }],
    }),
    createEditCall({
      patch: "*** Begin Patch\n*** Update File: b.txt\n*** Move to: c/d.txt\n-3\n+three blind mice\n*** End Patch",
    }),
    { name: "bash", args: { command: "cat a.txt c/d.txt" } },
    createEditCall({ file_path: "c/d.txt", old_string: "three kind mice", new_string: "" }),
  ];
  replies.push({ calls }, { text: "Finished" });
  const terminal = await startTui(fixture, buildExtensionArgs("multi-edit"), { rows: 90 });
  terminal.submitText("Edit");
  await terminal.waitForText("Finished");
  expect(requests[1].messages.slice(-5).map(({ text }) => text.trim())).toEqual([
    "1. Edited a.txt",
    "1. Edited a.txt\n2. Edited b.txt",
    "1. Deleted b.txt\n2. Created c/d.txt",
    "1\n2\nthree blind mice",
    "No file was changed. oldText was not found in c/d.txt. The closest text starts at line 1. Copy from it exactly:\nthree blind mice",
  ]);
  expect(terminal.captureScreen()).toMatch(/edit b\.txt, c\/d\.txt.*\+1 three blind mice.*No file was changed/s);
});

test("the extension does not activate edit if defaultTools excludes it", async () => {
  const fixture = createFixture();
  const { requests } = await serveReplies(fixture);
  addSettings(fixture, { defaultTools: ["read"] });
  await fixture.runPi([...buildExtensionArgs("multi-edit"), "-p", "hello"]);
  expect(requests[0].tools).toEqual(["read"]);
});
