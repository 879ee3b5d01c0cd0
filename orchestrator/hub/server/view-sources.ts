/** Builds the view for a `ViewTarget` from the run and conversation registries. */

import type { TodoState } from "../../journal/todo-state.ts";
import { UserError } from "../../system/errors.ts";
import { sanitizeText, toSingleLine, truncateMiddle } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { type TranscriptEntry, TranscriptReader } from "../../view/transcript.ts";
import type { TodoHeader, View, ViewsByName } from "../protocol/messages.ts";
import type { ViewTarget } from "../protocol/schemas.ts";
import type { ConversationRegistry } from "./conversation-registry.ts";
import { type RunRegistry, requireStartEvent, tryFetchActivity, type WatchedRun } from "./run-registry.ts";
import { buildBoardRows, buildRunHeader, buildRunRow, buildTodoRow } from "./run-view.ts";

export interface HubRegistries {
  readonly runs: RunRegistry;
  readonly conversations: ConversationRegistry;
}

export interface ViewSource {
  readView(): View | Promise<View>;
  /** Delay between calls to `readView`. */
  readonly pollIntervalMs: number;
}

const LIVE_POLL_INTERVAL_MS = 400;
const LIST_POLL_INTERVAL_MS = 1000;
/** Computing a diff takes several git commands. */
const DIFF_POLL_INTERVAL_MS = 4000;
const MAX_ENTRY_CHARS = 20_000;

export function createViewSource(registries: HubRegistries, target: ViewTarget): ViewSource {
  const { runs, conversations } = registries;
  const { limit } = target;
  switch (target.view) {
    case "runs":
    case "conversations": {
      const searchTerms = (target.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
      const readView = (): View => {
        const allRows: readonly { id: string; title: string; folder: string }[] = registries[target.view].list();
        const matchingRows = allRows.filter((row) =>
          searchTerms.every((term) => `${row.title} ${row.folder}`.toLowerCase().includes(term)),
        );
        return { head: null, ...limitRows(matchingRows, limit) };
      };
      return { readView, pollIntervalMs: LIST_POLL_INTERVAL_MS };
    }
    case "conversation": {
      const file = conversations.resolveSessionFile(target.id);
      const transcript = new TranscriptBuffer();
      const readView = (): ViewsByName["conversation"] => ({
        head: conversations.getHeader(file),
        ...transcript.readLastRows(file, limit),
      });
      return { readView, pollIntervalMs: LIVE_POLL_INTERVAL_MS };
    }
    case "run": {
      const run = runs.openRun(target.id);
      const readView = async (): Promise<ViewsByName["run"]> => {
        const activity = await tryFetchActivity(run.refresh().state);
        return { head: buildRunHeader(run, activity), ...limitRows(buildBoardRows(run.state, activity), limit) };
      };
      return { readView, pollIntervalMs: LIVE_POLL_INTERVAL_MS };
    }
    case "todo": {
      const run = runs.openRun(target.id);
      const transcript = new TranscriptBuffer();
      const readView = async (): Promise<ViewsByName["todo"]> => {
        const head = await buildTodoHeader(run.refresh(), target.todo, target.attempt);
        return {
          head,
          ...transcript.readLastRows(requireTodo(run, target.todo).attempts[head.attempt - 1]?.start.session, limit),
        };
      };
      return { readView, pollIntervalMs: LIVE_POLL_INTERVAL_MS };
    }
    case "diff": {
      const run = runs.openRun(target.id);
      const readView = async (): Promise<ViewsByName["diff"]> => {
        // Imported lazily, to reduce the memory usage of an idle hub.
        const { readTodoDiff } = await import("../../view/diff.ts");
        const diff = await readTodoDiff(requireStartEvent(run.refresh().state).checkout, requireTodo(run, target.todo));
        const files = diff?.text.split(/^(?=diff --git )/m).map((text, index) => ({ id: String(index), text })) ?? [];
        return {
          head: { todo: await buildTodoHeader(run, target.todo), source: diff?.source },
          ...limitRows(files, limit),
        };
      };
      return { readView, pollIntervalMs: DIFF_POLL_INTERVAL_MS };
    }
  }
}

function limitRows<Row extends { id: string }>(rows: readonly Row[], limit: number): Omit<View<null, Row>, "head"> {
  return { rows: rows.slice(0, limit).map((row) => ({ key: row.id, ...row })), more: Math.max(0, rows.length - limit) };
}

function requireTodo({ state }: WatchedRun, id: string): TodoState {
  const todo = state.todos.get(id);
  if (todo === undefined) throw new UserError(`${formatTodoId(toSingleLine(id))} is not a todo of this run.`);
  return todo;
}

async function buildTodoHeader(
  run: WatchedRun,
  id: string,
  requestedAttempt: number = Number.POSITIVE_INFINITY,
): Promise<TodoHeader> {
  const child = (await tryFetchActivity(run.state))?.children.find(({ todo }) => todo === id);
  const todo = requireTodo(run, id);
  const attempts = todo.attempts.length;
  const { title, isLive } = buildRunRow(run);
  const draft = requestedAttempt >= attempts && child?.doing.kind === "generating" ? sanitizeText(child.text) : "";
  const attempt = Math.min(requestedAttempt, attempts);
  return { ...buildTodoRow(run.state, todo, child), run: title, isLive, attempts, attempt, draft };
}

/** Keeps the last rows of a transcript, and reads its session file incrementally until `file` changes. */
class TranscriptBuffer {
  #current:
    | { file: string; reader: TranscriptReader; rows: (TranscriptEntry & { key: string })[]; entryCount: number }
    | undefined;

  readLastRows(file: string | undefined, limit: number): Omit<View<null, TranscriptEntry>, "head"> {
    if (file === undefined) return { rows: [], more: 0 };
    if (this.#current?.file !== file) {
      this.#current = { file, reader: new TranscriptReader(file), rows: [], entryCount: 0 };
    }
    const current = this.#current;
    const newRows = current.reader.readNewEvents().map((entry) => ({
      ...entry,
      key: String(current.entryCount++),
      text: truncateMiddle(entry.text, MAX_ENTRY_CHARS),
    }));
    current.rows = current.rows.concat(newRows).slice(-limit);
    return { rows: current.rows, more: current.entryCount - current.rows.length };
  }
}
