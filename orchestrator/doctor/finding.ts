/** The result of one `doctor` check. `doctor --json` serializes these types unchanged. */
import type { Protocol } from "../child/protocol.ts";
import { getErrorMessage } from "../system/errors.ts";

export interface Finding {
  /** The name of the check, such as "git", or of a role. */
  readonly check: string;
  /** A warning does not prevent a run. A check is skipped if a check that it depends on failed. */
  readonly status: "ok" | "warning" | "failed" | "skipped";
  readonly text: string;
  /** The suggested fix, unless `text` contains it. */
  readonly fix?: string;
  readonly model?: ModelMetrics;
}

export interface ModelMetrics {
  readonly name: string;
  readonly server: string;
  /** The context window available to one conversation. */
  readonly windowTokens: number;
  readonly slots: number;
  /** The protocol in which the model passed, and which runs will use. Absent if it failed. */
  readonly protocol?: Protocol;
  /** Prefill and generation rates. Each is absent without token counts, or if the duration is too short to measure. */
  readonly readTokensPerSecond?: number;
  readonly writeTokensPerSecond?: number;
}

export type FindingReporter = (finding: Finding) => void;

/** Uses the message of `error` unchanged, because the errors that stop a run already state the cause and the fix. */
export function createFailedFinding(check: string, error: unknown): Finding {
  return { check, status: "failed", text: getErrorMessage(error) };
}
