/** Shows a widget for each active run of the checkout, from any process, and posts the summary when the run exits. */
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Activity } from "../../orchestrator/control/activity.ts";
import { fetchActivity } from "../../orchestrator/control/client.ts";
import { getRunDirectory } from "../../orchestrator/journal/directories.ts";
import type { RunState } from "../../orchestrator/journal/run-state.ts";
import { readLockHolderPid } from "../../orchestrator/system/lock.ts";
import { findCheckout } from "../../orchestrator/system/paths.ts";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { formatTodoId } from "../../orchestrator/todos/todo.ts";
import { findRuns } from "../../orchestrator/view/run-lookup.ts";
import { RunTailer } from "../../orchestrator/view/run-tailer.ts";
import { buildStatusReport } from "../../orchestrator/view/status.ts";
import { describeActionItem, describeActivityPhase, formatStatusHeader } from "../../orchestrator/view/status-text.ts";
import { formatRunSummary } from "../../orchestrator/view/summary.ts";
import type { BackgroundJobs, JobContext } from "./background-jobs.ts";

const REFRESH_INTERVAL_MS = 500;

export function watchRuns(backgroundJobs: BackgroundJobs, ctx: ExtensionContext): void {
  const checkout = backgroundJobs.isClosed ? undefined : findCheckout(ctx.cwd);
  if (checkout === undefined) return;
  for (const { epic, isLocked } of findRuns(checkout)) if (isLocked) watchRun(backgroundJobs, ctx, checkout, epic);
}

export function watchRun(backgroundJobs: BackgroundJobs, ctx: ExtensionContext, checkout: string, epic: string): void {
  if (backgroundJobs.hasJob(epic) || backgroundJobs.isClosed) return;
  backgroundJobs
    .runJob(epic, ctx, (job) => tailRun(checkout, epic, job))
    .then((summary) => backgroundJobs.postMessage(summary, false))
    .catch((error: unknown) => backgroundJobs.reportError(ctx, error));
}

/** Updates the widget until the run exits. Returns the run's summary. */
async function tailRun(checkout: string, epic: string, { signal, showStatus }: JobContext): Promise<string> {
  const runDirectory = getRunDirectory(checkout, epic);
  const tailer = new RunTailer(runDirectory.journal);
  const { state } = tailer;
  for (;;) {
    // A run acquires the lock before it writes `run_started`, so `hasExited` may still describe the previous run.
    const isLocked = readLockHolderPid(runDirectory.lock) !== undefined;
    tailer.readNewEvents();
    if (state.hasExited && !isLocked) break;
    if (state.start && !state.hasExited) showStatus(formatWidgetLines(state, await fetchActivity(state.start)));
    await sleep(REFRESH_INTERVAL_MS, undefined, { signal });
  }
  const summary = formatRunSummary(state);
  return (
    summary.join("\n").trim() ||
    `The run of ${formatTodoId(epic)} was killed. \`/swarm run ${formatTodoId(epic)}\` continues it.`
  );
}

function formatWidgetLines(state: RunState, record: Activity | undefined): string[] {
  const status = buildStatusReport(state, Date.now(), record);
  const formatTodoLabel = (id: string): string =>
    `${formatTodoId(id)} ${toSingleLine(state.todos.get(id)?.summary.title ?? "", 40)}`;
  const actionItems = status.needs.filter(({ kind }) => kind !== "concern");
  return [
    ...formatStatusHeader(status),
    ...status.children.map(({ todo, doing: phase }) => `${formatTodoLabel(todo)}: ${describeActivityPhase(phase)}`),
    ...actionItems.map((actionItem) => `${formatTodoLabel(actionItem.todo)} ${describeActionItem(actionItem)}`),
  ];
}
