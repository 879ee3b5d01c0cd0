/** The values that go into and come out of verification. */
import type { ConversationObserver } from "../child/conversation-options.ts";
import type { Report } from "../child/results/report.ts";
import type { ChangeSet } from "../git/worktree.ts";
import type { SessionHandle } from "../inference/session-handle.ts";
import type { FailureKind } from "../journal/events.ts";
import type { Todo } from "../todos/todo.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** A child's report on a todo, with what verification needs from the todo's execution. */
export interface Submission {
  readonly report: Report;
  readonly workspace: Workspace;
  /** The kind of each earlier rejection in this attempt. */
  readonly repairs: readonly FailureKind[];
  readonly sessions: SessionHandle;
  readonly observer: ConversationObserver & { onPhase(phase: VerificationPhase): void };
  readonly signal: AbortSignal;
  /** Returns the current version, because the user may edit the todo's check at any time. */
  getTodo(): Todo;
  /** Awaited before each request to a model. */
  beforeRequest(signal: AbortSignal): Promise<void>;
  hasPendingSteers(): boolean;
  /** Takes another snapshot of the workspace, after a stage has changed its files. */
  saveSnapshot(): Promise<ChangeSet | undefined>;
}

export type VerificationPhase =
  { readonly kind: "landing" } | { readonly kind: "checking" | "waiting"; readonly detail: string };

/** A change set that has passed the stages so far. */
export interface Candidate {
  readonly changeSet: ChangeSet;
  readonly commitMessage: string;
  /** What the user should inspect if it lands. */
  readonly warnings: readonly string[];
}

/** Returns the candidate for the next stage, which it may amend, or the reason to reject it. */
export type Stage = (candidate: Candidate, submission: Submission) => Promise<Candidate | AttemptFailure>;

export interface AttemptFailure {
  readonly kind: FailureKind;
  /** One line for the user. */
  readonly reason: string;
  /** The text for the model, with the evidence. Empty if there is none. */
  readonly feedback: string;
  /** What the workspace must contain for a repair, if that differs from what the child left in it. */
  readonly repairState?: { readonly commit: string; readonly base: string };
}

export interface Accepted {
  readonly kind: "accepted";
  /** Undefined for a `no_change` report. */
  readonly commit: string | undefined;
  readonly summary: string;
  readonly warnings: readonly string[];
}

export type SubmissionResult = Accepted | AttemptFailure;
