/** Runs /todos: a searchable list or tree of todos. Outside TUI mode, prints the tree. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { fuzzyFilter, type KeyId, type SelectItem } from "@earendil-works/pi-tui";
import { getErrorMessage } from "../../orchestrator/system/errors.ts";
import type { TodoGraph } from "../../orchestrator/todos/graph.ts";
import { buildTreeRows, getTodoListState } from "../../orchestrator/todos/listing.ts";
import { renderLine, renderRows } from "../../orchestrator/todos/render.ts";
import { describeInvalidFile } from "../../orchestrator/todos/snapshot.ts";
import type { TodoStore } from "../../orchestrator/todos/store.ts";
import { formatTodoId, isClosed, type Todo } from "../../orchestrator/todos/todo.ts";
import { type SearchResult, showSearchList } from "../shared/search-list.ts";
import { showMessage, showResult } from "../shared/slash-commands.ts";
import { insertRefinePrompt, insertWorkPrompt, promptForAction } from "./actions.ts";

/** Older terminals cannot send Ctrl+Shift with a letter, so Alt is also bound. */
const SHORTCUTS = new Map<KeyId, typeof insertWorkPrompt>([
  ["ctrl+shift+w", insertWorkPrompt],
  ["alt+w", insertWorkPrompt],
  ["ctrl+shift+r", insertRefinePrompt],
  ["alt+r", insertRefinePrompt],
]);

export async function browseTodos(ctx: ExtensionContext, store: TodoStore, query: string): Promise<void> {
  const { graph, invalidFiles } = store.load();
  if (invalidFiles.length > 0) showMessage(ctx, invalidFiles.map(describeInvalidFile).join("\n"), "warning");
  if (graph.all.length === 0) {
    showMessage(ctx, `No todos in ${store.dir}. Ask the model to create some, or run \`pi-swarm todo add "Title"\`.`);
  } else if (ctx.mode === "tui") {
    await runBrowserLoop(ctx, store, query);
  } else {
    const lines = buildTreeItems(graph, query).map((item) => item.label);
    showResult(ctx, lines.join("\n") || `No todo matches "${query}".`);
  }
}

async function runBrowserLoop(ctx: ExtensionContext, store: TodoStore, query: string): Promise<void> {
  let searchState: Omit<SearchResult, "key"> = { query, value: undefined };
  let isTreeView = false;
  for (;;) {
    const { graph } = store.load();
    const closedCount = graph.all.filter(isClosed).length;
    const result = await showSearchList(ctx, {
      title: `Todos: ${graph.all.length - closedCount} open, ${closedCount} closed`,
      hint: `Enter actions · Tab ${isTreeView ? "list" : "tree"} · Alt+W work · Alt+R refine · Esc close`,
      getItems: (text) => (isTreeView ? buildTreeItems : buildListItems)(graph, text),
      submitKeys: ["tab", ...SHORTCUTS.keys()],
      initialState: searchState,
    });
    if (result === undefined) return;
    searchState = result;
    const { key, value } = result;
    if (key === "tab") isTreeView = !isTreeView;
    else if (value !== undefined) {
      const runAction = SHORTCUTS.get(key) ?? promptForAction;
      try {
        if ((await runAction({ ctx, store, todo: store.resolve(value) })) === "leave") return;
      } catch (error) {
        showMessage(ctx, getErrorMessage(error), "error");
      }
    }
  }
}

/** Sorts claimed todos first and closed todos last. A fuzzy query sorts by match score instead. */
function buildListItems(graph: TodoGraph, query: string): SelectItem[] {
  const getSortRank = (todo: Todo): number => (isClosed(todo) ? 2 : todo.claimedBy ? 0 : 1);
  const todos = graph.all.toSorted((a, b) => getSortRank(a) - getSortRank(b));
  return searchTodos(graph, todos, query).map((todo) => ({ value: todo.id, label: renderLine(graph, todo) }));
}

/** Returns the matching todos and their ancestors, in tree order. */
function buildTreeItems(graph: TodoGraph, query: string): SelectItem[] {
  const visibleTodos = new Set(searchTodos(graph, [...graph.all], query));
  // Set iteration includes elements added during the loop, so this adds all ancestors.
  for (const todo of visibleTodos) visibleTodos.add(graph.get(todo.parent ?? "") ?? todo);
  const rows = buildTreeRows(graph).filter(({ todo }) => visibleTodos.has(todo));
  const lines = renderRows(graph, rows);
  return rows.map(({ todo }, index) => ({ value: todo.id, label: lines[index] ?? "" }));
}

/** Matches substrings, and falls back to fuzzy matching. That excludes ids, because it matches almost any hex id. */
function searchTodos(graph: TodoGraph, todos: Todo[], query: string): Todo[] {
  const terms = query.toLowerCase().split(/\s+/);
  const substringMatches = todos.filter((todo) => {
    const text = [
      formatTodoId(todo.id),
      todo.title,
      ...todo.tags,
      todo.status,
      getTodoListState(graph, todo),
      todo.claimedBy,
    ].join(" ");
    return terms.every((term) => text.toLowerCase().includes(term));
  });
  return substringMatches.length > 0
    ? substringMatches
    : fuzzyFilter(todos, query, (todo) => [todo.title, ...todo.tags, todo.status].join(" "));
}
