/** Renders the overview's rows for the epic, servers, action items, children, todos and events, at a given width. */
import type { Activity, ActivityPhase } from "../../control/activity.ts";
import type { RunEvent } from "../../journal/events.ts";
import type { TodoState } from "../../journal/todo-state.ts";
import { toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import type { EventLine } from "../event-lines.ts";
import { formatByteSize, formatDuration, formatPercent, formatTimeOfDay, stripModelProvider } from "../format.ts";
import { type ActionItem, computeRunProgress, getServerStatuses, type RunStatus } from "../status.ts";
import {
  describeActionItem,
  describeActivityPhase,
  describeRunTiming,
  describeServer,
  describeTodoStatus,
  getOpenTodoCounts,
} from "../status-text.ts";
import type { BoardDataSource } from "./data-source.ts";
import {
  alignLeftAndRight,
  bold,
  cyan,
  dim,
  fitToWidth,
  getMaxWidth,
  green,
  magenta,
  plain,
  red,
  renderProgressBar,
  type TextStyle,
  TODO_STATUS_STYLES,
  wrapText,
  yellow,
} from "./styles.ts";

export type ChildActivity = Activity["children"][number];

/** At this terminal width or more, each child is rendered on one line. */
export const WIDE_LAYOUT_MIN_COLUMNS = 140;
const ID_COLUMNS = 8;
const USAGE_WARNING_RATIO = 0.85;

const RUN_STATUS_STYLES: Partial<Record<RunStatus, TextStyle>> = {
  running: cyan,
  finished: green,
  error: red,
  killed: red,
};
const ACTIVITY_PHASE_STYLES: Partial<Record<ActivityPhase["kind"], TextStyle>> = {
  generating: cyan,
  checking: magenta,
  landing: magenta,
  queued: dim,
  starting: dim,
  waiting: yellow,
  "server down": red,
};
const EVENT_STYLES: Partial<Record<RunEvent["type"], TextStyle>> = {
  closed: green,
  sent_back: yellow,
  nudged: yellow,
  server: yellow,
  attempt_failed: red,
  gave_up: red,
};

export function renderHeaderRows(dataSource: BoardDataSource, width: number): string[] {
  const { state } = dataSource;
  const { epic = "", branch = "" } = state.start ?? {};
  const progress = computeRunProgress(state, dataSource.aggregates.counts, dataSource.now);
  const { condition, counts, total } = progress;
  const statusLabel = dataSource.isReplaying
    ? yellow(`REPLAY ${formatTimeOfDay(state.estimator.lastEventAt)}`)
    : (RUN_STATUS_STYLES[condition] ?? yellow)(condition.toUpperCase());
  const title = toSingleLine(state.todos.get(epic)?.summary.title ?? "", width);
  const progressBar = renderProgressBar(counts.closed / total, Math.floor(width / 4), green);
  const openCounts = getOpenTodoCounts(progress).map(({ status, text }) => TODO_STATUS_STYLES[status].style(text));
  const closedText = ` ${progressBar} ${bold(`${counts.closed}/${total}`)} closed`;
  const timingText = `${describeRunTiming(progress)} `;
  return [
    alignLeftAndRight(
      ` ${dim(formatTodoId(epic))} ${bold(title)}`,
      `${width < WIDE_LAYOUT_MIN_COLUMNS ? "" : dim(branch)}  ${bold(statusLabel)} `,
      width,
    ),
    alignLeftAndRight(
      width < WIDE_LAYOUT_MIN_COLUMNS ? closedText : [closedText, ...openCounts].join("   "),
      timingText,
      width,
    ),
    ...(state.end?.why ? [fitToWidth(` ${yellow(toSingleLine(state.end.why))}`, width)] : []),
  ];
}

export function renderServerRows({ state, activity }: BoardDataSource, width: number): string[] {
  return getServerStatuses(state, activity).map((server) => {
    const { models, metrics } = describeServer(server);
    const label = `  ${bold(toSingleLine(server.server))}  ${models}`;
    const metricsText = metrics.join("  ");
    const availableWidth = Math.min(width - getMaxWidth([metricsText]) - 3, Math.max(40, getMaxWidth([label])));
    return fitToWidth(
      `${fitToWidth(label, Math.max(availableWidth, 12))}  ${server.isDown ? red(metricsText) : metricsText}`,
      width,
    );
  });
}

export function renderActionItemRows(actionItem: ActionItem, width: number, height: number): string[] {
  const { symbol, style } = TODO_STATUS_STYLES[actionItem.kind === "question" ? "blocked" : "failed"];
  const prefix = `${style(symbol)} ${formatShortId(actionItem.todo)} ${toSingleLine(actionItem.title, Math.floor(width / 4))}`;
  const text = toSingleLine(describeActionItem(actionItem), width * height);
  const [firstLine = "", ...overflowLines] = wrapText(text, width - getMaxWidth([prefix]) - 2);
  const rewrappedLines = wrapText(overflowLines.join(" "), width - 2);
  const continuationLines = [
    ...rewrappedLines.slice(0, height - 2),
    rewrappedLines.slice(Math.max(0, height - 2)).join(" "),
  ].filter(Boolean);
  return [`${prefix}  ${style(firstLine)}`, ...continuationLines.map((line) => `  ${style(line)}`)];
}

export function renderChildTableHeader(children: readonly ChildActivity[], width: number): string {
  const metricsText = ["FOR".padStart(7), "CONTEXT".padEnd(10), " CPU", "MEMORY".padStart(10)].join("  ");
  return dim(renderWideChildRow(["TODO", "ROLE AND MODEL", "TRY", "ACTIVITY", metricsText], children, width));
}

export function renderChildRows(
  dataSource: BoardDataSource,
  child: ChildActivity,
  children: readonly ChildActivity[],
  width: number,
  isWide: boolean,
): string[] {
  const todo = dataSource.state.todos.get(child.todo);
  const name = `${formatShortId(child.todo)} ${toSingleLine(todo?.summary.title ?? "", width)}`;
  const attempt = `#${todo?.attempts.at(-1)?.start.attempt ?? 1}`;
  const phase = (ACTIVITY_PHASE_STYLES[child.doing.kind] ?? plain)(describeActivityPhase(child.doing));
  const elapsedText = formatDuration(dataSource.now - child.sinceAt);
  const contextRatio = child.windowTokens > 0 ? child.contextTokens / child.windowTokens : undefined;
  const contextText = contextRatio === undefined ? "-" : formatPercent(contextRatio);
  const cpuCores = dataSource.getCpuUsage(child.todo);
  const cpuText = cpuCores === undefined ? "-" : formatPercent(cpuCores);
  const memoryText =
    child.memoryLimitBytes > 0 ? `${formatByteSize(child.memoryBytes)}/${formatByteSize(child.memoryLimitBytes)}` : "-";
  const memoryStyle = child.memoryBytes > child.memoryLimitBytes * USAGE_WARNING_RATIO ? red : plain;
  const renderActivity = (availableWidth: number): string =>
    `${phase} ${dim(truncateStart(child.text, availableWidth - getMaxWidth([phase]) - 1))}`;

  if (isWide) {
    const progressBar = renderProgressBar(
      contextRatio ?? 0,
      5,
      (contextRatio ?? 0) > USAGE_WARNING_RATIO ? yellow : cyan,
    );
    const metricCells = [
      elapsedText.padStart(7),
      `${progressBar} ${contextText.padStart(4)}`,
      cpuText.padStart(4),
      memoryStyle(memoryText.padStart(10)),
    ];
    return [
      renderWideChildRow(
        [name, formatRoleAndModel(child), attempt, renderActivity, metricCells.join("  ")],
        children,
        width,
      ),
    ];
  }
  const metricsText = `${elapsedText} ${dim("ctx")} ${contextText.padEnd(3)} ${dim("cpu")} ${cpuText.padEnd(4)} ${memoryStyle(memoryText.padStart(9))}`;
  return [
    alignLeftAndRight(name, `${toSingleLine(formatRoleAndModel(child), Math.floor(width / 2.5))} ${attempt}`, width),
    alignLeftAndRight(`  ${renderActivity(width - getMaxWidth([metricsText]) - 4)}`, metricsText, width),
  ];
}

export function renderTodoRow({ state }: BoardDataSource, todo: TodoState, depth: number, width: number): string {
  const status = state.getStatus(todo);
  const { symbol, style } = TODO_STATUS_STYLES[status];
  const title = toSingleLine(todo.summary.title, width);
  const name = `${"  ".repeat(Math.min(depth, 8))}${style(symbol)} ${formatShortId(todo.summary.id)} ${status === "closed" ? dim(title) : title}`;
  const availableWidth = Math.floor(width * 0.62);
  return `${fitToWidth(name, availableWidth)}  ${(todo.closed?.concerns.length ? yellow : style)(describeTodoStatus(state, todo))}`;
}

export function renderEventRow({ event, text }: EventLine, width: number): string {
  const isQuestion = event.type === "gave_up" && event.kind === "blocked";
  const style = isQuestion ? yellow : (EVENT_STYLES[event.type] ?? plain);
  return fitToWidth(`  ${dim(formatTimeOfDay(event.at))} ${style(text.replace(/^TODO-/, ""))}`, width);
}

type ChildCells = readonly [
  name: string,
  roleAndModel: string,
  attempt: string,
  activity: string | ((availableWidth: number) => string),
  metrics: string,
];

function renderWideChildRow(
  [name, roleAndModel, attempt, activity, metricsText]: ChildCells,
  children: readonly ChildActivity[],
  width: number,
): string {
  const roleColumnWidth = Math.min(32, Math.max(14, getMaxWidth(children.map(formatRoleAndModel))));
  const leftCells = `${fitToWidth(name, Math.floor(width * 0.24))}  ${fitToWidth(roleAndModel, roleColumnWidth)}  ${fitToWidth(attempt, 3)}  `;
  const availableWidth = width - getMaxWidth([leftCells]) - getMaxWidth([metricsText]) - 2;
  return `${leftCells}${fitToWidth(typeof activity === "string" ? activity : activity(availableWidth), availableWidth)}  ${metricsText}`;
}

function formatRoleAndModel({ role, model }: ChildActivity): string {
  return toSingleLine(`${role} ${stripModelProvider(model)}`);
}

function formatShortId(id: string): string {
  return dim(id.slice(0, ID_COLUMNS));
}

/** Returns the end of `text` that fits in `width`, which for a streaming reply is the latest output. */
function truncateStart(text: string, width: number): string {
  if (width < 4) return "";
  const line = toSingleLine(text);
  let tail = line.slice(-width).toWellFormed();
  while (getMaxWidth([tail]) >= width) tail = [...tail].slice(2).join("");
  return tail.length < line.length ? `…${tail}` : tail;
}
