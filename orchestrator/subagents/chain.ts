/** A sequence of subagent tasks that run in one workspace. */
import { join } from "node:path";
import type { PromptContext } from "../child/conversation-options.ts";
import { findTaskFiles, type TaskFiles } from "../child/prompts/task-files.ts";
import { assertFitsContextWindow, formatTaskPrompt } from "../child/prompts/task-prompt.ts";
import { buildTextPrompt } from "../child/prompts/text-prompt.ts";
import { createCodingTask } from "../child/results/coding-task.ts";
import { parseReport } from "../child/results/report.ts";
import { GitError } from "../git/git.ts";
import { getAttemptRefPrefix } from "../git/history.ts";
import type { InferenceSession } from "../inference/interface.ts";
import type { SessionHandle } from "../inference/session-handle.ts";
import { ProgressTracker } from "../run/execution/progress-tracker.ts";
import type { StandaloneRun } from "../runtime/standalone-run.ts";
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { ChainProgress, ChainResult, Task, TaskResult } from "./tasks.ts";

type TaskOutcome = Omit<TaskResult, "title">;

const TEXT_INSTRUCTION =
  "If this is a question, answer in plain words. To change a file, write its path on one line, then one code block.";
const TOOLS_INSTRUCTION =
  "Whoever asked for this sees only the summary of your report, so put your whole answer there.";
const MAX_TITLE_CHARS = 80;

export class Chain {
  readonly sessions: SessionHandle;
  currentTask: Task;
  readonly #run: StandaloneRun;
  readonly #number: number;
  readonly #tasks: readonly Task[];
  readonly #progress: ProgressTracker;
  readonly #results: TaskResult[] = [];
  #snapshot: ChainResult["work"];

  constructor(run: StandaloneRun, number: number, tasks: readonly Task[], sessions: SessionHandle) {
    this.sessions = sessions;
    this.currentTask = tasks[0] as Task;
    this.#run = run;
    this.#number = number;
    this.#tasks = tasks;
    const getLaunchWaitReason = (): string | undefined => run.resources.launcher.waitReason;
    this.#progress = new ProgressTracker({ todoId: "", sessions, emit: () => {}, getLaunchWaitReason });
  }

  getProgress(): ChainProgress {
    return { title: formatTitle(this.currentTask), doing: this.#progress.getActivity()?.doing };
  }

  getResult(): ChainResult {
    const tasks = this.#tasks.map(
      (task, index): TaskResult => this.#results[index] ?? { title: formatTitle(task), status: "skipped", summary: "" },
    );
    return { tasks, work: this.#snapshot };
  }

  /** Opens a session before its first `await`. */
  async run(signal: AbortSignal): Promise<ChainResult> {
    const { resources, agents, base } = this.#run;
    using sessions = this.sessions;
    let workspace: Workspace | undefined;
    for (const task of this.#tasks) {
      this.currentTask = task;
      const session = sessions.open(agents.roles.getRole(getTaskRoleName(task)));
      let outcome: TaskOutcome;
      try {
        workspace ??= await resources.workspaces.acquire(base, signal);
        outcome = await this.#runTask(workspace, session, signal);
      } catch (error) {
        if (signal.aborted) outcome = { status: "stopped", summary: "" };
        else if (error instanceof UserError) outcome = { status: "failed", summary: error.message };
        else throw error;
      }
      this.#results.push({ title: formatTitle(task), ...outcome });
      if (workspace && !(await this.#saveSnapshot(workspace))) return this.getResult();
      if (outcome.status !== "done" && outcome.status !== "no_change") break;
    }
    if (workspace) resources.workspaces.release(workspace);
    return this.getResult();
  }

  async #runTask(workspace: Workspace, inferenceSession: InferenceSession, signal: AbortSignal): Promise<TaskOutcome> {
    const { task } = this.currentTask;
    const files = await findTaskFiles(workspace.path, workspace.worktree.git, { text: task, check: undefined });
    workspace.recordChildStart();
    const conversation = this.#run.agents.createConversation({
      taskKind: "work",
      workspace,
      inferenceSession,
      sessionFile: join(this.#run.sessionsDirectory, `${this.#number}-${this.#results.length + 1}.jsonl`),
      resultParsers: { report: parseReport },
      files,
      textTask: createCodingTask({
        taskText: task,
        targets: files.targets,
        acceptsProse: true,
        getFailureCount: () => 0,
      }),
      observer: this.#progress,
    });
    const outcome = await conversation.runUntilResult(
      (context) => this.#buildPrompt(workspace.path, files, inferenceSession.slotAffinityKey, context),
      signal,
    );
    return outcome.kind === "failed" ? { status: "failed", summary: outcome.reason } : outcome.result;
  }

  #buildPrompt(
    workspacePath: string,
    files: TaskFiles,
    slotAffinityKey: string,
    { contextTokens, protocol }: PromptContext,
  ): string | Promise<string> {
    const title = formatTitle(this.currentTask);
    const text = this.currentTask.task === title ? "" : this.currentTask.task;
    assertFitsContextWindow("The task", text, contextTokens);
    const paths = { workspacePath, checkout: this.#run.resources.repository.checkout };
    if (protocol === "text") {
      const earlierResults = this.#results.map((result) => `Result of ${result.title}: ${result.summary}`);
      const todo = { title, text: [text, ...earlierResults].join("\n") };
      const prompt = { ...files, ...paths, todo, fileListing: "", failureOutput: "", instruction: TEXT_INSTRUCTION };
      return buildTextPrompt(prompt, contextTokens);
    }
    const dependencies = this.#results.map((result) => ({ title: result.title, text: result.summary }));
    const prompt = { ...paths, todo: { title, text }, dependencies, slotAffinityKey, instruction: TOOLS_INSTRUCTION };
    return formatTaskPrompt({ ...prompt, ancestors: [], earlierFailures: [], checks: [] }, contextTokens);
  }

  /** False if git cannot store the files. The workspace must then not be released, because it has the only copy. */
  async #saveSnapshot({ worktree, path }: Workspace): Promise<boolean> {
    const { base, name } = this.#run;
    const ref = `${getAttemptRefPrefix(name)}${this.#number}`;
    const message = this.#results.map(({ title, summary }) => `${title}\n\n${summary}\n`).join("\n");
    try {
      const changeSet = await worktree.saveSnapshot({ base, ref, message, excludedPaths: [".pi/todos"] });
      if (!changeSet && this.#snapshot) await worktree.git.run(["update-ref", "-d", ref]);
      this.#snapshot = changeSet && { ref, files: changeSet.changes.map((change) => change.path) };
      return true;
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      const summary = `${error.message}\nIts files are still in ${path}.`;
      this.#results.splice(-1, 1, { title: formatTitle(this.currentTask), status: "failed", summary });
      return false;
    }
  }
}

export function getTaskRoleName({ mode }: Task): string {
  return mode || "coder";
}

function formatTitle({ task }: Task): string {
  return toSingleLine(task, MAX_TITLE_CHARS);
}
