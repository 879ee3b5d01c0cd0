/** The Todo type, the id format, and the size limits of a store. */

export interface Todo {
  /** Bare lower-case hex. */
  readonly id: string;
  readonly title: string;
  /** Free text. Use `isClosed` to interpret it. */
  readonly status: string;
  /** Verbatim from the file: usually ISO 8601, possibly empty. */
  readonly createdAt: string;
  readonly tags: readonly string[];
  readonly parent: string | undefined;
  /** Without duplicates. */
  readonly dependsOn: readonly string[];
  /** A shell command that succeeds once the todo is done. */
  readonly verify: string | undefined;
  /** The id of the session that has claimed the todo. */
  readonly claimedBy: string | undefined;
  readonly body: string;
  readonly closedAt?: string | undefined;
  /** Identifies the imported item. Unique within a store. */
  readonly source?: string | undefined;
}

export const MAX_TODO_BYTES = 1024 * 1024;
export const MAX_TODOS = 50_000;
/** The maximum number of ancestors of a todo. */
export const MAX_DEPTH = 32;

const CLOSED_STATUS = /^(closed|done|completed?|finished|resolved)[.!]?$/i;

export function isClosed(todo: Pick<Todo, "status">): boolean {
  return CLOSED_STATUS.test(todo.status);
}

export function formatTodoId(id: string): string {
  return `TODO-${id}`;
}

/** Parses an id or id prefix: case-insensitive, with optional `#` and `TODO-`. */
export function parseTodoId(text: string): string | undefined {
  return /^#?(?:todo-)?([0-9a-f]+)$/.exec(text.trim().toLowerCase())?.[1];
}
