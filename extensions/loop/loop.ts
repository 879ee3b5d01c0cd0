/** The loop's session entry, and its formatting for the model and for the user. */
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { getLastCustomEntryData } from "../shared/session-branch.ts";

export interface Loop {
  readonly active: boolean;
  readonly mode: "tests" | "custom" | "self";
  /** The test command in `tests` mode, or the user's exit condition in `custom` mode. */
  readonly condition: string;
  /** Number of completed iterations. */
  readonly loopCount: number;
  readonly turnsUsed: number;
  readonly turnCap: number;
}

export function getLoop(branch: readonly SessionEntry[]): Loop | undefined {
  const loop = getLastCustomEntryData<Loop>(branch, "loop-state");
  // Ignore entries without `turnCap`: other loop extensions write the same entry type.
  return loop?.turnCap ? loop : undefined;
}

export function buildLoopPrompt({ mode, condition }: Loop): string {
  switch (mode) {
    case "tests":
      return `Make this command pass: ${condition}\nFix the cause of each failure. Do not delete, skip or weaken tests. It is run for you whenever you stop.`;
    case "custom":
      return `Keep working until this holds: ${condition}\nCheck it with a tool. When it holds, call signal_loop_success.`;
    case "self":
      return "Keep working on the task. When all of it is done and checked, call signal_loop_success.";
  }
}

export function formatLoopStatus({ mode, condition, loopCount, turnsUsed, turnCap }: Loop): string {
  const conditionSummary = toSingleLine(condition, 60);
  const exitCondition = { tests: `${conditionSummary} passes`, custom: conditionSummary, self: "the model is done" }[
    mode
  ];
  return `Looping until ${exitCondition} (iteration ${loopCount + 1}, ${turnsUsed}/${turnCap} turns)`;
}
