/** The system prompts. They contain no workspace path or todo, so all children of a role share one cacheable prefix. */
import { join } from "node:path";
import { getAgentDirectory } from "../../system/paths.ts";
import { truncateMiddle } from "../../system/text.ts";
import { readText } from "../../system/text-file.ts";
import type { Protocol } from "../protocol.ts";
import { REVIEW_RUBRIC } from "./review-rubric.ts";
import { getCharBudget, replacePath } from "./task-prompt.ts";

export const CODING_TOOLS: readonly string[] = ["write", "edit", "read", "bash"];
export const READ_ONLY_TOOLS: readonly string[] = ["read", "grep", "ls"];

export const PLANNING_INSTRUCTIONS = `A small model will do each todo alone, knowing nothing but its title and body. So:
- Make each one narrow: one or two files, one behaviour.
- Name the exact files, functions and expected results in the body.
- Give each a verify command that fails now and passes once it is done.
- Use depends_on only where a todo needs another's code. Todos that run side by side should not edit the same lines.`;

export type TaskKind = "work" | "plan" | "review";

const TOOL_PROTOCOL_PROMPTS: Readonly<Record<TaskKind, string>> = {
  work: `You are a programmer working alone on one todo, in the project's root folder. Nobody will answer questions.
- Act through tool calls. You can make several in one reply.
- To create a file, call write with its whole content. To change part of one, call edit.
- Write paths as the todo does, never starting with a slash. Files shown with the todo are current: do not read them again.
- Do what the todo asks and no more. Never delete, skip or weaken a test to make it pass.
- Do not use git to commit, branch or push. That is done for you.
- When you have finished, call report. Your work is then checked, and you are told if it fails.`,
  plan: `You split a goal into todos for the project in the current folder. You cannot change files.
Read as little as you need, then call plan once.
${PLANNING_INSTRUCTIONS}`,
  review: REVIEW_RUBRIC,
};

const TEXT_PROTOCOL_PROMPTS: Readonly<Record<TaskKind, string>> = {
  work: "You are an expert programmer. Reply with correct code in a code block. Do not repeat docstrings or unchanged functions. Add no examples, tests or explanation.",
  plan: "You split a programming goal into todos. You reply with JSON only.",
  review: REVIEW_RUBRIC.replace(
    /End by calling the review tool once\./,
    'Reply with JSON only: {"findings": [{"priority", "file", "problem"}], "verdict"}.',
  ),
};

const INSTRUCTION_FILES = ["AGENTS.md", "CLAUDE.md"];
const INSTRUCTIONS_CONTEXT_RATIO = 0.2;

/**
 * Reads the user's and the project's instruction files. Call it once, so that an edit cannot invalidate the prompt
 * cache.
 */
export function readInstructions(checkout: string): string {
  const instructions = [getAgentDirectory(), checkout].map((directory) =>
    INSTRUCTION_FILES.map((name) => readText(join(directory, name)).trim()).find(Boolean),
  );
  return replacePath(instructions.filter(Boolean).join("\n\n"), checkout, ".");
}

/**
 * `shared` is text that all todos of the epic have in common. Some models can resume from the prompt cache only where
 * a user message starts, so it belongs in the system message.
 */
export function buildSystemPrompt(
  taskKind: TaskKind,
  { instructions, shared }: { readonly instructions: string; readonly shared: string },
  { contextTokens, protocol }: { readonly contextTokens: number; readonly protocol: Protocol },
): string {
  const truncatedInstructions = truncateMiddle(instructions, getCharBudget(contextTokens, INSTRUCTIONS_CONTEXT_RATIO));
  const parts = [
    (protocol === "text" ? TEXT_PROTOCOL_PROMPTS : TOOL_PROTOCOL_PROMPTS)[taskKind],
    truncatedInstructions && `# Project instructions\n${truncatedInstructions}`,
    shared,
  ];
  return parts.filter(Boolean).join("\n\n");
}
