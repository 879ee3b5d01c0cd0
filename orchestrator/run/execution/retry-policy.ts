/** Decides what follows each failure. Pure. No other module decides to repair or retry a todo. */
import type { Protocol } from "../../child/protocol.ts";
import type { FailureKind } from "../../journal/events.ts";

/** `attempt` starts a new conversation. `escalate` gives the todo to the planner, which splits it or does it. */
export type RetryAction = "attempt" | "escalate" | "give up";

const MAX_TOOL_REPAIRS = 2;
/** The model does not cause conflicts, and a file that every todo changes causes several. */
const MAX_CONFLICTS = 6;

/**
 * A model in the text protocol corrects a missing import, but mostly repeats wrong logic. So only its first attempt is
 * repaired, once, and the others are new samples.
 */
export function getRepairLimit(protocol: Protocol, failedAttemptCount: number): number {
  return protocol === "tools" ? MAX_TOOL_REPAIRS : Number(failedAttemptCount === 0);
}

/** Whether a failure is sent back to the same conversation. `repairs` lists those that already were. */
export function canRepair(kind: FailureKind, repairs: readonly FailureKind[], repairLimit: number): boolean {
  const countRepairs = (...kinds: FailureKind[]): number => repairs.filter((repair) => kinds.includes(repair)).length;
  switch (kind) {
    case "steered":
    case "tampering":
      return true;
    case "conflict":
      return countRepairs("conflict") < MAX_CONFLICTS;
    case "unfit":
    case "check":
    case "review":
      return countRepairs("unfit", "check", "review") < repairLimit;
    case "derailed":
    case "too_big":
    case "blocked":
    case "unproven":
    case "killed":
      return false;
  }
}

/** Whether no further attempt can resolve the failure. */
export function needsUser(kind: FailureKind): boolean {
  return kind === "blocked" || kind === "unproven" || kind === "killed";
}

/** `failures` has the kind of each failed attempt, oldest first. */
export function getNextRetryAction(failures: readonly FailureKind[], maxAttempts: number): RetryAction {
  return failures.reduce<RetryAction>((previous, kind, index) => {
    if (previous !== "attempt" || needsUser(kind)) return "give up";
    return kind === "too_big" || index + 1 >= maxAttempts ? "escalate" : "attempt";
  }, "attempt");
}
