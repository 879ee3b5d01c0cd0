/** Imports a beads file or a Markdown checklist into a store. An import is atomic and idempotent. */
import { readFileSync, realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { hasErrorCode, ignoreMissing, UserError } from "../../system/errors.ts";
import { findCheckout } from "../../system/paths.ts";
import type { TodoStore } from "../store.ts";
import { isClosed, type Todo } from "../todo.ts";
import { parseBeads } from "./beads.ts";
import { parseChecklist } from "./checklist.ts";
import type { ImportDraft, ParsedImport } from "./parsed.ts";

const MAX_FILE_BYTES = 64 * 1024 * 1024;

export interface ImportResult {
  readonly added: readonly Todo[];
  /** The todos that an earlier import created. They are not modified. */
  readonly existing: readonly Todo[];
  readonly notes: readonly string[];
}

/** `parent` becomes the parent of the file's top-level items. */
export async function importFile(store: TodoStore, file: string, parent?: string): Promise<ImportResult> {
  const parentId = parent === undefined ? undefined : store.resolve(parent).id;
  const { graph } = store.load();
  try {
    const idsBySource = new Map(graph.all.map(({ source, id }) => [source, id]));
    const text = readImportFile(file);
    const isBeads = /\.(jsonl?|ndjson)$/i.test(file) || text.trimStart().startsWith("{");
    const { drafts, notes } = reopenParents(
      isBeads ? parseBeads(text, (source) => idsBySource.get(source)) : parseChecklist(text, resolveSourceName(file)),
    );
    if (drafts.length === 0) throw new UserError("the file contains no issues.");
    const todos = await store.createAll(drafts.map((draft) => ({ ...draft, parent: draft.parent ?? parentId })));
    return {
      added: todos.filter(({ id }) => !graph.get(id)),
      existing: todos.filter(({ id }) => graph.get(id)),
      notes,
    };
  } catch (error) {
    throw error instanceof UserError ? new UserError(`Nothing was imported from ${file}: ${error.message}`) : error;
  }
}

function readImportFile(file: string): string {
  const stats = ignoreMissing(() => statSync(file));
  if (stats === undefined) throw new UserError("the file does not exist. Check the path.");
  if (!stats.isFile())
    throw new UserError(`the path is not a regular file. Specify a file, such as ${join(file, "issues.jsonl")}.`);
  if (stats.size > MAX_FILE_BYTES)
    throw new UserError(`the file has ${stats.size} bytes, which exceeds the limit of 64 MiB. Split it.`);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (!hasErrorCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) throw error;
    throw new UserError("the file is not UTF-8 text. Save it as UTF-8.");
  }
}

/** Returns the path relative to the repository root, which is independent of the working directory and clone. */
function resolveSourceName(file: string): string {
  const path = realpathSync(file);
  return relative(findCheckout(process.cwd()) ?? process.cwd(), path);
}

/**
 * Reopens closed drafts that have open descendants. Other tools allow that state, but a run would skip those
 * descendants.
 */
function reopenParents({ drafts, notes }: ParsedImport): ParsedImport {
  const draftsByKey = new Map(drafts.map((draft) => [draft.key, draft]));
  const isOpen = ({ status = "" }: ImportDraft): boolean => !isClosed({ status: status.trim() });
  // Set iteration includes the elements added during the loop.
  const openDrafts = new Set(drafts.filter(isOpen));
  for (const draft of openDrafts) openDrafts.add(draftsByKey.get(draft.parent ?? "") ?? draft);
  const reopened = new Set([...openDrafts].filter((draft) => !isOpen(draft)));
  return {
    drafts: drafts.map((draft) => (reopened.has(draft) ? { ...draft, status: "open" } : draft)),
    notes: [
      ...notes,
      ...Array.from(reopened, ({ key }) => `The item "${key}" stays open, because it has an open descendant.`),
    ],
  };
}
