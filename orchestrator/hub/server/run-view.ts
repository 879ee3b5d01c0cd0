/**
 * Builds the web client's view of a run: one column, with action items first. Status text is shared with the terminal
 * board.
 */
import type { Activity } from "../../control/activity.ts";
import type { RunState, TodoStatus } from "../../journal/run-state.ts";
import type { TodoState } from "../../journal/todo-state.ts";
import { abbreviateHome } from "../../system/paths.ts";
import { formatList, sanitizeText, toSingleLine, truncateMiddle } from "../../system/text.ts";
import { formatByteSize, formatConfigLabel, formatPercent, stripModelProvider } from "../../view/format.ts";
import { buildStatusReport, getActionItemText, type StatusReport } from "../../view/status.ts";
import {
  describeActivityPhase,
  describeRunTiming,
  describeTodoStatus,
  formatServerStatus,
} from "../../view/status-text.ts";
import type { RunHeader, RunRow, TodoRow } from "../protocol/messages.ts";
import { computeFileId } from "./file-cache.ts";

export interface RunRecord {
  readonly journal: string;
  readonly state: RunState;
}

const MINUTE_MS = 60_000;
const MAX_NOTE_CHARS = 2000;

/** The key order is the sort order of the rows. */
const GROUP_BY_TODO_STATUS: Readonly<Record<TodoStatus, TodoRow["group"]>> = {
  blocked: "Needs you",
  failed: "Needs you",
  working: "Under way",
  landing: "Under way",
  ready: "To do",
  waiting: "To do",
  held: "To do",
  closed: "Closed",
};

export function buildRunRow(run: RunRecord, status: StatusReport = buildStatusReport(run.state, Date.now())): RunRow {
  return {
    id: computeFileId(run.journal),
    title: status.title,
    folder: abbreviateHome(run.state.start?.checkout ?? ""),
    status: status.condition,
    isLive: status.condition === "running" || status.condition === "paused",
    closed: status.counts.closed,
    total: status.total,
    needsUser: status.needs.filter(({ kind }) => kind !== "concern").length,
    changedAt: run.state.estimator.lastEventAt,
  };
}

export function buildRunHeader(run: RunRecord & Pick<RunHeader, "log">, activity: Activity | undefined): RunHeader {
  const status = buildStatusReport(run.state, Date.now(), activity);
  const servers = status.servers.map((server) => ({ name: server.server, text: formatServerStatus(server) }));
  // Round down to whole minutes. Otherwise the header would change, and be resent, every second.
  const floorToMinutes = (durationMs: number): number =>
    durationMs < MINUTE_MS ? durationMs : durationMs - (durationMs % MINUTE_MS);
  return {
    ...buildRunRow(run, status),
    epic: status.epic,
    why: status.why && toSingleLine(status.why),
    times: describeRunTiming({
      ...status,
      elapsedMs: floorToMinutes(status.elapsedMs),
      leftMs: floorToMinutes(status.leftMs ?? 0),
    }),
    terms: [...(run.state.start?.terms ?? []), ...servers].map(({ name, text }) => ({
      name: toSingleLine(formatConfigLabel(name)),
      text: toSingleLine(text),
    })),
    log: run.log,
  };
}

/** A parent todo has a row only if it requires user action itself. */
export function buildBoardRows(state: RunState, activity: Activity | undefined): TodoRow[] {
  const children = new Map(activity?.children.map((child) => [child.todo, child]));
  const statusOrder = Object.keys(GROUP_BY_TODO_STATUS);
  const getSortIndex = ({ standing, group }: TodoRow): number =>
    statusOrder.indexOf(standing === "closed" && group === "Needs you" ? "failed" : standing);
  return [...state.todos.values()]
    .map((todo) => buildTodoRow(state, todo, children.get(todo.summary.id)))
    .filter(({ id, group }) => group === "Needs you" || state.getChildren(id).length === 0)
    .sort((a, b) => getSortIndex(a) - getSortIndex(b));
}

export function buildTodoRow(state: RunState, todo: TodoState, child?: Activity["children"][number]): TodoRow {
  const { summary } = todo;
  const status = state.getStatus(todo);
  const actionItemText = getActionItemText(todo);
  const activityText = child ? describeActivityPhase(child.doing) : describeBlockersOrStatus(state, todo);
  const row: TodoRow = {
    id: summary.id,
    title: toSingleLine(summary.title, 200),
    standing: status,
    group: actionItemText ? "Needs you" : GROUP_BY_TODO_STATUS[status],
    note: truncateMiddle(sanitizeText(actionItemText || (activityText === status ? "" : activityText)), MAX_NOTE_CHARS),
  };
  if (child === undefined) return row;
  const metadata = [
    toSingleLine(stripModelProvider(child.model)),
    child.windowTokens > 0 && `context ${formatPercent(child.contextTokens / child.windowTokens)}`,
    child.memoryBytes > 0 && formatByteSize(child.memoryBytes),
  ];
  return { ...row, sinceAt: child.sinceAt, facts: metadata.filter(Boolean).join(" · ") };
}

/** Lists blocking dependencies by title, because cards do not display todo ids. */
function describeBlockersOrStatus(state: RunState, todo: TodoState): string {
  const blockers = state.getStatus(todo) === "waiting" ? state.getBlockers(todo) : [];
  const titles = blockers.map((id) => `“${toSingleLine(state.todos.get(id)?.summary.title ?? id, 40)}”`);
  return titles.length > 0 ? `waits for ${formatList(titles, 2)}` : describeTodoStatus(state, todo);
}
