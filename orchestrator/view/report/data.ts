/** The data of a report in any format: the run's status, and each todo's attempts, checks and token usage. */
import type { ConfigEntry, EventOf, RunEvent, TodoSummary } from "../../journal/events.ts";
import type { TodoStatus } from "../../journal/run-state.ts";
import type { AttemptState, Usage } from "../../journal/todo-state.ts";
import { formatCount, toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { formatDuration, formatPercent } from "../format.ts";
import type { OpenedRun } from "../run-lookup.ts";
import { type ActionItem, buildStatusReport, type StatusReport } from "../status.ts";
import { describeTodoStatus } from "../status-text.ts";
import { formatNextSteps } from "../summary.ts";

export interface AttemptReport extends Pick<EventOf<"attempt_started">, "attempt" | "role" | "model" | "session"> {
  /** A lowercase clause, such as "landed". */
  outcome: string;
}

export interface TodoReport extends Pick<TodoSummary, "id" | "title" | "parent" | "dependsOn"> {
  readonly depth: number;
  /** The todo's status. The field names in this module are part of the `report --json` format. */
  readonly standing: TodoStatus;
  readonly detail: string;
  readonly commit: string | undefined;
  readonly summary: string | undefined;
  readonly ref: string | undefined;
  readonly attempts: readonly AttemptReport[];
  readonly checks: readonly Pick<EventOf<"checked">, "command" | "passed" | "durationMs">[];
  readonly usage: Usage;
}

export interface ReportData extends Omit<StatusReport, "children"> {
  readonly startedAt: number;
  /** The run's configuration lines. */
  readonly terms: readonly ConfigEntry[];
  /** The usage of the latest run only. The usage of each todo covers all runs. */
  readonly usage: Usage;
  readonly nextSteps: readonly string[];
  readonly todos: readonly TodoReport[];
}

export interface ActionItemGroup {
  readonly firstItem: ActionItem;
  readonly items: readonly ActionItem[];
  /** The shell command that answers or inspects the items. */
  readonly suggestedCommand: string;
}

export function buildReportData({ state, start }: OpenedRun): ReportData {
  const { children: _children, ...status } = buildStatusReport(state, Date.now());
  const todos = state.tree.map(({ todo, depth }): TodoReport => {
    const { id, title, parent, dependsOn } = todo.summary;
    return {
      id,
      title: toSingleLine(title),
      parent,
      dependsOn,
      depth,
      ref: todo.snapshot?.ref,
      usage: todo.usage,
      standing: state.getStatus(todo),
      detail: describeTodoStatus(state, todo),
      commit: todo.closed?.commit,
      summary: todo.closed?.summary,
      attempts: todo.attempts.map(buildAttemptReport),
      checks: todo.checks.map(({ command, passed, durationMs }) => ({ command, passed, durationMs })),
    };
  });
  return {
    ...status,
    startedAt: start.at,
    terms: start.terms,
    usage: state.usage,
    nextSteps: formatNextSteps(state),
    todos,
  };
}

export function groupEventsByTodo(events: readonly RunEvent[]): Map<string | undefined, RunEvent[]> {
  return Map.groupBy(events, (event) => ("todo" in event ? event.todo : undefined));
}

export function describeAttemptOutcome({ end }: AttemptState): string {
  if (end === undefined) return "not ended";
  if (end.type === "closed") return end.commit ? "landed" : "closed without a change";
  if (end.type === "split") return `split into ${formatCount(end.into.length, "todo")}`;
  return end.type === "gave_up" && end.kind === "blocked" ? "asked a question" : toSingleLine(end.why, 300);
}

export function describeUsage({ requests, promptTokens, cachedTokens, outputTokens, requestMs }: Usage): string {
  const promptText = `${formatCount(promptTokens - cachedTokens, "uncached prompt token")} (${formatPercent(cachedTokens / promptTokens || 0)} cached)`;
  return `${formatCount(requests, "request")}, ${promptText}, ${formatCount(outputTokens, "output token")}, ${formatDuration(requestMs)} of model time`;
}

/** Groups warnings with identical text, because in a project without a check every todo has the same warning. */
export function groupActionItems({ needs, todos }: ReportData): ActionItemGroup[] {
  const commits = new Map(todos.map(({ id, commit }) => [id, commit?.slice(0, 8)]));
  return [...Map.groupBy(needs, (item) => (item.kind === "concern" ? item.text : item)).values()].map((items) => {
    const firstItem = items[0] as ActionItem;
    const landedCommits = items.flatMap(({ todo }) => commits.get(todo) ?? []);
    const inspectCommand =
      landedCommits.length > 0
        ? `git show ${landedCommits.join(" ")}`
        : `pi-swarm logs ${formatTodoId(firstItem.todo)}`;
    return {
      firstItem,
      items,
      suggestedCommand:
        firstItem.kind === "question" ? `pi-swarm steer ${formatTodoId(firstItem.todo)} "your answer"` : inspectCommand,
    };
  });
}

function buildAttemptReport(state: AttemptState): AttemptReport {
  const { attempt, role, model, session } = state.start;
  return { attempt, role, model, session, outcome: describeAttemptOutcome(state) };
}
