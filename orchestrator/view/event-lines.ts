/** Formats journal events as plain lines and as notifications. */
import type { ConfigEntry, RunEvent } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import { formatCount, formatList, toSingleLine } from "../system/text.ts";
import { formatTodoId } from "../todos/todo.ts";
import { formatConfigLabel, formatTimeOfDay } from "./format.ts";
import { formatRunSummary } from "./summary.ts";

export interface EventLine {
  readonly event: RunEvent;
  readonly text: string;
}

const MAX_LINE_CHARS = 400;

/** Prefixes the time of day. Returns no lines for an event that only the board and `--json` show. */
export function formatEventLines(event: RunEvent, state: RunState): string[] {
  if (event.type === "run_started") return formatRunHeader(event.epic, event.todos[0]?.title ?? "", event.terms);
  const text = describeEvent(event, state);
  return text === undefined ? [] : [`${formatTimeOfDay(event.at)} ${text}`];
}

export function formatRunHeader(epic: string, title: string, configEntries: readonly ConfigEntry[]): string[] {
  const labelWidth = Math.max(...configEntries.map(({ name }) => formatConfigLabel(name).length));
  return [
    `${formatTodoId(epic)} ${toSingleLine(title, 200)}`,
    ...configEntries.map(({ name, text }) => `  ${formatConfigLabel(name).padEnd(labelWidth)}  ${toSingleLine(text)}`),
  ];
}

/** Returns one sanitized line. `event` must already be applied to `state`. */
export function describeEvent(event: RunEvent, state: RunState): string | undefined {
  const text = formatEventMessage(event, state);
  const subject = "todo" in event && event.todo ? `${formatTodoId(event.todo)} ` : "";
  return text && toSingleLine(subject + text, MAX_LINE_CHARS);
}

/** Returns the last `maxCount` events that have a description, oldest first. */
export function getLatestEventLines(events: readonly RunEvent[], state: RunState, maxCount: number): EventLine[] {
  const lines: EventLine[] = [];
  for (let index = events.length - 1; index >= 0 && lines.length < maxCount; index--) {
    const event = events[index] as RunEvent;
    const text = describeEvent(event, state);
    if (text) lines.unshift({ event, text });
  }
  return lines;
}

/** The result has no todo id, and is not sanitized. */
export function formatEventMessage(event: RunEvent, state: RunState): string | undefined {
  const title = "todo" in event ? toSingleLine(state.todos.get(event.todo ?? "")?.summary.title ?? "", 120) : "";
  switch (event.type) {
    case "attempt_started": {
      const attemptSuffix = event.attempt > 1 ? `, attempt ${event.attempt}` : "";
      return `${event.isResumed ? "resumed" : "started"}: ${title} (${event.role}${attemptSuffix})`;
    }
    case "nudged":
      return `correction prompt: ${event.what}`;
    case "steered":
      return `steered: ${event.text}`;
    case "reviewed":
      return event.findings === 0 ? "passed review" : undefined;
    case "sent_back":
      return `submission rejected: ${event.why}`;
    case "closed":
      return event.commit ? `landed as ${event.commit.slice(0, 8)}: ${title}` : `closed: ${title}`;
    case "attempt_failed":
      return `attempt failed: ${event.why}`;
    case "split":
      return `split into ${formatList(event.into.map(formatTodoId))}`;
    case "gave_up":
      return `${event.kind === "blocked" ? "asks" : "left open"}: ${event.why}`;
    case "withdrawn":
      return `attempt cancelled: ${event.why}`;
    case "notice":
      return event.text;
    case "server":
      if (event.change === "forgetful")
        return `The server of ${event.server} evicts a conversation's prompt cache whenever another conversation sends a request. Start llama-server with \`-sps 0\` to prevent that.`;
      if (event.change === "fewer slots")
        return `The server of ${event.server} ran out of context. Using ${formatCount(event.slots, "slot")}.`;
      if (event.change === "up") return `The server of ${event.server} is available again.`;
      return `The server of ${event.server} is down or busy. ${event.isSpare ? "Using the other servers" : "Waiting for it"}. No attempt is counted.`;
    case "paused":
      return event.isPaused ? "Paused." : "Resumed.";
    case "merged":
      return `Merged into ${event.target}.`;
    case "run_started":
    case "todos_changed":
    case "request":
    case "reported":
    case "work_kept":
    case "checked":
    case "landing":
    case "run_ended":
      return undefined;
  }
}

/** Returns undefined unless the event needs the user's attention. An interrupt or a kill is the user's own action. */
export function buildNotification(event: RunEvent, state: RunState): { title: string; body: string } | undefined {
  if (event.type === "run_ended") {
    if (event.outcome === "interrupted") return undefined;
    const epic = state.todos.get(state.start?.epic ?? "");
    return { title: `pi-swarm: ${epic?.summary.title}`, body: formatRunSummary(state)[0] ?? "" };
  }
  const needsUser = event.type === "gave_up" ? event.kind !== "killed" : event.type === "notice" && event.needsUser;
  return needsUser ? { title: "pi-swarm needs you", body: describeEvent(event, state) ?? "" } : undefined;
}
