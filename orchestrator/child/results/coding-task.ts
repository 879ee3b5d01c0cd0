/** Defines a coding task for the text protocol: the reply format, and the conversion of a reply to a report. */

import { getFenceTag, getGrammar } from "../../syntax/languages.ts";
import { formatList } from "../../system/text.ts";
import type { TextTask } from "../conversation-options.ts";
import { getReplyInstruction } from "../prompts/text-prompt.ts";
import type { EditTarget } from "../protocol.ts";
import { parseReport, type Report } from "./report.ts";

export interface CodingTaskOptions {
  readonly taskText: string;
  readonly targets: readonly EditTarget[];
  /** Whether a reply without code is a valid result, as for a research todo. */
  readonly acceptsProse: boolean;
  /** Returns the number of failed submissions for this task. */
  readonly getFailureCount: () => number;
}

/** The initial output limits. Each failure adds the same amount, because the limit may have caused it. */
const MAX_REPLY_TOKENS = { singleBlock: 1024, default: 4096 };
const ASKS_FOR_DOCSTRINGS =
  /\b(add|write|update|fix|correct|improve|with)\b[^.\n]{0,30}\bdoc(string|test|umentation)|\bdocument\b/i;
/** A reply with thinking takes several times as long, so thinking is enabled only after this many failures. */
const THINKING_AFTER_FAILURES = 2;
/** Retries use a higher temperature, so that they differ from the failed reply. */
const TEMPERATURES = { first: 0.2, retry: 0.6 };

export function createCodingTask(options: CodingTaskOptions): TextTask<Report> {
  const { taskText, targets, acceptsProse, getFailureCount } = options;
  const [target] = targets;
  // Only in source code does a code fence reliably end the block. Markdown, for example, can contain one.
  const isSingleBlock = !acceptsProse && targets.length === 1 && target && getGrammar(target.path);
  const changedPaths = new Set<string>();
  let reminderState: "unsent" | "pending" | "answered" = "unsent";
  return {
    getFormat: () => ({
      singleBlock: isSingleBlock
        ? {
            tag: getFenceTag(target.path),
            firstFunction: target.newFunction,
            functionPrefixes: target.functionPrefixes,
            forbidsDocstrings:
              getGrammar(target.path) === "python" && !target.isNew && !ASKS_FOR_DOCSTRINGS.test(taskText),
          }
        : undefined,
      maxTokens: (isSingleBlock ? MAX_REPLY_TOKENS.singleBlock : MAX_REPLY_TOKENS.default) * (1 + getFailureCount()),
      thinkingLevel: getFailureCount() >= THINKING_AFTER_FAILURES ? "minimal" : undefined,
      temperature: getFailureCount() === 0 ? TEMPERATURES.first : TEMPERATURES.retry,
    }),
    parseReply: (text, editedPaths) => {
      for (const path of editedPaths) changedPaths.add(path);
      const unchangedPaths = targets.map(({ path }) => path).filter((path) => !changedPaths.has(path));
      if (editedPaths.length > 0 && unchangedPaths.length > 0 && reminderState === "unsent") {
        reminderState = "pending";
        return {
          problem: `Saved. If ${formatList(unchangedPaths)} must change too, send that now. Otherwise reply "done".`,
        };
      }
      if (editedPaths.length > 0 || reminderState === "pending") {
        if (reminderState === "pending") reminderState = "answered";
        return { result: { status: "done", summary: `Changed ${formatList([...changedPaths])}.` } };
      }
      if (acceptsProse && text.trim()) return parseReport({ status: "no_change", summary: text });
      return { problem: `Your reply has no code block. ${getReplyInstruction(targets)}` };
    },
  };
}
