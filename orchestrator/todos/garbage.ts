/** Deletes unreferenced todos that have been closed for longer than the retention period. */
import { statSync } from "node:fs";
import { join } from "node:path";
import type { TodoSnapshot } from "./snapshot.ts";
import type { TodoStore } from "./store.ts";
import { isClosed, type Todo } from "./todo.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
const DEFAULT_RETENTION_DAYS = 7;

/** Returns the deleted todos. Throws without deleting anything if the directory's settings.json is invalid. */
export async function collectGarbage(store: TodoStore): Promise<readonly Todo[]> {
  if (!store.load().graph.all.some(isClosed)) return [];
  const cutoffMs = Date.now() - (await readRetentionDays(join(store.dir, "settings.json"))) * DAY_MS;
  // A todo closed by another tool has no `closedAt`. The file's mtime is an upper bound for it.
  const getClosedMs = (todo: Todo): number =>
    Date.parse(todo.closedAt ?? "") || statSync(store.resolvePath(todo.id)).mtimeMs;
  const selectGarbage = (snapshot: TodoSnapshot): Todo[] =>
    findGarbage(snapshot, (todo) => getClosedMs(todo) < cutoffMs);
  return selectGarbage(store.load()).length === 0 ? [] : store.deleteSelected(selectGarbage);
}

/**
 * A retained todo retains its parent, children and dependencies, so a tree is deleted entirely or not at all.
 * Imported todos are retained, because a repeated import would otherwise recreate them as open.
 */
function findGarbage({ graph, invalidFiles }: TodoSnapshot, isExpired: (todo: Todo) => boolean): Todo[] {
  const retained = new Set(
    graph.all.filter((todo) => !isClosed(todo) || todo.source !== undefined || !isExpired(todo)),
  );
  const retainTodo = (id: string | undefined): void => {
    const todo = graph.get(id ?? "");
    if (todo) retained.add(todo);
  };
  for (const { text } of invalidFiles) for (const [id] of text.toLowerCase().matchAll(/[0-9a-f]+/g)) retainTodo(id);
  // Set iteration includes the elements added during the loop.
  for (const todo of retained) {
    for (const id of [todo.parent, ...todo.dependsOn]) retainTodo(id);
    for (const child of graph.getChildren(todo.id)) retained.add(child);
  }
  return graph.all.filter((todo) => !retained.has(todo));
}

async function readRetentionDays(file: string): Promise<number> {
  if (!statSync(file, { throwIfNoEntry: false })) return DEFAULT_RETENTION_DAYS;
  const { readGarbageSettings } = await import("./garbage-settings.ts");
  const { gc = true, gcDays = DEFAULT_RETENTION_DAYS } = readGarbageSettings(file);
  return gc ? gcDays : Number.POSITIVE_INFINITY;
}
