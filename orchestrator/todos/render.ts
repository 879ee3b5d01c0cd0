/** Renders todos as plain text: one line, a tree, or full details. Terminal control sequences are removed. */
import { formatList, sanitizeText, toSingleLine } from "../system/text.ts";
import type { TodoGraph } from "./graph.ts";
import { buildTreeRows, getTodoListState, type TreeRow } from "./listing.ts";
import { formatTodoId, isClosed, MAX_DEPTH, type Todo } from "./todo.ts";

const STATE_WIDTH = "claimed".length;
const MAX_TITLE_CHARS = 200;
const UNTITLED = "(untitled)";

/** Renders the subtree of `rootId`, or all todos, one per line. `showChecks` appends each `verify` command. */
export function renderTree(graph: TodoGraph, rootId?: string, { showChecks = false } = {}): string {
  const rows = buildTreeRows(graph, rootId);
  return renderRows(graph, rows, showChecks).join("\n");
}

export function renderRows(graph: TodoGraph, rows: readonly TreeRow[], showChecks: boolean = false): string[] {
  const prefixes = buildTreePrefixes(rows);
  return rows.map(({ todo }, index) => {
    const check = showChecks && todo.verify !== undefined ? `  $ ${toSingleLine(todo.verify)}` : "";
    return renderLine(graph, todo, prefixes[index]) + check;
  });
}

export function renderLine(graph: TodoGraph, todo: Todo, prefix: string = ""): string {
  return `${formatTodoId(todo.id)}  ${getTodoListState(graph, todo).padEnd(STATE_WIDTH)}  ${prefix}${formatTodoTitle(todo)}${formatAnnotations(graph, todo)}`;
}

export function renderTodo(graph: TodoGraph, todo: Todo): string {
  const renderLink = (id: string): string => {
    const linkedTodo = graph.get(id);
    return linkedTodo ? renderLine(graph, linkedTodo) : `${formatTodoId(id)}  missing`;
  };
  const directDependencyIds = new Set(todo.dependsOn);
  const fields: [string, readonly (string | undefined)[]][] = [
    ["Status", [todo.status]],
    ["Claimed by", [todo.claimedBy]],
    ["Tags", [todo.tags.join(", ")]],
    ["Created", [todo.createdAt]],
    ["Closed", [todo.closedAt]],
    ["Verify", [todo.verify]],
    ["Parent", [todo.parent && renderLink(todo.parent)]],
    ["Depends on", todo.dependsOn.map(renderLink)],
    ["Waits for", graph.getBlockers(todo.id).flatMap((id) => (directDependencyIds.has(id) ? [] : renderLink(id)))],
    ["Children", graph.getChildren(todo.id).map(({ id }) => renderLink(id))],
  ];
  const lines = fields.flatMap(([label, values]) =>
    values
      .flatMap((value) => (value ? value.split("\n") : []))
      .map((line, index) => (index === 0 ? `${label}:` : "").padEnd(12) + line),
  );
  return sanitizeText(
    [`${formatTodoId(todo.id)}  ${toSingleLine(todo.title) || UNTITLED}`, lines.join("\n"), todo.body]
      .join("\n\n")
      .trimEnd(),
  );
}

export function formatTodoTitle(todo: Todo): string {
  return toSingleLine(todo.title, MAX_TITLE_CHARS) || UNTITLED;
}

/** Formats the tags, progress, custom status and direct blockers. */
function formatAnnotations(graph: TodoGraph, todo: Todo): string {
  const { closed, total } = graph.getProgress(todo.id);
  const blockers = isClosed(todo) ? [] : graph.getDirectBlockers(todo);
  const blockerLabels = blockers.map((id) => (graph.get(id) ? formatTodoId(id) : `missing ${formatTodoId(id)}`));
  const annotations = [
    total > 0 && `${closed}/${total} closed`,
    !isClosed(todo) && todo.status.toLowerCase() !== "open" && toSingleLine(todo.status, 40),
    blockerLabels.length > 0 && `after ${formatList(blockerLabels, 3)}`,
  ].filter(Boolean);
  const tags = todo.tags.length > 0 ? `  [${toSingleLine(todo.tags.join(", "), MAX_TITLE_CHARS)}]` : "";
  return annotations.length > 0 ? `${tags}  (${annotations.join("; ")})` : tags;
}

/** Returns the box-drawing prefix of each row. Iterates in reverse, so that later siblings are already known. */
function buildTreePrefixes(rows: readonly TreeRow[]): string[] {
  const hasNextSibling: boolean[] = [];
  const prefixes = rows.toReversed().map((row) => {
    const depth = Math.min(row.depth, MAX_DEPTH);
    let prefix = "";
    for (let level = 1; level < depth; level++) prefix += hasNextSibling[level] ? "│  " : "   ";
    if (depth > 0) prefix += hasNextSibling[depth] ? "├─ " : "└─ ";
    hasNextSibling.length = depth;
    hasNextSibling[depth] = true;
    return prefix;
  });
  return prefixes.reverse();
}
