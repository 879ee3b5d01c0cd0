/** The actions of /todos on one todo. All changes use the TodoStore, so they are validated like the tool's. */
import { copyToClipboard, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { formatTodoTitle, renderTodo } from "../../orchestrator/todos/render.ts";
import type { TodoStore } from "../../orchestrator/todos/store.ts";
import { formatTodoId, isClosed, type Todo } from "../../orchestrator/todos/todo.ts";
import { showMessage } from "../shared/slash-commands.ts";
import { viewTodo } from "./viewer.ts";

interface TodoActionContext {
  readonly ctx: ExtensionContext;
  readonly store: TodoStore;
  readonly todo: Todo;
}

/** Whether the browser reopens (`stay`) or closes (`leave`) after the action. */
type BrowserTransition = "stay" | "leave";

export async function promptForAction(actionContext: TodoActionContext): Promise<BrowserTransition> {
  const { ctx, store, todo } = actionContext;
  const { id } = todo;
  const createAction =
    (messagePrefix: string, execute: () => Promise<unknown>) => async (): Promise<BrowserTransition> => {
      await execute();
      showMessage(ctx, `${messagePrefix} ${formatTodoId(id)}.`);
      return "stay";
    };
  const deleteTodo = createAction("Deleted", () => store.delete(id));
  const actions: Record<string, () => BrowserTransition | Promise<BrowserTransition>> = {
    View: () => viewTodo(ctx, store.load().graph, todo).then(() => "stay"),
    "Work on it": () => insertWorkPrompt(actionContext),
    "Refine it": () => insertRefinePrompt(actionContext),
  };
  if (isClosed(todo)) actions.Reopen = createAction("Reopened", () => store.reopen(id));
  else actions.Close = createAction("Closed", () => store.close(id));
  if (todo.claimedBy)
    actions["Release the claim"] = createAction("Released", () => store.release(id, "", { force: true }));
  actions["Copy its path"] = createAction("Copied the path of", () => copyToClipboard(store.resolvePath(id)));
  actions["Copy its text"] = createAction("Copied the text of", () =>
    copyToClipboard(renderTodo(store.load().graph, todo)),
  );
  actions.Delete = async () =>
    (await ctx.ui.confirm(`Delete ${formatTodoId(id)}?`, formatTodoTitle(todo))) ? deleteTodo() : "stay";
  const choice = await ctx.ui.select(formatTodoName(todo), Object.keys(actions));
  return actions[choice ?? ""]?.() ?? "stay";
}

export function insertWorkPrompt({ ctx, todo }: TodoActionContext): BrowserTransition {
  ctx.ui.setEditorText(`Work on ${formatTodoName(todo)}. Claim it first, and close it when it is done.`);
  return "leave";
}

export function insertRefinePrompt({ ctx, todo }: TodoActionContext): BrowserTransition {
  ctx.ui.setEditorText(
    `Refine ${formatTodoName(todo)}. Read it, ask me about whatever is unclear, and wait for my answers. Then update it.`,
  );
  return "leave";
}

function formatTodoName(todo: Todo): string {
  return `${formatTodoId(todo.id)} "${formatTodoTitle(todo)}"`;
}
