/** An immutable snapshot of a todo directory (the graph and the invalid files), and id resolution against it. */
import { UserError } from "../system/errors.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import type { TodoFileEntry } from "./directory.ts";
import { TodoGraph } from "./graph.ts";
import { formatTodoId, parseTodoId, type Todo } from "./todo.ts";

export interface InvalidTodoFile {
  /** The todo id, or the file name if that contains no id. */
  readonly id: string;
  readonly path: string;
  /** A clause, such as "it is empty". */
  readonly cause: string;
  readonly text: string;
}

export interface TodoSnapshot {
  /** Sorted by creation time, ascending. */
  readonly graph: TodoGraph;
  readonly invalidFiles: readonly InvalidTodoFile[];
}

export function buildSnapshot(entries: readonly TodoFileEntry[]): TodoSnapshot {
  const invalidFiles: InvalidTodoFile[] = [];
  const timestampedTodos: { todo: Todo; createdMs: number }[] = [];
  for (const [id, files] of Map.groupBy(entries, (entry) => entry.id)) {
    for (const { path, text, todo, cause } of files) {
      const duplicate = files.find((file) => file.path !== path);
      if (duplicate) invalidFiles.push({ id, path, text, cause: formatDuplicateCause(duplicate) });
      else if (todo) timestampedTodos.push({ todo, createdMs: Date.parse(todo.createdAt) || 0 });
      // A file with neither an id nor front matter, such as a README, is ignored.
      else if (!id.includes(".") || /^\s*(\{|---)/.test(text)) invalidFiles.push({ id, path, text, cause });
    }
  }
  timestampedTodos.sort((a, b) => a.createdMs - b.createdMs || (a.todo.id < b.todo.id ? -1 : 1));
  return { graph: new TodoGraph(timestampedTodos.map(({ todo }) => todo)), invalidFiles };
}

export function formatDuplicateCause(duplicate: TodoFileEntry): string {
  return `${duplicate.path} has the same id`;
}

export function describeInvalidFile({ path, cause }: Pick<InvalidTodoFile, "path" | "cause">): string {
  return `${path} cannot be read: ${cause}. Correct the file.`;
}

/** Returns the todo whose id equals `text`, or the only todo whose id starts with it. */
export function resolveTodo({ graph, invalidFiles }: TodoSnapshot, text: string): Todo {
  const prefix = parseTodoId(text);
  if (prefix === undefined) {
    throw new UserError(
      `"${toSingleLine(text, 60)}" is not a todo id. Ids look like TODO-3fa91c07; list the todos to see them.`,
    );
  }
  const exactMatch = graph.get(prefix);
  if (exactMatch) return exactMatch;
  const matches = [...graph.all, ...invalidFiles].filter(({ id }) => id.startsWith(prefix) && !id.includes("."));
  const [match] = matches;
  if (match === undefined) throw new UserError(`There is no ${formatTodoId(prefix)}. List the todos to see their ids.`);
  if (matches.some(({ id }) => id !== match.id)) {
    throw new UserError(
      `"${text}" could be ${formatList(matches.map(({ id }) => formatTodoId(id)))}. Give more of the id.`,
    );
  }
  if ("cause" in match) throw new UserError(describeInvalidFile(match));
  return match;
}
