/** Renders the timeline of one run: a row for each model server, and a row of attempts for each workspace. */
import type { EventOf, RunEvent } from "../../journal/events.ts";
import { RunState } from "../../journal/run-state.ts";
import type { AttemptState } from "../../journal/todo-state.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { formatDuration, formatPercent } from "../format.ts";
import { describeAttemptOutcome } from "./data.ts";
import { html, type Markup } from "./markup.ts";

interface TimeSpan {
  readonly from: number;
  readonly to: number;
}

const COLUMN_COUNT = 300;
const TICK_COUNT = 5;

/** `events` are the events of one run, from its `run_started`. `epicState` covers all runs, and provides the titles. */
export function renderTimeline(events: readonly RunEvent[], epicState: RunState): Markup {
  const runSpan = { from: events[0]?.at ?? 0, to: events.at(-1)?.at ?? 0 };
  const requests = events.filter((event) => event.type === "request");
  const serverRows = [...Map.groupBy(requests, ({ server }) => server)].map(([serverName, serverRequests]) =>
    renderServerRow(serverName, serverRequests, runSpan),
  );
  // An attempt that a later run resumed has a bar in both timelines, so only this run's events are reduced.
  const runState = new RunState();
  for (const event of events) runState.apply(event);
  const attempts = runState.attempts.sort((left, right) => left.activatedAt - right.activatedAt);
  const workspaceRows = [...Map.groupBy(attempts, ({ start }) => start.lane).values()].map(
    (workspaceAttempts, index) =>
      html`<span>workspace ${index + 1}</span><div class="track">${workspaceAttempts.map((attempt) => renderAttemptBar(attempt, runSpan, epicState))}</div>`,
  );
  const ticks = Array.from({ length: TICK_COUNT }, (_, index) =>
    formatDuration((index * (runSpan.to - runSpan.from)) / (TICK_COUNT - 1)),
  );
  return html`<div class="timeline card">${serverRows}${workspaceRows}
<span></span><div class="ticks">${ticks.map((tick) => html`<span>${tick}</span>`)}</div></div>`;
}

function renderAttemptBar(attempt: AttemptState, runSpan: TimeSpan, epicState: RunState): Markup {
  const { start, end } = attempt;
  const attemptSpan = { from: attempt.activatedAt, to: end?.at ?? runSpan.to };
  const todo = epicState.getTodo(start.todo);
  const { title } = todo.summary;
  const outcome = describeAttemptOutcome(attempt);
  const checkSpans = todo.checks
    .filter((check) => check.at > attemptSpan.from && check.at <= attemptSpan.to)
    .map((check) => ({ from: check.at - check.durationMs, to: check.at }));
  const tooltip = `${formatTodoId(start.todo)} ${title}\nAttempt ${start.attempt}, ${formatDuration(attemptSpan.to - attemptSpan.from)}: ${outcome}`;
  const checkMarkers = checkSpans.map((check) => html`<i style="${formatPositionStyle(check, attemptSpan)}"></i>`);
  return html`<a class="bar ${getBarCssClass(end)}" href="#${formatTodoId(start.todo)}" title="${tooltip}" style="${formatPositionStyle(attemptSpan, runSpan)}">${checkMarkers}<span>${title}</span></a>`;
}

function getBarCssClass(end: AttemptState["end"]): string {
  if (end?.type === "gave_up") return end.kind === "blocked" ? "blocked" : "failed";
  return end?.type === "attempt_failed" ? "failed" : end?.type === "closed" ? "closed" : "waiting";
}

/** The height of the chart is the number of concurrent requests, averaged over each column. */
function renderServerRow(serverName: string, requests: readonly EventOf<"request">[], runSpan: TimeSpan): Markup {
  const spans = requests.map(({ at, durationMs }) => ({ from: Math.max(runSpan.from, at - durationMs), to: at }));
  const columnMs = (runSpan.to - runSpan.from || 1) / COLUMN_COUNT;
  const concurrencyByColumn = new Array<number>(COLUMN_COUNT).fill(0);
  for (const span of spans) {
    const from = (span.from - runSpan.from) / columnMs;
    const to = (span.to - runSpan.from) / columnMs;
    for (let column = Math.floor(from); column < Math.min(to, COLUMN_COUNT); column++)
      concurrencyByColumn[column] =
        (concurrencyByColumn[column] ?? 0) + Math.min(to, column + 1) - Math.max(from, column);
  }
  const maxConcurrency = Math.max(1, ...concurrencyByColumn);
  const pathSegments = concurrencyByColumn
    .map((concurrency, column) => `V${(1 - concurrency / maxConcurrency).toFixed(2)}H${column + 1}`)
    .join("");
  return html`<span>${serverName}<small>busy ${formatPercent(computeCoveredMs(spans) / (columnMs * COLUMN_COUNT))}</small></span>
<svg class="load" viewBox="0 0 ${COLUMN_COUNT} 1" preserveAspectRatio="none" role="img" aria-label="Requests at ${serverName}"><path d="M0 1${pathSegments}V1Z"/></svg>`;
}

function computeCoveredMs(spans: readonly TimeSpan[]): number {
  let coveredMs = 0;
  let coveredUntil = 0;
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    coveredMs += Math.max(0, to - Math.max(from, coveredUntil));
    coveredUntil = Math.max(coveredUntil, to);
  }
  return coveredMs;
}

function formatPositionStyle({ from, to }: TimeSpan, container: TimeSpan): string {
  const formatCssPercent = (durationMs: number): string =>
    `${((100 * durationMs) / (container.to - container.from || 1)).toFixed(2)}%`;
  return `left:${formatCssPercent(from - container.from)};width:${formatCssPercent(to - from)}`;
}
