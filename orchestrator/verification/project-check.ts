/** The project's own check. It may fail on the base, and is required from the first commit on which it passes. */
import type { RunJournal } from "../journal/run-journal.ts";
import { type CommandResult, formatCommandResult } from "../process/shell.ts";
import type { Settings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import { detectTestCommand } from "../workspace/dependencies.ts";

/** The project check cannot be executed in a workspace, so no result could be trusted. */
export class CannotCheckError extends UserError {
  override name = "CannotCheckError";
}

/** Fits one line of a run's output. */
const MAX_NOTICE_OUTPUT_CHARS = 280;
const MISSING_RUNNER = /No module named '?pytest|Failed to spawn: `|Missing script:/;

export function resolveProjectCheck(settings: Settings, checkout: string): string | undefined {
  return (settings.verify ?? detectTestCommand(checkout)) || undefined;
}

/** Its state is derived from two recorded results: the baseline, and the journal's `landing` events. */
export class ProjectCheck {
  readonly command: string | undefined;
  readonly #journal: RunJournal;
  #passingBase: string | undefined;
  #baseline: Promise<void> = Promise.resolve();

  /** `command` is undefined if the project has no check. */
  constructor(command: string | undefined, journal: RunJournal) {
    this.command = command;
    this.#journal = journal;
  }

  /** Resolves when the result on the base is known, or `runBaseline` has failed. */
  get baseline(): Promise<void> {
    return this.#baseline;
  }

  get lastPassingCommit(): string | undefined {
    return this.#journal.state.lastPassingCommits.get(this.command ?? "") ?? this.#passingBase;
  }

  /** Whether its failure rejects the submission of a leaf. */
  get isRequired(): boolean {
    return this.lastPassingCommit !== undefined;
  }

  /** Finds the result on `base`. It calls `runCommand` unless the previous run's last landing already shows a pass. */
  runBaseline(base: string, runCommand: (command: string) => Promise<CommandResult>): Promise<void> {
    const result = this.#checkBase(base, runCommand);
    this.#baseline = result.catch(() => {});
    return result;
  }

  async #checkBase(base: string, runCommand: (command: string) => Promise<CommandResult>): Promise<void> {
    const { command } = this;
    const { state, emit } = this.#journal;
    if (command === undefined) return;
    const hasPassed = state.lastLanding?.commit === base && state.lastLanding.passed.includes(command);
    const result = hasPassed ? undefined : await runCommand(command);
    if (result === undefined || result.passed) {
      this.#passingBase = base;
      return;
    }
    if (result.exitCode === 126 || result.exitCode === 127 || MISSING_RUNNER.test(result.output)) {
      throw new CannotCheckError(
        `The project's check \`${command}\` cannot run in a fresh worktree:\n${formatCommandResult(result, 1500)}\n` +
          'Set "setup" in .pi/swarm.json to the command that installs what it needs, or name another check with --verify.',
      );
    }
    const text = `\`${command}\` already fails on the base. It is required from the first commit on which it passes, and to close the epic.`;
    emit({ type: "notice", text });
    const tail = toSingleLine(formatCommandResult(result, 4000)).slice(-MAX_NOTICE_OUTPUT_CHARS).toWellFormed();
    const hint = 'If it passes in your checkout, the workspace lacks a file: see "setup" and .worktreeinclude.';
    emit({ type: "notice", text: `${hint} Its output ends: ${tail}` });
  }
}
