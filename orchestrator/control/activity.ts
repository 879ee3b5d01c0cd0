/** The state that changes too often to be journalled. A live run returns it on request, and `status --json` prints it. */
import type { Phase } from "../child/watchdog.ts";
import type { ServerSnapshot } from "../inference/interface.ts";

/** What a todo's conversation or verification is doing. */
export type ActivityPhase =
  | Phase
  | { readonly kind: "setting up" | "landing" }
  | { readonly kind: "checking" | "waiting"; readonly detail: string };

export interface ChildActivity {
  readonly todo: string;
  readonly role: string;
  readonly model: string;
  readonly doing: ActivityPhase;
  readonly sinceAt: number;
  /** The tail of the reply that is being generated. */
  readonly text: string;
  readonly contextTokens: number;
  readonly windowTokens: number;
  /** Cumulative. */
  readonly cpuMs: number;
  readonly memoryBytes: number;
  readonly memoryLimitBytes: number;
}

export interface Activity {
  readonly children: readonly ChildActivity[];
  readonly servers: readonly ServerSnapshot[];
}
