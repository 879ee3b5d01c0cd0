// Todos and stores for tests that need no repository.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { TodoStore } from "../../orchestrator/todos/store.ts";

export const SEEDED = { seed: 20_260_302, numRuns: 300 };

export function todo(id, fields = {}) {
  return { id, title: `Todo ${id}`, status: "open", createdAt: "", tags: [], dependsOn: [], body: "", ...fields };
}

/** Creates a store in a temporary directory. `files` maps file names to content; an object is written as JSON. */
export function createStore(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), "pisw-todos-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(join(directory, name), isRaw ? content : `${JSON.stringify(content, null, 2)}\n`);
  }
  return new TodoStore(directory);
}
