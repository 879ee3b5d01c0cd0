/** The stage that runs the todo's check and the project check on one commit. The merge queue runs it on the rebased one. */
import { raceWithSignal } from "../../system/clock.ts";
import { formatList, toSingleLine } from "../../system/text.ts";
import type { CheckResults, CheckRunner } from "../check-runner.ts";
import type { ProjectCheck } from "../project-check.ts";
import type { AttemptFailure, Candidate, Submission } from "../submission.ts";

export interface SubmissionCheckResults extends CheckResults {
  /** Whether `failure` is that of the project check on a leaf, which counts only once that check is required. */
  readonly isConditional: boolean;
}

export class ChecksStage {
  readonly #runner: CheckRunner;
  readonly #projectCheck: ProjectCheck;
  readonly #epicId: string;

  constructor(runner: CheckRunner, projectCheck: ProjectCheck, epicId: string) {
    this.#runner = runner;
    this.#projectCheck = projectCheck;
    this.#epicId = epicId;
  }

  /** Checks the candidate before it is rebased. */
  async checkCandidate(candidate: Candidate, submission: Submission): Promise<Candidate | AttemptFailure> {
    const failure = this.findFailure(submission, await this.checkCommit(submission, candidate.changeSet.commit));
    return failure ? { ...failure, repairState: candidate.changeSet } : candidate;
  }

  /** A `no_change` report runs the project check only for the epic itself. */
  async checkCommit(
    { getTodo, workspace, observer, report, signal }: Submission,
    commit: string,
  ): Promise<SubmissionCheckResults> {
    const { id, verify } = getTodo();
    const isEpic = id === this.#epicId;
    const commands = [verify, isEpic || report.status !== "no_change" ? this.#projectCheck.command : undefined];
    const onStart = (command: string): void =>
      observer.onPhase({ kind: "checking", detail: toSingleLine(command, 200) });
    const results = await this.#runner.checkCommit({ todoId: id, commit, commands, workspace, signal, onStart });
    const { failure, failedCommand, removedPaths } = results;
    const isConditional = failedCommand !== undefined && failedCommand !== verify && !isEpic;
    if (isConditional) await raceWithSignal(this.#projectCheck.baseline, signal);
    observer.onPhase({ kind: "landing" });
    if (!failure || removedPaths.length === 0) return { ...results, isConditional };
    const hint = `Git ignores ${formatList(removedPaths)}, so what you wrote there cannot land and was removed.`;
    return { ...results, isConditional, failure: { ...failure, feedback: `${failure.feedback}\n${hint}` } };
  }

  /** The result can change while a change set is queued: a steer may arrive, or the project check may become required. */
  findFailure(submission: Submission, { failure, isConditional }: SubmissionCheckResults): AttemptFailure | undefined {
    if (submission.hasPendingSteers()) return { kind: "steered", reason: "you steered it", feedback: "" };
    return isConditional && !this.#projectCheck.isRequired ? undefined : failure;
  }

  listWarnings({ passedCommands }: CheckResults): string[] {
    const { command } = this.#projectCheck;
    if (command === undefined) return passedCommands.length === 0 ? ["it landed without any check"] : [];
    return passedCommands.includes(command) ? [] : [`it landed while \`${command}\` still failed`];
  }
}
