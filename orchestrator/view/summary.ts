/** The summary at the end of a run: warnings, landed commits, open todos with reasons, and suggested commands. */
import prettyMs from "pretty-ms";
import type { RunOutcome } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import type { TodoState } from "../journal/todo-state.ts";
import { formatCount, formatList, quoteShellArgument, toSingleLine } from "../system/text.ts";
import { formatTodoId } from "../todos/todo.ts";
import { formatSection } from "./status-text.ts";

const OUTCOME_HEADINGS: Readonly<Record<RunOutcome, string>> = {
  finished: "Finished",
  stuck: "Not finished",
  interrupted: "Interrupted",
  stopped: "Stopped",
  error: "Stopped by an error",
};
const MAX_LISTED_TODOS = 40;

export function formatRunSummary(state: RunState): string[] {
  const { start, end, usage, leaves } = state;
  if (start === undefined || end === undefined) return [];
  const closedTodos = leaves.filter(({ summary }) => summary.isClosed);
  const landedTodos = closedTodos.filter((todo) => todo.closed?.commit);
  const openTodos = [...state.todos.values()].filter(
    (todo) => !todo.summary.isClosed && (todo.gaveUp || state.getChildren(todo.summary.id).length === 0),
  );
  const tokenText = `${formatCount(usage.promptTokens - usage.cachedTokens, "uncached prompt token")}, ${formatCount(usage.outputTokens, "output token")}`;
  const progress = `${closedTodos.length} of ${formatCount(leaves.length, "todo")} closed in ${prettyMs(end.at - start.at)}`;
  return [
    `${OUTCOME_HEADINGS[end.outcome]}: ${progress} (${tokenText}).`,
    ...(end.why ? [toSingleLine(end.why).replace(/^it /, "It ").replace(/\.?$/, ".")] : []),
    ...formatTodoSection(
      "Look at these first",
      closedTodos.filter((todo) => todo.closed?.concerns.length),
      (todo) => `${formatTodoName(todo)}: ${todo.closed?.concerns.join("; ")}`,
    ),
    ...formatTodoSection(
      `Landed on ${start.branch}`,
      landedTodos.toSorted((a, b) => (a.closed?.at ?? 0) - (b.closed?.at ?? 0)),
      (todo) => `${todo.closed?.commit?.slice(0, 8)} ${formatTodoName(todo)}`,
    ),
    ...formatTodoSection(
      "Closed without a change",
      closedTodos.filter((todo) => todo.closed && !todo.closed.commit),
      (todo) => `${formatTodoName(todo)}: ${toSingleLine(todo.closed?.summary ?? "", 200)}`,
    ),
    ...formatTodoSection(
      "Still open",
      openTodos.toSorted((a, b) => Number(!a.gaveUp) - Number(!b.gaveUp)),
      (todo) => `${formatTodoName(todo)}: ${describeOpenReason(state, todo)}`,
    ),
    "",
    ...formatNextSteps(state),
  ];
}

/** Returns the commands to review, merge or continue the run. Empty until the run has ended. */
export function formatNextSteps({ start, end, merged, todos }: RunState): string[] {
  if (start === undefined || end === undefined) return [];
  const range = quoteShellArgument(`${start.target ?? "HEAD"}..${start.branch}`);
  const isUnmerged = !merged && todos.values().some(({ closed }) => closed?.commit);
  return [
    ...(isUnmerged ? [`Review:    git log -p ${range}`, `Merge:     git merge ${start.branch}`] : []),
    ...(end.outcome === "finished" ? [] : [`Continue:  pi-swarm run ${formatTodoId(start.epic)}`]),
  ];
}

/** Returns the reason why `todo` is still open, as a lowercase clause. */
function describeOpenReason(state: RunState, todo: TodoState): string {
  const snapshotSuffix = todo.snapshot ? ` (changes saved at ${todo.snapshot.ref})` : "";
  const { gaveUp, summary } = todo;
  if (gaveUp?.kind === "blocked")
    return `it asks "${toSingleLine(gaveUp.why, 400)}". Answer with \`pi-swarm steer ${formatTodoId(summary.id)} "..."\``;
  if (gaveUp) return toSingleLine(gaveUp.why, 400) + snapshotSuffix;
  const blockers = state.getBlockers(todo).map(formatTodoId);
  const progressText = todo.attempts.length > 0 ? `it was in progress${snapshotSuffix}` : "it has not started";
  return state.getHoldReason(todo) ?? (blockers.length > 0 ? `it waits for ${formatList(blockers, 3)}` : progressText);
}

function formatTodoName({ summary }: TodoState): string {
  return `${formatTodoId(summary.id)} ${toSingleLine(summary.title, 80)}`;
}

function formatTodoSection(
  heading: string,
  todos: readonly TodoState[],
  describeTodo: (todo: TodoState) => string,
): string[] {
  const overflowLines =
    todos.length > MAX_LISTED_TODOS ? [`and ${todos.length - MAX_LISTED_TODOS} more: see \`pi-swarm report\``] : [];
  return formatSection(heading, [
    ...todos.slice(0, MAX_LISTED_TODOS).map((todo) => toSingleLine(describeTodo(todo))),
    ...overflowLines,
  ]);
}
