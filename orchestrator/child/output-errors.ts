/** Detects and classifies errors in model output, and defines the correction prompt for each. */
import { hash } from "node:crypto";
import { joinTextParts, type Reply } from "./pi/rpc-messages.ts";

export interface ModelOutputError {
  /** Shown to the user, and to the model in the next attempt. */
  readonly description: string;
  readonly correctionPrompt: string;
  /** Whether the reply was an incomplete change. A passing check then does not imply that the task is complete. */
  readonly isInterrupted?: boolean;
}

/** Thresholds on the number of consecutive requests whose tool calls were all repeats. */
const LOOP_THRESHOLDS = { corrections: [2, 4], abort: 6 };
/** Durations, times and memory addresses, which differ between otherwise identical command outputs. */
const VOLATILE_OUTPUT = /\d+(\.\d+)? ?(ms|s|sec\w*)\b|duration\w*:? [\d.]+|\d\d:\d\d:\d\d(\.\d+)?|0x[\da-f]+/gi;
const CALL_AS_TEXT =
  /<\/?(tool_call|function|invoke)\b|\[TOOL_CALLS\]|"name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)"|^\W*(report|write|edit|bash|plan)\s*[({}]/m;

/** Detects repeated calls with identical results. Every earlier step is compared, so a cycle can have any length. */
export class LoopDetector {
  readonly #seenFingerprints = new Set<string>();
  #stepRepeatFlags: boolean[] = [];
  #repeatedRequestCount = 0;

  addStep(tool: string, args: unknown, result: string): void {
    const fingerprint = hash("sha1", JSON.stringify([tool, args, result.replace(VOLATILE_OUTPUT, "")]));
    this.#stepRepeatFlags.push(this.#seenFingerprints.has(fingerprint));
    this.#seenFingerprints.add(fingerprint);
  }

  /** Evaluates the steps added since the previous call, and returns the action to take, if any. */
  evaluateSteps(): "correct" | "abort" | undefined {
    if (this.#stepRepeatFlags.length === 0) return undefined;
    this.#repeatedRequestCount = this.#stepRepeatFlags.every(Boolean) ? this.#repeatedRequestCount + 1 : 0;
    this.#stepRepeatFlags = [];
    if (this.#repeatedRequestCount >= LOOP_THRESHOLDS.abort) return "abort";
    return LOOP_THRESHOLDS.corrections.includes(this.#repeatedRequestCount) ? "correct" : undefined;
  }
}

export function createLoopError(terminalToolNames: string): ModelOutputError {
  return {
    description: "it repeated the same calls with the same results",
    correctionPrompt: `You are repeating calls and getting the same results. Do something different, or call ${terminalToolNames}.`,
  };
}

export const REPETITIVE_OUTPUT: ModelOutputError = {
  description: "it repeated the same text over and over",
  correctionPrompt: "Your reply kept repeating itself and was stopped. Think less, and make your next tool call now.",
};

export const EXCESSIVE_TOOL_CALLS: ModelOutputError = {
  description: "its list of tool calls never ended",
  correctionPrompt:
    "Your reply had too many tool calls and was stopped. None of them ran. Make at most three calls in a reply.",
};

export const REPLY_TIMEOUT: ModelOutputError = {
  description: "one reply passed its deadline",
  correctionPrompt:
    "Your reply took too long and was stopped. Think less, and write large files in several smaller calls.",
};

export const UNPARSABLE_CALL: ModelOutputError = {
  description: "the server could not parse its tool call",
  correctionPrompt: "Your tool call was malformed and did not run. Make one short call, with valid JSON arguments.",
};

/** Classifies a reply that ended the turn without a terminal tool call. */
export function classifyOutputError(
  reply: Reply,
  terminalToolNames: string,
  savedCodeBlockPaths: readonly string[],
): ModelOutputError {
  const text = joinTextParts(reply.content);
  if (savedCodeBlockPaths.length > 0) {
    return {
      description: "it wrote code as text",
      correctionPrompt: `Your code was saved in ${savedCodeBlockPaths.join(", ")}. If work is left, do it with your tools. If none is, call ${terminalToolNames}.`,
    };
  }
  if (reply.stopReason === "length") {
    return {
      description: "its reply was cut off",
      isInterrupted: true,
      correctionPrompt:
        "Your reply was too long and was cut off. Think less, and write large files in several smaller calls.",
    };
  }
  if (reply.content.some((part) => CALL_AS_TEXT.test(part.text ?? part.thinking ?? ""))) {
    return {
      description: "it wrote a tool call as text",
      isInterrupted: true,
      correctionPrompt:
        "You wrote a tool call as text, so it did not run. Make it again as a real tool call, in the form of your instructions.",
    };
  }
  if (text.trim() === "") {
    return {
      description: "its reply was empty",
      correctionPrompt: `Your reply was empty. Make your next tool call, or call ${terminalToolNames}.`,
    };
  }
  return {
    description: `it stopped without calling ${terminalToolNames}`,
    correctionPrompt: `Text alone does nothing. If work is left, do it with your tools. If none is, call ${terminalToolNames}.`,
  };
}
