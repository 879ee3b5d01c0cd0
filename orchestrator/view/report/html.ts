/** Renders the report as one HTML page, with no scripts and no external resources. */
import prettyMs from "pretty-ms";
import type { RunEvent } from "../../journal/events.ts";
import { formatCount, truncateMiddle } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { formatConfigLabel, formatDateTime, formatTimeOfDay } from "../format.ts";
import type { OpenedRun } from "../run-lookup.ts";
import { describeRunTiming, describeTodoCounts, getOpenTodoCounts } from "../status-text.ts";
import { formatLogHeading, type LogEntry, TodoLog } from "../todo-log.ts";
import {
  type ActionItemGroup,
  describeUsage,
  groupActionItems,
  groupEventsByTodo,
  type ReportData,
  type TodoReport,
} from "./data.ts";
import { renderDependencyGraph } from "./dependency-graph.ts";
import { html, type Markup } from "./markup.ts";
import { REPORT_STYLESHEET } from "./stylesheet.ts";
import { renderTimeline } from "./timeline.ts";

const MAX_TIMELINES = 5;
const MAX_LOG_ENTRY_CHARS = 6000;
/** The limit for all transcripts combined, so that a browser can load the page quickly. */
const MAX_TRANSCRIPT_CHARS = 30_000_000;

export function renderHtmlReport(report: ReportData, { events, state }: OpenedRun): string {
  const eventsByTodo = groupEventsByTodo(events);
  const maxChars = MAX_TRANSCRIPT_CHARS / report.todos.length;
  const todoCards = report.todos.map((todo) =>
    renderTodoCard(todo, new TodoLog(todo.id, state).readNewEvents(eventsByTodo.get(todo.id) ?? []), maxChars),
  );
  const timelines = splitEventsByRun(events).map(
    (runEvents) =>
      html`<p class="note">The run of ${formatDateTime(runEvents[0]?.at ?? 0)}. A server's row shows the number of concurrent requests, excluding failed ones. A bar is an attempt, and its underline a check.</p>${renderTimeline(runEvents, state)}`,
  );
  const graph = renderDependencyGraph(report.todos, report.epic);
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${report.title} · pi-swarm</title><style>${REPORT_STYLESHEET}</style></head><body>
${renderHeader(report)}
${report.needs.length > 0 && html`<h2>Needs you</h2>${groupActionItems(report).map(renderActionItemCard)}`}
${report.nextSteps.length > 0 && html`<h2>Next</h2><pre class="card">${report.nextSteps.join("\n")}</pre>`}
${timelines.length > 0 && html`<h2>Timeline</h2>${timelines}`}
${graph && html`<h2>Dependencies</h2><p class="note">A todo depends on the connected todos to its left. A dashed line leads to its parent. Todos without edges are omitted.</p>${graph}`}
<h2>Todos</h2>${todoCards}
<h2>Configuration</h2><dl class="card">${report.terms.map(({ name, text }) => renderDefinitionRow(formatConfigLabel(name), text))}</dl>
</body></html>
`.source;
}

function renderHeader(report: ReportData): Markup {
  const { epic, title, branch, condition, counts, why, usage, startedAt } = report;
  const openCounts = getOpenTodoCounts(report);
  const visibleStatuses = (["closed", ...openCounts.map(({ status }) => status)] as const).filter(
    (status) => counts[status] > 0,
  );
  return html`<header><small>${formatTodoId(epic)} · ${branch} · ${formatDateTime(startedAt)}</small><h1>${title}</h1>
<p><span class="badge ${condition}">${condition}</span> ${describeTodoCounts(report)}</p>${why && html`<p>${why}</p>`}
<div class="progress">${visibleStatuses.map((status) => html`<i class="${status}" style="flex:${counts[status]}"></i>`)}</div>
<p class="note">${describeRunTiming(report)}. ${describeUsage(usage)}.</p></header>`;
}

function renderActionItemCard({ firstItem: { kind, text }, items, suggestedCommand }: ActionItemGroup): Markup {
  const links = items.map(
    ({ todo, title }, index) => html`${index > 0 && " · "}<a href="#${formatTodoId(todo)}">${title}</a>`,
  );
  return html`<div class="card action-item ${kind}"><h3><span class="badge">${kind}</span> ${links}</h3>
<p>${text}</p><code>${suggestedCommand}</code></div>`;
}

function renderTodoCard(todo: TodoReport, entries: readonly LogEntry[], maxChars: number): Markup {
  const { id, title, standing: status, detail, commit, summary, ref, attempts, checks, usage, depth } = todo;
  const attemptLines = attempts.map(
    (attempt) =>
      html`<div>${attempt.attempt}. ${attempt.role}, <code>${attempt.model}</code>: ${attempt.outcome}</div>`,
  );
  const checkLines = checks.map(
    ({ command, passed, durationMs }) =>
      html`<div class="${passed ? "closed" : "failed"}"><b>${passed ? "passed" : "failed"}</b> <code>${command}</code> in ${prettyMs(durationMs)}</div>`,
  );
  const rows = [
    status !== "closed" && detail !== status && renderDefinitionRow("Status", detail),
    summary && renderDefinitionRow("Summary", summary),
    commit && renderDefinitionRow("Commit", html`<code>${commit.slice(0, 12)}</code>`),
    ref && renderDefinitionRow("Snapshot", html`<code>${ref}</code>`),
    attempts.length > 0 && renderDefinitionRow("Attempts", html`${attemptLines}`),
    checks.length > 0 && renderDefinitionRow("Checks", html`${checkLines}`),
    usage.requests > 0 && renderDefinitionRow("Tokens", describeUsage(usage)),
  ];
  return html`<section class="card todo ${status}" id="${formatTodoId(id)}" style="margin-left:${Math.min(Math.max(0, depth - 1), 4)}rem">
<div class="head"><span class="badge">${status}</span><h3>${title}</h3><small>${formatTodoId(id)}</small></div>
<dl>${rows}</dl>${entries.some(({ kind, text }) => kind !== "event" && text) && renderTranscript(id, entries, maxChars)}</section>`;
}

/** Keeps the last entries that fit in `maxChars`, because they show the outcome. */
function renderTranscript(id: string, entries: readonly LogEntry[], maxChars: number): Markup {
  let remainingChars = maxChars;
  const renderedEntries = entries.toReversed().flatMap((entry) => {
    if (remainingChars <= 0) return [];
    const { at, kind, isError, text } = entry;
    const markup = html`<div class="log-entry ${kind} ${isError && "error"}"><small>${formatTimeOfDay(at)}</small> <b>${formatLogHeading(entry)}</b>${text && html`<pre>${truncateMiddle(text, MAX_LOG_ENTRY_CHARS)}</pre>`}</div>`;
    remainingChars -= markup.source.length;
    return markup;
  });
  const truncationNote =
    renderedEntries.length < entries.length &&
    html`<p class="note">Earlier entries are omitted. <code>pi-swarm logs ${formatTodoId(id)}</code> prints all entries.</p>`;
  return html`<details><summary>Transcript, ${formatCount(entries.length, "entry", "entries")}</summary>${truncationNote}${renderedEntries.reverse()}</details>`;
}

function renderDefinitionRow(name: string, value: Markup | string): Markup {
  return html`<dt>${name}</dt><dd>${value}</dd>`;
}

/** Returns the events of the last `MAX_TIMELINES` runs that started an attempt, newest run first. */
function splitEventsByRun(events: readonly RunEvent[]): RunEvent[][] {
  const runs: RunEvent[][] = [];
  for (const event of events) {
    if (event.type === "run_started") runs.unshift([]);
    runs[0]?.push(event);
  }
  return runs.filter((runEvents) => runEvents.some(({ type }) => type === "attempt_started")).slice(0, MAX_TIMELINES);
}
