/** Decides whether a model stays loaded while its submissions are verified and another model's todos wait. Pure. */
import type { TodoGraph } from "../../todos/graph.ts";
import { getRoleName } from "../../todos/tags.ts";
import { isClosed } from "../../todos/todo.ts";
import type { SchedulerStatus } from "./todo-status.ts";

export interface RetentionState {
  readonly graph: TodoGraph;
  readonly epicId: string;
  readonly getStatus: (todoId: string) => SchedulerStatus;
  /** Whether any submission of this epic has been rejected. */
  readonly expectsRepairs: boolean;
}

/**
 * True if a todo that is being verified is about to unblock more work for the role. Also true if the role has no work
 * left and `expectsRepairs` is set, because a repair would then cost two extra swaps.
 */
export function shouldKeepModelLoaded(
  roleName: string,
  { graph, epicId, getStatus, expectsRepairs }: RetentionState,
): boolean {
  const openTodos = graph.getSubtree(epicId).filter((todo) => !isClosed(todo));
  const closingIds = new Set<string>();
  // Reversed, so that children precede their parent, which closes with the last of them.
  for (const { id } of openTodos.toReversed()) {
    const isClosing = graph.isLeaf(id)
      ? getStatus(id).kind === "verifying"
      : graph.getChildren(id).every((child) => isClosed(child) || closingIds.has(child.id));
    if (isClosing) closingIds.add(id);
  }
  const unstarted = openTodos.filter(
    (todo) => graph.isLeaf(todo.id) && ["waiting", "ready"].includes(getStatus(todo.id).kind),
  );
  const remaining = unstarted.filter((todo) => getRoleName(todo) === roleName);
  if (remaining.length === 0) return expectsRepairs;
  return remaining.some(({ id }) => graph.getBlockers(id).every((blockerId) => closingIds.has(blockerId)));
}
