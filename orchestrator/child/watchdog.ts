/** Computes the idle timeout of a child for each phase. Pure. process/shell.ts supervises shell commands. */
import prettyMs from "pretty-ms";

export type Phase =
  /** Waiting for a Pi process, a slot, or a server that is down. No timeout applies. */
  | { readonly kind: "starting" | "queued" | "server down" }
  | { readonly kind: "loading" | "prefill"; readonly tokens: number }
  | { readonly kind: "generating" }
  /** Pi is running a file tool or a role extension's tool, or is between two steps. */
  | { readonly kind: "tool"; readonly detail: string }
  | { readonly kind: "command"; readonly detail: string };

export interface WatchdogLimits {
  readonly stallMs: number;
  readonly replyMs: number;
  readonly commandMs: number;
}

/**
 * Prefill produces no output. At the default `stallMs` of five minutes, this allows about 50 prompt tokens a second.
 */
const PREFILL_TOKENS_PER_STALL_TIMEOUT = 16_000;
const LOADING_STALL_TIMEOUT_COUNT = 2;

/** Returns undefined if no timeout is exceeded. `idleMs` is the time since the child's last message or CPU activity. */
export function getStallReason(
  phase: Phase,
  phaseMs: number,
  idleMs: number,
  limits: WatchdogLimits,
): string | undefined {
  const checkTimeout = (elapsedMs: number, timeoutMs: number, description: string): string | undefined =>
    elapsedMs > timeoutMs ? `${description} for ${prettyMs(Math.round(timeoutMs))}` : undefined;
  switch (phase.kind) {
    case "starting":
    case "queued":
    case "server down":
    case "command":
      return undefined;
    case "loading":
    case "prefill": {
      const timeoutCount =
        1.5 +
        phase.tokens / PREFILL_TOKENS_PER_STALL_TIMEOUT +
        (phase.kind === "loading" ? LOADING_STALL_TIMEOUT_COUNT : 0);
      return checkTimeout(idleMs, limits.stallMs * timeoutCount, "the model did not answer");
    }
    case "generating":
      return checkTimeout(idleMs, limits.stallMs, "the model fell silent");
    case "tool":
      return (
        checkTimeout(idleMs, limits.stallMs, "the child was silent and idle") ??
        checkTimeout(phaseMs, limits.commandMs, "one tool ran")
      );
  }
}

/** Whether time in this phase counts towards the attempt's deadline. */
export function isActivePhase({ kind }: Phase): boolean {
  return kind !== "starting" && kind !== "queued" && kind !== "server down";
}
