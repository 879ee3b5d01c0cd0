/** Computes the status data of a run. `status`, the board, the report and the hub use it. */
import type { Activity } from "../control/activity.ts";
import type { RunOutcome } from "../journal/events.ts";
import type { ServerThroughput } from "../journal/progress-estimator.ts";
import type { RunState, TodoStatus } from "../journal/run-state.ts";
import type { TodoState } from "../journal/todo-state.ts";
import { toSingleLine } from "../system/text.ts";

/** `killed` means that the process exited without writing `run_ended`. */
export type RunStatus = "running" | "paused" | "killed" | RunOutcome;

export interface RunProgress {
  /** The run's status. The field names in this module are part of the `status --json` format. */
  readonly condition: RunStatus;
  readonly total: number;
  /** Counts leaf todos only. */
  readonly counts: Readonly<Record<TodoStatus, number>>;
  readonly elapsedMs: number;
  readonly leftMs: number | undefined;
}

/** A question, failure or warning that requires action from the user. */
export interface ActionItem {
  readonly todo: string;
  readonly title: string;
  readonly kind: "question" | "failure" | "concern";
  readonly text: string;
}

export type ServerStatus = Partial<Activity["servers"][number]> & ServerThroughput & { readonly server: string };

export interface StatusReport extends RunProgress {
  readonly epic: string;
  readonly title: string;
  readonly branch: string;
  /** The reason why the run ended. */
  readonly why: string | undefined;
  readonly needs: readonly ActionItem[];
  readonly servers: readonly ServerStatus[];
  readonly children: Activity["children"];
}

const ACTION_ITEM_ORDER: readonly ActionItem["kind"][] = ["question", "failure", "concern"];

export function buildStatusReport(state: RunState, now: number, activity?: Activity): StatusReport {
  const { epic = "", branch = "" } = state.start ?? {};
  return {
    epic,
    branch,
    title: toSingleLine(state.todos.get(epic)?.summary.title ?? ""),
    why: state.end?.why,
    ...computeRunProgress(state, countTodosByStatus(state), now),
    needs: getActionItems(state),
    servers: getServerStatuses(state, activity),
    children: activity?.children ?? [],
  };
}

export function countTodosByStatus(state: RunState): RunProgress["counts"] {
  const counts = { closed: 0, blocked: 0, failed: 0, working: 0, landing: 0, ready: 0, waiting: 0, held: 0 };
  for (const todo of state.leaves) counts[state.getStatus(todo)]++;
  return counts;
}

export function computeRunProgress(state: RunState, counts: RunProgress["counts"], now: number): RunProgress {
  const { start, end, estimator, isPaused, hasExited } = state;
  const remainingCount = counts.working + counts.landing + counts.ready + counts.waiting;
  return {
    condition: end?.outcome ?? (hasExited ? "killed" : isPaused ? "paused" : "running"),
    total: Object.values(counts).reduce((total, count) => total + count),
    counts,
    elapsedMs: (end?.at ?? (hasExited ? estimator.lastEventAt : now)) - (start?.at ?? 0),
    leftMs: end || hasExited ? undefined : estimator.estimateRemainingMs(now, remainingCount),
  };
}

/** Sorted by kind: questions, then failures, then warnings about closed todos. */
export function getActionItems(state: RunState): ActionItem[] {
  const actionItems = [...state.todos.values()].flatMap((todo): ActionItem | [] => {
    const { summary, gaveUp } = todo;
    const text = getActionItemText(todo);
    if (!text) return [];
    const kind = summary.isClosed ? "concern" : gaveUp?.kind === "blocked" ? "question" : "failure";
    return { todo: summary.id, title: toSingleLine(summary.title), kind, text: toSingleLine(text) };
  });
  return ACTION_ITEM_ORDER.flatMap((kind) => actionItems.filter((actionItem) => actionItem.kind === kind));
}

/** Returns the warnings of a closed todo, or the question or failure reason of an open one. */
export function getActionItemText({ summary, gaveUp, closed }: TodoState): string | undefined {
  return summary.isClosed ? closed?.concerns.join("; ") : gaveUp?.why;
}

export function getServerStatuses({ estimator }: RunState, activity: Activity | undefined): ServerStatus[] {
  const servers = activity?.servers ?? estimator.servers.map((server) => ({ server }));
  return servers.map((server) => ({ ...server, ...estimator.getThroughput(server.server) }));
}
