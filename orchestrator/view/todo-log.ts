/** The chronological log of one todo: its children's transcripts, merged with its checks and journal events. */
import prettyMs from "pretty-ms";
import type { RunEvent } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import { sanitizeText, toSingleLine } from "../system/text.ts";
import { formatEventMessage } from "./event-lines.ts";
import { formatTimeOfDay } from "./format.ts";
import { type TranscriptEntry, TranscriptReader } from "./transcript.ts";

export type LogEntry = Omit<TranscriptEntry, "kind"> & { readonly kind: TranscriptEntry["kind"] | "check" | "event" };

const HEADINGS: Readonly<Record<LogEntry["kind"], string>> = {
  prompt: "prompt",
  thinking: "thinking",
  text: "reply",
  call: "tool call",
  result: "result of",
  error: "request failed",
  check: "check",
  event: "--",
};

export class TodoLog {
  readonly #todoId: string;
  readonly #state: RunState;
  readonly #readers = new Map<string, TranscriptReader>();

  constructor(todoId: string, state: RunState) {
    this.#todoId = todoId;
    this.#state = state;
  }

  /** `events` are the journal events since the last call. Returns the log entries since the last call. */
  readNewEvents(events: readonly RunEvent[]): LogEntry[] {
    const todoEvents = events.filter((event) => "todo" in event && event.todo === this.#todoId);
    for (const event of todoEvents) {
      if ("session" in event && !this.#readers.has(event.session))
        this.#readers.set(event.session, new TranscriptReader(event.session));
    }
    const transcriptEntries = [...this.#readers.values()].flatMap((reader) => reader.readNewEvents());
    return [...todoEvents.flatMap((event) => this.#createLogEntry(event) ?? []), ...transcriptEntries].sort(
      (a, b) => a.at - b.at,
    );
  }

  #createLogEntry(event: RunEvent): LogEntry | undefined {
    const { at } = event;
    if (event.type === "checked") {
      const title = `${toSingleLine(event.command, 200)}: ${event.passed ? "passed" : "failed"} in ${prettyMs(event.durationMs)}`;
      return { at, kind: "check", title, text: sanitizeText(event.output).trimEnd(), isError: !event.passed };
    }
    const message = formatEventMessage(event, this.#state);
    const isError = ["sent_back", "attempt_failed", "gave_up"].includes(event.type);
    return message === undefined ? undefined : { at, kind: "event", title: toSingleLine(message), text: "", isError };
  }
}

export function formatLogHeading({ kind, title, isError }: LogEntry): string {
  return `${kind === "result" && isError ? "error from" : HEADINGS[kind]} ${title}`.trimEnd();
}

/** The text is indented, so that model output cannot be mistaken for a heading. */
export function formatLogEntry(entry: LogEntry): string[] {
  const bodyLines = entry.text ? entry.text.split("\n").map((line) => line && `    ${line}`) : [];
  return [`${formatTimeOfDay(entry.at)} ${formatLogHeading(entry)}`, ...bodyLines];
}
