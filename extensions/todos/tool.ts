/** Executes the `todo` tool. Result sizes are limited, so that a large store cannot overflow the context window. */
import { UserError } from "../../orchestrator/system/errors.ts";
import { truncateMiddle } from "../../orchestrator/system/text.ts";
import {
  buildTreeRows,
  buildUnfinishedRows,
  matchesFilter,
  type TodoRecord,
  toTodoRecord,
} from "../../orchestrator/todos/listing.ts";
import { renderLine, renderRows, renderTodo } from "../../orchestrator/todos/render.ts";
import type { TodoSnapshot } from "../../orchestrator/todos/snapshot.ts";
import { describeInvalidFile } from "../../orchestrator/todos/snapshot.ts";
import type { TodoStore } from "../../orchestrator/todos/store.ts";
import { formatTodoId, isClosed, type Todo } from "../../orchestrator/todos/todo.ts";
import type { TodoArguments } from "./parameters.ts";

export interface ToolOutcome {
  /** Sent to the model as JSON. */
  readonly result: object;
  /** Rendered in the transcript. */
  readonly display: string;
}

const MAX_LISTED_TODOS = 50;
const MAX_UNREADABLE_WARNINGS = 5;
const MAX_BODY_CHARS = 20_000;

export async function executeTodoTool(args: TodoArguments, store: TodoStore, sessionId: string): Promise<ToolOutcome> {
  const { action, title, status, tags, parent, verify, body, force } = args;
  const changes = { title, status, tags, parent, verify, body, dependsOn: args.depends_on };
  const requireArgument = (name: "id" | "title" | "body"): string => {
    const value = args[name];
    if (value === undefined) throw new UserError(`${action} needs "${name}". Call it again with one.`);
    return value;
  };
  const resolveTodo = (): Todo => store.resolve(requireArgument("id"));
  const buildTodoResult = (todo: Todo): ToolOutcome => {
    const { graph } = store.load();
    const truncatedTodo = { ...todo, body: truncateMiddle(todo.body, MAX_BODY_CHARS) };
    const file = truncatedTodo.body === todo.body || action === "delete" ? undefined : store.resolvePath(todo.id);
    const display = action === "get" ? renderTodo(graph, truncatedTodo) : renderLine(graph, todo);
    return {
      result: { ...toTodoRecord(graph, todo), body: truncatedTodo.body, whole_body_in: file },
      display: action === "delete" ? `Deleted ${formatTodoId(todo.id)}.` : display,
    };
  };

  switch (action) {
    case "list":
    case "list-all":
      return listTodos(store.load(), args, args.id === undefined ? undefined : resolveTodo());
    case "tree":
      return listTodoTree(store.load(), args, args.id === undefined ? undefined : resolveTodo());
    case "get":
      return buildTodoResult(resolveTodo());
    case "create":
      return buildTodoResult(await store.create({ ...changes, title: requireArgument("title") }));
    case "update":
      return buildTodoResult(await store.update(resolveTodo().id, changes));
    case "append":
      return buildTodoResult(await store.appendNote(resolveTodo().id, requireArgument("body")));
    case "claim":
      return buildTodoResult(await store.claim(resolveTodo().id, sessionId, { force }));
    case "release":
      return buildTodoResult(await store.release(resolveTodo().id, sessionId, { force }));
    case "delete":
      return buildTodoResult(await store.delete(resolveTodo().id));
  }
}

function listTodos(snapshot: TodoSnapshot, { action, filter }: TodoArguments, epic: Todo | undefined): ToolOutcome {
  const { graph } = snapshot;
  const scope = new Set(epic ? graph.getSubtree(epic.id) : graph.all);
  const getGroupName = (todo: Todo): string => (isClosed(todo) ? "closed" : todo.claimedBy ? "assigned" : "open");
  const matchingTodos = graph.all.filter((todo) => scope.has(todo) && matchesFilter(graph, todo, filter));
  const { assigned = [], open = [], closed = [] } = Object.groupBy(matchingTodos, getGroupName);
  const requestedVersion = [...assigned, ...open, ...(action === "list-all" ? closed : [])];
  const listedTodos = requestedVersion.slice(0, MAX_LISTED_TODOS);
  const getGroupRecords = (group: string): TodoRecord[] =>
    listedTodos.filter((todo) => getGroupName(todo) === group).map((todo) => toTodoRecord(graph, todo));
  const groups = {
    assigned: getGroupRecords("assigned"),
    open: getGroupRecords("open"),
    closed: getGroupRecords("closed"),
  };
  return buildListResult(
    snapshot,
    groups,
    listedTodos.map((todo) => renderLine(graph, todo)),
    requestedVersion.length,
  );
}

function listTodoTree(snapshot: TodoSnapshot, { filter }: TodoArguments, root: Todo | undefined): ToolOutcome {
  const { graph } = snapshot;
  const requestedVersion = (root ? buildTreeRows(graph, root.id) : buildUnfinishedRows(graph)).filter(({ todo }) =>
    matchesFilter(graph, todo, filter),
  );
  const listedRows = requestedVersion.slice(0, MAX_LISTED_TODOS);
  const todos = listedRows.map(({ todo, depth }) => ({ ...toTodoRecord(graph, todo), depth }));
  return buildListResult(snapshot, { todos }, renderRows(graph, listedRows), requestedVersion.length);
}

function buildListResult(
  { invalidFiles }: TodoSnapshot,
  records: object,
  lines: readonly string[],
  totalCount: number,
): ToolOutcome {
  const warnings = invalidFiles.slice(0, MAX_UNREADABLE_WARNINGS).map(describeInvalidFile);
  if (totalCount > lines.length)
    warnings.push(`${totalCount - lines.length} more are left out. Give a filter, or an epic's id.`);
  return {
    result: { ...records, warnings: warnings.length > 0 ? warnings : undefined },
    display: [...lines, ...warnings].join("\n") || "No todos.",
  };
}
