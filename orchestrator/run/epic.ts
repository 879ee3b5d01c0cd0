/** Validates an epic before a run, and summarizes its todos for the journal. */
import { getRunDirectory, listKnownEpics } from "../journal/directories.ts";
import type { TodoSummary } from "../journal/events.ts";
import { UserError } from "../system/errors.ts";
import { readLockHolderPid } from "../system/lock.ts";
import { formatList } from "../system/text.ts";
import type { TodoGraph } from "../todos/graph.ts";
import { parseClaimEpic } from "../todos/run-notes.ts";
import { describeInvalidFile, type TodoSnapshot } from "../todos/snapshot.ts";
import { getRoleName } from "../todos/tags.ts";
import { formatTodoId, isClosed, type Todo } from "../todos/todo.ts";

/** Throws a UserError if a file or link of the epic is invalid. Returns a warning for each unrelated invalid file. */
export function validateEpic({ graph, invalidFiles }: TodoSnapshot, epicId: string): string[] {
  const todos = [...graph.getAncestors(epicId), ...graph.getSubtree(epicId)];
  const relatedIds = new Set(todos.flatMap((todo) => [todo.id, todo.parent, ...todo.dependsOn]));
  for (const file of invalidFiles) {
    const mentionedIds = file.text.toLowerCase().match(/[0-9a-f]{8,}/g) ?? [];
    if ([file.id, ...mentionedIds].some((id) => relatedIds.has(id))) throw new UserError(describeInvalidFile(file));
  }
  graph.validateSubtree(epicId);
  return invalidFiles.map(describeInvalidFile);
}

/** Two runs over the same todos would land them on two branches, each without the other's commits. */
export function assertNoOverlappingRun(checkout: string, graph: TodoGraph, epicId: string): void {
  const isAncestor = (ancestorId: string, id: string): boolean =>
    graph.getAncestors(id).some((ancestor) => ancestor.id === ancestorId);
  for (const otherId of listKnownEpics(checkout)) {
    if (!isAncestor(otherId, epicId) && !isAncestor(epicId, otherId)) continue;
    const pid = readLockHolderPid(getRunDirectory(checkout, otherId).lock);
    if (pid) throw createAlreadyRunningError(otherId, pid);
  }
}

export function createAlreadyRunningError(epicId: string, pid: number | undefined): UserError {
  return new UserError(
    `Another run (process ${pid}) owns ${formatTodoId(epicId)}. Watch it with \`pi-swarm board\`, or end it with \`pi-swarm stop\`.`,
  );
}

/** A run's claim does not count. No live run overlaps this one, so such a claim is either this run's or stale. */
export function isClaimedByOther({ claimedBy }: Todo): boolean {
  return claimedBy !== undefined && parseClaimEpic(claimedBy) === undefined;
}

/** The roles of the epic's open todos. */
export function listRoleNames(graph: TodoGraph, epicId: string): string[] {
  return [...new Set(graph.getSubtree(epicId).flatMap((todo) => (isClosed(todo) ? [] : getRoleName(todo))))];
}

export function summarizeTodos(graph: TodoGraph, epicId: string): TodoSummary[] {
  const todos = graph.getSubtree(epicId);
  const ownIds = new Set(todos.map(({ id }) => id));
  const getHoldReason = (todo: Todo): string | undefined => {
    if (isClosed(todo)) return undefined;
    if (isClaimedByOther(todo)) return `it is claimed by session ${todo.claimedBy}`;
    const dependencyIds = todo.id === epicId ? graph.getBlockers(epicId) : todo.dependsOn;
    const externalIds = dependencyIds.filter((id) => !ownIds.has(id) && !isClosed(graph.get(id) ?? { status: "" }));
    if (externalIds.length === 0) return undefined;
    return `it depends on ${formatList(externalIds.map(formatTodoId))}, outside this epic`;
  };
  return todos.map((todo) => ({
    id: todo.id,
    title: todo.title,
    parent: todo.id === epicId ? undefined : todo.parent,
    dependsOn: todo.dependsOn,
    isClosed: isClosed(todo),
    heldBy: getHoldReason(todo),
  }));
}
