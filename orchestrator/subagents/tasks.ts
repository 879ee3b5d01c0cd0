/** The request and the results of one call of the `subagent` tool. */
import type { ActivityPhase } from "../control/activity.ts";
import type { ReportStatus } from "../journal/events.ts";

export interface Task {
  readonly task: string;
  /** The default is the `coder` mode. */
  readonly mode?: string | undefined;
}

export interface TasksRequest {
  readonly checkout: string;
  /** Chains run concurrently. The tasks of one chain run in order, in the same workspace. */
  readonly chains: readonly (readonly Task[])[];
}

export interface TaskResult {
  readonly title: string;
  /** `skipped` did not start, because an earlier task failed or the call was stopped. */
  readonly status: ReportStatus | "failed" | "stopped" | "skipped";
  readonly summary: string;
}

export interface ChainResult {
  readonly tasks: readonly TaskResult[];
  /** One commit, whose parent is the snapshot of the working tree. Undefined if no file changed. */
  readonly work: { readonly ref: string; readonly files: readonly string[] } | undefined;
}

export interface TasksResult {
  readonly chains: readonly ChainResult[];
  readonly notices: readonly string[];
}

/** The current task of an unfinished chain. `doing` is undefined until the chain starts. */
export interface ChainProgress {
  readonly title: string;
  readonly doing: ActivityPhase | undefined;
}
