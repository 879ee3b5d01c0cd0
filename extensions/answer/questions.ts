/** Extracts the questions from a reply. The reply is sent only to the session's current model. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { getMessageText } from "../shared/session-branch.ts";

export interface Question {
  readonly question: string;
  readonly context?: string | null;
}

const EXTRACTION_PROMPT = `List the questions that the text asks its reader, in order. Reply with JSON only:
{"questions": [{"question": "...", "context": "options or facts needed to answer it, if any"}]}`;

const QuestionList = z.array(
  z.union([
    z.object({ question: z.string(), context: z.string().nullish() }),
    z.string().transform((question) => ({ question })),
  ]),
);
const ExtractionResponse = z.union([
  z.object({ questions: QuestionList }).transform(({ questions }) => questions),
  QuestionList,
]);

/** Throws if the request fails or the response does not match `ExtractionResponse`. */
export async function extractQuestions(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  text: string,
  signal?: AbortSignal,
): Promise<Question[]> {
  if (!ctx.model) throw new Error("no model is selected");
  const messages = [{ role: "user" as const, content: text, timestamp: Date.now() }];
  const reply = await ctx.modelRegistry
    .streamSimple(ctx.model, { systemPrompt: EXTRACTION_PROMPT, messages }, { signal })
    .result();
  if (reply.errorMessage) throw new Error(toSingleLine(reply.errorMessage, 200));
  pi.appendUsage({ kind: "answer", provider: reply.provider, model: reply.model, usage: reply.usage });
  try {
    const json = /[[{].*[\]}]/s.exec(getMessageText(reply).replace(/^.*<\/think>/s, ""))?.[0];
    return ExtractionResponse.parse(JSON.parse(json ?? "")).filter(({ question }) => question.trim());
  } catch {
    throw new Error("the model's response is not a JSON list of questions");
  }
}

/** Returns the lines of `text` that contain a question mark, excluding fenced code blocks. */
export function findQuestionLines(text: string): Question[] {
  return text
    .replace(/```.*?```/gs, "")
    .split("\n")
    .filter((line) => /\?([\s*)]|$)|？/.test(line))
    .map((line) => ({ question: line.replace(/^\s*([-*]|\d+[.)])\s+|\*\*/g, "") }));
}
