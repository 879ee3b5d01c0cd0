/** Formats the status of runs, todos and servers. All views share this text. */
import type { ActivityPhase } from "../control/activity.ts";
import type { RunState, TodoStatus } from "../journal/run-state.ts";
import type { TodoState } from "../journal/todo-state.ts";
import { formatCount, formatList, toSingleLine } from "../system/text.ts";
import { formatTodoId } from "../todos/todo.ts";
import { formatByteSize, formatDuration, formatPercent, stripModelProvider } from "./format.ts";
import type { ActionItem, RunProgress, ServerStatus, StatusReport } from "./status.ts";

const OPEN_TODO_STATUSES: readonly TodoStatus[] = [
  "blocked",
  "failed",
  "working",
  "landing",
  "ready",
  "waiting",
  "held",
];
const ACTION_ITEM_PREFIXES: Readonly<Record<ActionItem["kind"], string>> = {
  question: "asks:",
  failure: "failed:",
  concern: "closed, but",
};
const MAX_LISTED_ACTION_ITEMS = 20;

export function describeActionItem({ kind, text }: ActionItem): string {
  return `${ACTION_ITEM_PREFIXES[kind]} ${text}`;
}

/** Returns an entry for each open status with a nonzero count, with a text such as "2 working". */
export function getOpenTodoCounts({ counts }: RunProgress): { status: TodoStatus; text: string }[] {
  return OPEN_TODO_STATUSES.filter((status) => counts[status] > 0).map((status) => ({
    status,
    text: `${counts[status]} ${status}`,
  }));
}

/** Returns a text such as "3 of 5 todos closed, 2 working". */
export function describeTodoCounts(progress: RunProgress): string {
  const closedText = `${progress.counts.closed} of ${formatCount(progress.total, "todo")} closed`;
  return [closedText, ...getOpenTodoCounts(progress).map(({ text }) => text)].join(", ");
}

export function describeRunTiming({ elapsedMs, leftMs }: RunProgress): string {
  return `${formatDuration(elapsedMs)} elapsed${leftMs && leftMs >= 1000 ? `, about ${formatDuration(leftMs)} left` : ""}`;
}

export function describeActivityPhase(phase: ActivityPhase): string {
  if ("tokens" in phase) return `${phase.kind} ${formatCount(phase.tokens, "token")}`;
  if (!("detail" in phase)) return phase.kind;
  const detail = toSingleLine(phase.detail);
  if (phase.kind === "tool") return detail || "between steps";
  return phase.kind === "command" ? `$ ${detail}` : `${phase.kind}: ${detail}`;
}

export function describeServer(status: ServerStatus): { models: string; metrics: string[] } {
  const { isDown, loaded, lastModel, active, slots, queued, swaps, tokensPerSecond, cachedShare } = status;
  const metrics = [
    isDown && "DOWN",
    slots !== undefined && `slots ${active}/${slots}`,
    queued !== undefined && `queue ${queued}`,
    tokensPerSecond !== undefined && `${tokensPerSecond.toFixed(tokensPerSecond < 10 ? 1 : 0)} tok/s`,
    cachedShare !== undefined && `cache ${formatPercent(cachedShare)}`,
    swaps !== undefined && `swaps ${swaps}`,
  ];
  const models = loaded?.length ? loaded.join(", ") : stripModelProvider(lastModel ?? "");
  return { models: toSingleLine(models), metrics: metrics.filter((metric) => typeof metric === "string") };
}

export function formatServerStatus(status: ServerStatus): string {
  const { models, metrics } = describeServer(status);
  return [models, ...metrics].filter(Boolean).join(", ");
}

/** Returns the todo's status and the reason for it. `report --json` prints this as `detail`. */
export function describeTodoStatus(state: RunState, todo: TodoState): string {
  const status = state.getStatus(todo);
  const children = state.getChildren(todo.summary.id);
  switch (status) {
    case "closed": {
      const { commit, concerns = [] } = todo.closed ?? {};
      return toSingleLine([commit ? `landed ${commit.slice(0, 8)}` : status, ...concerns].join("; "), 300);
    }
    case "blocked":
    case "failed":
      return `${status}: ${toSingleLine(todo.gaveUp?.why ?? "", 300)}`;
    case "held":
      return `held: ${toSingleLine(state.getHoldReason(todo) ?? "", 300)}`;
    case "waiting": {
      const blockers = state.getBlockers(todo);
      if (blockers.length > 0) return `waits for ${formatList(blockers, 2)}`;
      return `waits for ${children.filter(({ summary }) => !summary.isClosed).length} under it`;
    }
    case "working":
    case "landing":
      return status;
    case "ready":
      return todo.stage ? "cut off" : status;
  }
}

export function formatStatusHeader(status: Omit<StatusReport, "children">): string[] {
  const { epic, title, condition, why } = status;
  return [
    `${formatTodoId(epic)} ${toSingleLine(title, 200)}`,
    `${condition}: ${describeTodoCounts(status)}; ${describeRunTiming(status)}`,
    ...(why ? [toSingleLine(why)] : []),
  ];
}

export function formatStatusReport(status: StatusReport, state: RunState, now: number): string[] {
  const { needs: actionItems, children, servers, condition, epic } = status;
  const formatChildLine = (child: StatusReport["children"][number]): string => {
    const title = toSingleLine(state.todos.get(child.todo)?.summary.title ?? "", 60);
    const details = `${toSingleLine(`${child.role}, ${child.model}`)}, ${formatByteSize(child.memoryBytes)}`;
    return `${formatTodoId(child.todo)} ${title} (${details}): ${describeActivityPhase(child.doing)}, for ${formatDuration(now - child.sinceAt)}`;
  };
  const formatServerLine = (server: ServerStatus): string =>
    `${toSingleLine(server.server)}: ${formatServerStatus(server)}`;
  const actionItemLines = actionItems
    .slice(0, MAX_LISTED_ACTION_ITEMS)
    .map(
      (actionItem) =>
        `${formatTodoId(actionItem.todo)} ${toSingleLine(actionItem.title, 60)} [${toSingleLine(describeActionItem(actionItem), 400)}]`,
    );
  if (actionItems.length > MAX_LISTED_ACTION_ITEMS) actionItemLines.push("and more: see `pi-swarm report`");
  const canContinue = !["running", "paused", "finished"].includes(condition);
  return [
    ...formatStatusHeader(status),
    ...formatSection("Needs you", actionItemLines),
    ...formatSection("Children", children.map(formatChildLine)),
    ...formatSection("Servers", servers.map(formatServerLine)),
    ...(canContinue ? ["", `Continue:  pi-swarm run ${formatTodoId(epic)}`] : []),
  ];
}

export function formatSection(heading: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : ["", `${heading}:`, ...lines.map((line) => `  ${line}`)];
}
