/** Closes a parent whose children are closed, once its check passes. It uses no model. */
import { isDeepStrictEqual } from "node:util";
import { formatCount } from "../system/text.ts";
import type { Todo } from "../todos/todo.ts";
import type { CheckRunner } from "../verification/check-runner.ts";
import type { ProjectCheck } from "../verification/project-check.ts";
import type { EpicTodos } from "./epic-todos.ts";
import type { TodoRecorder } from "./todo-recorder.ts";

export interface CloseParentOptions {
  readonly todos: EpicTodos;
  readonly recorder: TodoRecorder;
  readonly checkRunner: CheckRunner;
  readonly projectCheck: ProjectCheck;
  readonly signal: AbortSignal;
  getBranchTip(): string;
}

/** Returns the todo with its failure note if its check failed. */
export async function closeParent(todo: Todo, options: CloseParentOptions): Promise<Todo | undefined> {
  const { todos, recorder, checkRunner, projectCheck, signal, getBranchTip } = options;
  const { graph, store, epicId } = todos;
  const commit = getBranchTip();
  const needsProjectCheck = todo.id === epicId && projectCheck.lastPassingCommit !== commit;
  const commands = [todo.verify, needsProjectCheck ? projectCheck.command : undefined];
  const { failure } = await checkRunner.checkCommit({ todoId: todo.id, commit, commands, signal });
  // The result is obsolete if the subtree has changed, or if it is a failure on an older tip. The scheduler retries.
  const hasSubtreeChanged = !isDeepStrictEqual(store.load().graph.getSubtree(todo.id), graph.getSubtree(todo.id));
  if (hasSubtreeChanged || (failure && getBranchTip() !== commit)) return undefined;
  if (failure) return recorder.giveUpParent(todo, failure);
  const summary = `${formatCount(graph.getChildren(todo.id).length, "todo")} under it closed.`;
  await recorder.close(todo.id, { commit: undefined, summary, warnings: [] });
  return undefined;
}
