/** Runs a submission through the stages in order, and lands it if all pass. No claim of the model is trusted. */
import { INFERRED_REPORT } from "../child/results/report.ts";
import { formatCommitMessage } from "../git/history.ts";
import type { ChangeSet } from "../git/worktree.ts";
import type { EmitEvent } from "../journal/events.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import { isResearch } from "../todos/tags.ts";
import { validateSubmission } from "./change-set.ts";
import type { MergeQueue } from "./merge-queue.ts";
import type { ChecksStage, SubmissionCheckResults } from "./stages/checks.ts";
import type { AttemptFailure, Candidate, Stage, Submission, SubmissionResult } from "./submission.ts";

export interface VerifierOptions {
  /** They run before the change set enters the merge queue. */
  readonly stages: readonly Stage[];
  readonly checks: ChecksStage;
  readonly mergeQueue: MergeQueue;
  readonly emit: EmitEvent;
}

export class Verifier {
  readonly #options: VerifierOptions;

  constructor(options: VerifierOptions) {
    this.#options = options;
  }

  /** `changeSet` is undefined if the workspace has no changes. */
  async processSubmission(submission: Submission, changeSet: ChangeSet | undefined): Promise<SubmissionResult> {
    const failure = await validateSubmission(submission, changeSet);
    if (failure) return failure;
    if (changeSet === undefined) return this.#confirmNoChange(submission);

    const { id, title } = submission.getTodo();
    const { summary } = submission.report;
    const warnings = summary === INFERRED_REPORT.summary ? ["the model never said that it had finished"] : [];
    let candidate: Candidate = { changeSet, commitMessage: formatCommitMessage(id, title, summary), warnings };
    for (const runStage of this.#options.stages) {
      const result = await runStage(candidate, submission);
      if ("kind" in result) return result;
      candidate = result;
    }
    return this.#land(candidate, submission);
  }

  async #confirmNoChange(submission: Submission): Promise<SubmissionResult> {
    const { checks, mergeQueue } = this.#options;
    const { summary } = submission.report;
    const todo = submission.getTodo();
    if (todo.verify === undefined && !isResearch(todo)) {
      const reason = `it reported that no change is needed, and the todo has no check to confirm that: ${toSingleLine(summary, 300)}`;
      return { kind: "unproven", reason, feedback: "" };
    }
    const commit = mergeQueue.tip;
    const failure = checks.findFailure(submission, await checks.checkCommit(submission, commit));
    if (failure) return { ...failure, repairState: { commit, base: commit } };
    return { kind: "accepted", commit: undefined, summary, warnings: [] };
  }

  async #land(candidate: Candidate, submission: Submission): Promise<SubmissionResult> {
    const { checks, mergeQueue, emit } = this.#options;
    const { summary } = submission.report;
    const todo = submission.getTodo().id;
    const listWarnings = (results: SubmissionCheckResults): string[] => [
      ...checks.listWarnings(results),
      ...candidate.warnings,
    ];
    const result = await mergeQueue.merge<SubmissionCheckResults, AttemptFailure>({
      changeSet: candidate.changeSet,
      commitMessage: candidate.commitMessage,
      signal: submission.signal,
      checkCommit: (commit, signal) => checks.checkCommit({ ...submission, signal }, commit),
      findFailure: (results) => checks.findFailure(submission, results),
      recordIntent: (commit, results) =>
        emit({
          type: "landing",
          todo,
          commit,
          summary,
          concerns: listWarnings(results),
          passed: results.passedCommands,
        }),
      onBlocked: (reason) => {
        submission.observer.onPhase({ kind: "waiting", detail: reason });
        emit({ type: "notice", todo, text: `waits to land: ${reason}.`, needsUser: true });
      },
    });
    if (result.kind === "landed")
      return { kind: "accepted", commit: result.commit, summary, warnings: listWarnings(result.results) };
    if (result.kind === "failed") return { ...result.failure, repairState: result };
    const paths = formatList(result.paths, 20);
    const advice =
      "Where a file now has <<<<<<< and >>>>>>> lines, edit it to keep both changes and remove those lines.";
    return {
      kind: "conflict",
      reason: `it conflicts in ${paths}`,
      feedback: `Other work has landed, and yours conflicts with it in ${paths}. ${advice}`,
      repairState: result,
    };
  }
}
