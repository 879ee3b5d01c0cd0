/** Filters, tree order and JSON records, shared by the `todo` command, the tool and the browser. */
import type { TodoGraph } from "./graph.ts";
import { formatTodoId, isClosed, type Todo } from "./todo.ts";

export const TODO_FILTERS = ["ready", "blocked", "epics", "roots"] as const;
export type TodoFilter = (typeof TODO_FILTERS)[number];

/** "open" applies to an unblocked parent with open children. */
export type TodoListState = "closed" | "claimed" | "blocked" | "ready" | "open";

export interface TreeRow {
  readonly todo: Todo;
  readonly depth: number;
}

/** The JSON form of a todo. Ids have the `TODO-` prefix, and inapplicable fields are omitted. */
export interface TodoRecord {
  readonly id: string;
  readonly title: string;
  readonly tags: readonly string[];
  readonly status: string;
  readonly created_at: string;
  readonly closed_at?: string | undefined;
  readonly assigned_to_session?: string | undefined;
  readonly parent?: string | undefined;
  readonly depends_on: readonly string[];
  readonly verify?: string | undefined;
  readonly ready: boolean;
  readonly blocked_by: readonly string[];
  readonly is_epic: boolean;
  readonly epic_progress?: string | undefined;
}

export function getTodoListState(graph: TodoGraph, todo: Todo): TodoListState {
  if (isClosed(todo)) return "closed";
  if (todo.claimedBy !== undefined) return "claimed";
  if (graph.isBlocked(todo.id)) return "blocked";
  return graph.isReady(todo.id) ? "ready" : "open";
}

export function matchesFilter(graph: TodoGraph, todo: Todo, filter: TodoFilter | undefined): boolean {
  switch (filter) {
    case undefined:
      return true;
    case "ready":
      return graph.isReady(todo.id);
    case "blocked":
      return !isClosed(todo) && graph.isBlocked(todo.id);
    case "epics":
      return !graph.isLeaf(todo.id);
    case "roots":
      return isRoot(graph, todo);
  }
}

/** Returns the subtree of `rootId`, or every todo once, in pre-order. */
export function buildTreeRows(graph: TodoGraph, rootId?: string): TreeRow[] {
  const rows = new Map<string, TreeRow>();
  const addSubtree = (id: string): void => {
    for (const todo of graph.getSubtree(id)) {
      const depth = todo.id === id ? 0 : (rows.get(todo.parent ?? "")?.depth ?? 0) + 1;
      rows.set(todo.id, { todo, depth });
    }
  };
  if (rootId !== undefined) addSubtree(rootId);
  else {
    for (const todo of graph.all) if (isRoot(graph, todo)) addSubtree(todo.id);
    // Todos in a parent cycle have no root. They are listed so that the user can repair the links.
    for (const { id } of graph.all) if (!rows.has(id)) addSubtree(graph.getAncestors(id)[0]?.id ?? id);
  }
  return [...rows.values()];
}

/** Omits the trees in which every todo is closed. */
export function buildUnfinishedRows(graph: TodoGraph): TreeRow[] {
  const trees: TreeRow[][] = [];
  for (const row of buildTreeRows(graph)) {
    if (row.depth === 0) trees.push([]);
    trees.at(-1)?.push(row);
  }
  return trees.filter((rows) => rows.some(({ todo }) => !isClosed(todo))).flat();
}

export function toTodoRecord(graph: TodoGraph, todo: Todo): TodoRecord {
  const { closed, total } = graph.getProgress(todo.id);
  return {
    id: formatTodoId(todo.id),
    title: todo.title,
    tags: todo.tags,
    status: todo.status,
    created_at: todo.createdAt,
    closed_at: todo.closedAt,
    assigned_to_session: todo.claimedBy,
    parent: todo.parent && formatTodoId(todo.parent),
    depends_on: todo.dependsOn.map(formatTodoId),
    verify: todo.verify,
    ready: graph.isReady(todo.id),
    blocked_by: isClosed(todo) ? [] : graph.getBlockers(todo.id).map(formatTodoId),
    is_epic: total > 0,
    epic_progress: total > 0 ? `${closed}/${total}` : undefined,
  };
}

function isRoot(graph: TodoGraph, { parent }: Todo): boolean {
  return parent === undefined || graph.get(parent) === undefined;
}
