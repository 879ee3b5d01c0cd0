/** Runs check commands in workspaces. Every check of a run goes through it. */
import { replacePath } from "../child/prompts/task-prompt.ts";
import type { EmitEvent } from "../journal/events.ts";
import { type CommandResult, formatCommandResult } from "../process/shell.ts";
import { toSingleLine } from "../system/text.ts";
import type { WorkspacePool } from "../workspace/pool.ts";
import { SetupError, type Workspace } from "../workspace/workspace.ts";
import { condenseCheckOutput } from "./check-output.ts";
import type { AttemptFailure } from "./submission.ts";

export interface CheckRunnerOptions {
  readonly checkout: string;
  readonly timeoutMs: number;
  readonly projectCommand: string | undefined;
  readonly workspaces: WorkspacePool;
  readonly emit: EmitEvent;
}

export interface CheckRequest {
  readonly todoId: string;
  readonly commit: string;
  /** Undefined and repeated entries are skipped. */
  readonly commands: readonly (string | undefined)[];
  /** It is reset to `commit`. By default a workspace is acquired from the pool. */
  readonly workspace?: Workspace;
  readonly signal: AbortSignal;
  readonly onStart?: (command: string) => void;
}

export interface CheckResults {
  readonly passedCommands: readonly string[];
  readonly failure?: AttemptFailure;
  /** Undefined if the failure is that of installing the dependencies. */
  readonly failedCommand?: string;
  /** The ignored files that a child had written, which were removed before `failedCommand` ran. */
  readonly removedPaths: readonly string[];
}

export interface QuickCheckResult {
  readonly passed: boolean;
  /** Condensed. Empty if the check passed. */
  readonly output: string;
}

/** A check that takes longer is not run for feedback. */
const QUICK_CHECK_TIMEOUT_MS = 5000;
const MAX_QUICK_OUTPUT_CHARS = 1200;
const MAX_JOURNALLED_CHARS = 4000;
/** Fits the smallest context window, and has space for a test runner's first failure and its totals. */
const MAX_FEEDBACK_CHARS = 3500;

export class CheckRunner {
  readonly #options: CheckRunnerOptions;
  /** Whether the latest check of any todo was slow. The checks of the other todos are then assumed to be slow too. */
  #areTodoChecksSlow = false;

  constructor(options: CheckRunnerOptions) {
    this.#options = options;
  }

  /** Runs the commands in order until one fails, each on a clean checkout of `commit`, and journals the results. */
  async checkCommit(request: CheckRequest): Promise<CheckResults> {
    const { commit, signal, onStart } = request;
    const { workspaces } = this.#options;
    const passedCommands: string[] = [];
    let removedPaths: string[] = [];
    let { workspace } = request;
    try {
      for (const command of new Set(request.commands.filter((command) => command !== undefined))) {
        // Reset before each command, because a check may change files, as a formatter does.
        if (workspace) removedPaths = removedPaths.concat(await workspace.reset(commit, signal));
        else workspace = await workspaces.acquire(commit, signal);
        onStart?.(command);
        const failure = await this.#runAndRecord(command, workspace, request);
        if (failure) return { passedCommands, failure, failedCommand: command, removedPaths };
        passedCommands.push(command);
      }
      return { passedCommands, removedPaths: [] };
    } catch (error) {
      if (!(error instanceof SetupError)) throw error;
      const reason = "its dependencies cannot be installed";
      return { passedCommands, removedPaths: [], failure: { kind: "check", reason, feedback: error.message } };
    } finally {
      if (workspace && !request.workspace) workspaces.release(workspace);
    }
  }

  /** Runs `command` on `commit` in another workspace. The result closes no todo, so it is not journalled. */
  async passesOnCommit(command: string, commit: string, signal: AbortSignal): Promise<boolean> {
    const { workspaces } = this.#options;
    const workspace = await workspaces.acquire(commit, signal);
    return (await this.runCommand(command, workspace, signal).finally(() => workspaces.release(workspace))).passed;
  }

  /** Runs `command` on the current files, as feedback for the model. Undefined if it exceeds `QUICK_CHECK_TIMEOUT_MS`. */
  async runIfQuick(command: string, workspace: Workspace, signal: AbortSignal): Promise<QuickCheckResult | undefined> {
    if (this.#areTodoChecksSlow) return undefined;
    const result = await this.runCommand(command, workspace, signal, QUICK_CHECK_TIMEOUT_MS);
    this.#areTodoChecksSlow = result.terminationReason !== undefined;
    if (this.#areTodoChecksSlow) return undefined;
    if (result.passed) return { passed: true, output: "" };
    const output = replacePath(result.output, workspace.path, ".");
    return { passed: false, output: condenseCheckOutput(output, workspace.path, MAX_QUICK_OUTPUT_CHARS) };
  }

  /** Runs `command` on the current files. That proves nothing about a commit, so it is not journalled. */
  runCommand(
    command: string,
    workspace: Workspace,
    signal: AbortSignal,
    maxTimeoutMs: number = Number.POSITIVE_INFINITY,
  ): Promise<CommandResult> {
    const timeoutMs = Math.min(maxTimeoutMs, this.#options.timeoutMs);
    // A command that names the checkout would test the user's files instead of the workspace.
    const localCommand = replacePath(command, this.#options.checkout, workspace.path);
    return workspace.shell.run(localCommand, { timeoutMs, signal, isRetryable: true });
  }

  async #runAndRecord(
    command: string,
    workspace: Workspace,
    { todoId, commit, signal }: CheckRequest,
  ): Promise<AttemptFailure | undefined> {
    const { checkout, projectCommand, emit } = this.#options;
    const result = await this.runCommand(command, workspace, signal);
    const { passed, durationMs, terminationReason } = result;
    if (command !== projectCommand) this.#areTodoChecksSlow = durationMs > QUICK_CHECK_TIMEOUT_MS;
    const output = passed ? "" : formatCommandResult(result, MAX_JOURNALLED_CHARS);
    emit({ type: "checked", todo: todoId, command, commit, passed, durationMs, output });
    if (passed) return undefined;
    const cause = terminationReason ? `. ${terminationReason.replace(/\.$/, "")}` : "";
    const evidence = replacePath(formatCommandResult(result, MAX_FEEDBACK_CHARS), workspace.path, ".");
    return {
      kind: "check",
      reason: `\`${toSingleLine(command, 120)}\` failed${cause}`,
      feedback: `The check \`${replacePath(command, checkout, ".")}\` failed:\n${evidence}`,
    };
  }
}
