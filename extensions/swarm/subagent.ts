/** Executes the `subagent` tool: runs the tasks in a subprocess, and formats the results for the model. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import type { TasksMessage } from "../../orchestrator/subagents/main.ts";
import type { ChainResult, TaskResult, TasksRequest, TasksResult } from "../../orchestrator/subagents/tasks.ts";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { requireCheckout, resolvePackagePath } from "../../orchestrator/system/paths.ts";
import {
  formatCount,
  formatList,
  quoteShellArgument,
  toSingleLine,
  truncateMiddle,
} from "../../orchestrator/system/text.ts";
import { describeActivityPhase } from "../../orchestrator/view/status-text.ts";
import type { BackgroundJobs, JobContext } from "./background-jobs.ts";
import { NODE_EXECUTABLE } from "./node.ts";
import type { SubagentArguments } from "./parameters.ts";

const MAX_TASKS = 16;
/** Limit for all summaries of one call combined, because the caller's context window may be small. */
const MAX_RESULT_CHARS = 16_000;
const STATUS_LABELS: Readonly<Record<TaskResult["status"], string>> = {
  done: "done",
  no_change: "done",
  blocked: "needs an answer",
  too_big: "too big, split it",
  failed: "failed",
  stopped: "stopped by the user",
  skipped: "not started",
};

export async function executeSubagentTool(
  backgroundJobs: BackgroundJobs,
  { tasks, chain, wait }: SubagentArguments,
  signal: AbortSignal | undefined,
  ctx: ExtensionContext,
): Promise<string> {
  if (tasks.length === 0 || tasks.length > MAX_TASKS || tasks.some(({ task }) => task.trim() === ""))
    throw new UserError(`Give from 1 to ${MAX_TASKS} tasks, each with a text that says what to do.`);
  const { cwd } = ctx;
  const checkout = requireCheckout(cwd);
  const request = { checkout, chains: chain ? [tasks] : tasks.map((task) => [task]) };
  // In print mode Pi exits after the model's reply, so a later message would not be delivered.
  const shouldWait = wait || !ctx.hasUI;
  const started = Promise.withResolvers<void>();
  let wasStopped = false;
  const result = backgroundJobs.startStandaloneRun(ctx, async (job) => {
    const stopSignal = AbortSignal.any([job.signal, ...(shouldWait && signal ? [signal] : [])]);
    const outcome = await runTasksInSubprocess(request, { ...job, signal: stopSignal }, started.resolve).finally(() => {
      wasStopped = stopSignal.aborted;
    });
    return describeResult(outcome, cwd === checkout ? "git" : `git -C ${quoteShellArgument(checkout)}`);
  });
  if (shouldWait) return result;
  // Wait for the snapshot: the caller must not edit files before it, and a startup error must fail this call.
  await Promise.race([started.promise, result]);
  void result
    .catch((error: unknown) => `The subagents failed: ${getErrorMessage(error)}`)
    .then((text) => backgroundJobs.postMessage(text, !wasStopped));
  return `Started ${formatCount(tasks.length, "task")}. The results will come as a message. Do not wait or check for them.`;
}

async function runTasksInSubprocess(
  request: TasksRequest,
  { signal, showStatus }: JobContext,
  onStart: () => void,
): Promise<TasksResult> {
  showStatus(["Subagents", "starting"]);
  const subprocess = execa(NODE_EXECUTABLE, [resolvePackagePath("dist/tasks.js")], {
    cwd: request.checkout,
    ipc: true,
    serialization: "json",
    buffer: { ipc: false },
    // Detached, so that the subprocess can save the subagents' changes after Pi exits.
    detached: true,
    stdio: ["ignore", "ignore", "pipe"],
    reject: false,
  });
  const messages = subprocess.getEachMessage() as AsyncIterable<unknown> as AsyncIterable<TasksMessage>;
  const sendMessage = (message: object): void => void subprocess.sendMessage(message as never).catch(() => {});
  const requestStop = (): void => sendMessage({});
  sendMessage(request);
  signal.addEventListener("abort", requestStop);
  if (signal.aborted) requestStop();
  let lastMessage: TasksMessage | undefined;
  for await (lastMessage of messages) {
    if (lastMessage.type !== "progress") continue;
    onStart();
    showStatus([
      "Subagents",
      ...lastMessage.chains.map(
        ({ title, doing: phase }) => `${toSingleLine(title, 50)}: ${phase ? describeActivityPhase(phase) : "waiting"}`,
      ),
    ]);
  }
  const { stderr, shortMessage } = await subprocess;
  signal.removeEventListener("abort", requestStop);
  if (lastMessage?.type === "result") return lastMessage.result;
  if (lastMessage?.type === "error") throw new UserError(lastMessage.message);
  throw new UserError(`Their process ended early: ${toSingleLine(stderr || (shortMessage ?? ""), 600)}`);
}

function describeResult({ chains, notices }: TasksResult, gitCommand: string): string {
  const maxSummaryChars = Math.floor(MAX_RESULT_CHARS / chains.flatMap(({ tasks }) => tasks).length);
  const describeChain = ({ tasks, work: changeSet }: ChainResult): string =>
    [
      ...tasks.flatMap(({ title, status, summary }) => [
        `Subagent (${STATUS_LABELS[status]}): ${title}`,
        truncateMiddle(summary, maxSummaryChars),
      ]),
      changeSet
        ? `It changed ${formatList(changeSet.files, 20)}. That is not checked or applied. To apply it:`
        : "It changed no file.",
      // Unlike cherry-pick, `git apply` accepts files with uncommitted changes, and is atomic.
      changeSet && `${gitCommand} diff-tree -p --binary ${changeSet.ref} | ${gitCommand} apply`,
    ]
      .filter(Boolean)
      .join("\n");
  return [...chains.map(describeChain), ...notices].join("\n\n");
}
