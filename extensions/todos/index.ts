/** Registers the `todo` tool and /todos, and schedules garbage collection. The store is imported on first use. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { getErrorMessage } from "../../orchestrator/system/errors.ts";
import { formatCount, sanitizeText } from "../../orchestrator/system/text.ts";
import type { TodoStore } from "../../orchestrator/todos/store.ts";
import { getMessageText } from "../shared/session-branch.ts";
import { registerSlashCommand, showMessage } from "../shared/slash-commands.ts";
import { renderToolCall } from "../shared/tool-call-renderer.ts";
import { DESCRIPTION, normalizeArguments, PARAMETERS, type TodoDetails } from "./parameters.ts";

/** Delays garbage collection until Pi has started. */
const GARBAGE_COLLECTION_DELAY_MS = 500;
const MAX_COLLAPSED_LINES = 8;

export default function registerTodosExtension(pi: ExtensionAPI): void {
  let cachedStore: TodoStore | undefined;
  /** Reuses the store while its directory is unchanged, because a store rereads only modified files. */
  const openStore = async (cwd: string): Promise<TodoStore> => {
    const store = (await import("../../orchestrator/todos/store.ts")).TodoStore.open(cwd);
    if (cachedStore?.dir !== store.dir) cachedStore = store;
    return cachedStore;
  };

  pi.registerTool<typeof PARAMETERS, TodoDetails>({
    name: "todo",
    label: "Todo",
    description: DESCRIPTION,
    parameters: PARAMETERS,
    prepareArguments: normalizeArguments,
    execute: async (_callId, args, _signal, _onUpdate, ctx) => {
      const { executeTodoTool } = await import("./tool.ts");
      const { result, display } = await executeTodoTool(
        args,
        await openStore(ctx.cwd),
        ctx.sessionManager.getSessionId(),
      );
      return { content: [{ type: "text", text: JSON.stringify(result) }], details: { display } };
    },
    renderCall: ({ action, id, title, filter }, theme) =>
      renderToolCall(theme, "todo", [action, id, filter, title].join(" ")),
    renderResult: ({ content, details }, { expanded }, theme) => {
      const text = details?.display ?? getMessageText({ content });
      const lines = sanitizeText(text).split("\n");
      const visibleLines = expanded ? lines : lines.slice(0, MAX_COLLAPSED_LINES);
      if (visibleLines.length < lines.length)
        visibleLines.push(`… ${formatCount(lines.length - visibleLines.length, "more line")}`);
      return new Text(visibleLines.map((line) => theme.fg("toolOutput", line)).join("\n"), 0, 0);
    },
  });

  registerSlashCommand(pi, "todos", {
    description: "Search, browse and act on the project's todos",
    run: async (query, ctx) => (await import("./browser.ts")).browseTodos(ctx, await openStore(ctx.cwd), query),
  });

  let collectionTimer: NodeJS.Timeout | undefined;
  pi.on("session_start", (_event, ctx) => {
    const { cwd } = ctx;
    collectionTimer = setTimeout(async () => {
      const message = await runGarbageCollection(openStore(cwd));
      // Any use of `ctx` throws after the session has ended.
      if (message !== undefined && collectionTimer !== undefined) showMessage(ctx, message);
    }, GARBAGE_COLLECTION_DELAY_MS).unref();
  });
  pi.on("session_shutdown", () => {
    clearTimeout(collectionTimer);
    collectionTimer = undefined;
  });
}

/** Returns a message for the user, or undefined if no todo was deleted and no error occurred. */
async function runGarbageCollection(storePromise: Promise<TodoStore>): Promise<string | undefined> {
  try {
    const [store, { collectGarbage }] = await Promise.all([
      storePromise,
      import("../../orchestrator/todos/garbage.ts"),
    ]);
    const deletedTodos = await collectGarbage(store);
    return deletedTodos.length === 0 ? undefined : `Deleted ${formatCount(deletedTodos.length, "old closed todo")}.`;
  } catch (error) {
    return `Garbage collection of closed todos failed. ${getErrorMessage(error)}`;
  }
}
