/**
 * Formats the task prompt of the tools protocol. Sections that sibling todos share come first, for the prompt cache.
 */
import { readFileSync, realpathSync, statSync } from "node:fs";
import { join, normalize } from "node:path";
import { UserError } from "../../system/errors.ts";
import { isWithin } from "../../system/paths.ts";
import { formatCount, toSingleLine, truncateMiddle } from "../../system/text.ts";
import { CHARS_PER_TOKEN } from "../protocol.ts";

export interface PromptSection {
  readonly title: string;
  readonly text: string;
}

export interface TaskPrompt {
  /** Ordered from the root to the parent. */
  readonly ancestors: readonly PromptSection[];
  /** Makes the server select the slot that has this conversation's prompt cached. */
  readonly slotAffinityKey?: string;
  /** The text of each section is the summary of that dependency. */
  readonly dependencies: readonly PromptSection[];
  readonly earlierFailures: readonly string[];
  readonly todo: PromptSection;
  readonly checks: readonly string[];
  /** Files to include after those that the todo mentions, such as its tests. */
  readonly relatedPaths?: readonly string[];
  /** The output of the first of `checks`, if it fails before the change. */
  readonly checkOutput?: string | undefined;
  /** An additional instruction, for a task other than implementing the todo. */
  readonly instruction?: string | undefined;
  readonly workspacePath: string;
  /** The user's checkout. It is replaced with `.` in the prompt, because the model would otherwise edit files there. */
  readonly checkout: string;
}

/**
 * Fractions of the context window. Each shared section has its own, so it is truncated identically for all siblings.
 */
const CONTEXT_RATIOS = { ancestors: 0.06, dependencies: 0.05, failures: 0.05, todo: 0.2, total: 0.4 };
const MIN_SECTION_CHARS = 200;
const MAX_MENTIONED_PATHS = 200;

export function formatTaskPrompt(prompt: TaskPrompt, contextTokens: number): string {
  const { todo, checks, earlierFailures, checkout } = prompt;
  const dependencies = truncateSections(prompt.dependencies, getCharBudget(contextTokens, CONTEXT_RATIOS.dependencies));
  const summaries = dependencies.map(({ title, text }) => `${title}: ${text}`);
  const maxFailureChars = Math.floor(getCharBudget(contextTokens, CONTEXT_RATIOS.failures) / earlierFailures.length);
  const failures = earlierFailures.map((reason) => truncateMiddle(reason, maxFailureChars));
  const sections = [
    formatAncestors(prompt.ancestors, contextTokens),
    prompt.slotAffinityKey ? `You are worker ${prompt.slotAffinityKey}.` : "",
    formatBulletList("# Already done", summaries),
    formatBulletList("# Earlier attempts failed, and their changes are gone", failures),
    formatTodo(todo, contextTokens),
    checks.length > 0 ? `After you report, this must pass: ${checks.map((check) => `\`${check}\``).join(" and ")}` : "",
    prompt.checkOutput ? `It fails now:\n${prompt.checkOutput}` : "",
    prompt.instruction ?? "",
  ].map((section) => section.trim());
  const text = replacePath(sections.filter(Boolean).join("\n\n"), checkout, ".");
  const mentionedPaths = extractMentionedPaths(replacePath(`${todo.title}\n${todo.text}`, checkout, "."));
  const paths = [...new Set([...mentionedPaths, ...(prompt.relatedPaths ?? [])])];
  const maxFileChars = getCharBudget(contextTokens, CONTEXT_RATIOS.total) - text.length;
  return [text, ...readFileSections(prompt.workspacePath, paths, maxFileChars)].join("\n\n");
}

export function formatAncestors(ancestors: readonly PromptSection[], contextTokens: number): string {
  const sections = truncateSections(ancestors, getCharBudget(contextTokens, CONTEXT_RATIOS.ancestors));
  return sections.map(({ title, text }) => `# Part of: ${title}\n${text}`.trim()).join("\n\n");
}

export function formatTodo({ title, text }: PromptSection, contextTokens: number): string {
  const maxChars = getCharBudget(contextTokens, CONTEXT_RATIOS.todo);
  return `# Your todo: ${toSingleLine(title, 300)}\n${truncateMiddle(text, maxChars)}`;
}

/** Wraps `text` in a code block whose code fence is longer than any in `text`. */
export function formatCodeBlock(text: string, tag: string = ""): string {
  const codeFence = "`".repeat(
    Math.max(2, ...(text.match(/^\s*`{3,}/gm) ?? []).map((match) => match.trim().length)) + 1,
  );
  return `${codeFence}${tag}\n${text}${text.endsWith("\n") ? "" : "\n"}${codeFence}`;
}

/** Returns the number of characters in the fraction `ratio` of the context window. */
export function getCharBudget(contextTokens: number, ratio: number): number {
  return Math.floor(contextTokens * CHARS_PER_TOKEN * ratio);
}

/** Throws a UserError if a task prompt would truncate `text`, because the user could not tell what the model missed. */
export function assertFitsContextWindow(subject: string, text: string, contextTokens: number): void {
  const maxChars = getCharBudget(contextTokens, CONTEXT_RATIOS.todo);
  if (text.length <= maxChars) return;
  throw new UserError(
    `${subject} has ${formatCount(text.length, "character")}, and a context window of ` +
      `${formatCount(contextTokens, "token")} allows at most ${maxChars.toLocaleString("en")}. ` +
      "Shorten it, or move the details into a file of the project and name that file.",
  );
}

/** Replaces each occurrence of the path `directory` in `text` with `replacement`. */
export function replacePath(text: string, directory: string, replacement: string): string {
  const [head = "", ...suffixes] = text.split(directory);
  // If the name continues after `directory`, the path is in a different directory.
  return head + suffixes.map((suffix) => (/^[\w-]|^\.\w/.test(suffix) ? directory : replacement) + suffix).join("");
}

/** Returns the distinct tokens of `text` that could be paths: first the unquoted ones, then those in backticks. */
export function extractMentionedPaths(text: string): string[] {
  const quoted = [...text.matchAll(/`([^`\n]{1,200})`/g)].map(([, path = ""]) => path);
  const tokens = (text.match(/[\p{L}\p{N}_@.+/-]{1,300}/gu) ?? []).map((token) => token.replace(/\.+$/, ""));
  const unquoted = tokens.filter((token) => /[./]|file$|^[A-Z]{4,}$/.test(token));
  const paths = [...unquoted, ...quoted].map((path) => normalize(path.replace(/^@(?=.*\.)/, "")));
  return [...new Set(paths)].slice(0, MAX_MENTIONED_PATHS);
}

/** Skips a file that does not fit, because a model that sees part of a file overwrites the rest. */
function readFileSections(workspacePath: string, paths: readonly string[], maxChars: number): string[] {
  const sections: string[] = [];
  let remainingChars = maxChars;
  for (const path of paths) {
    const text = readWorkspaceFile(workspacePath, path, remainingChars);
    if (text === undefined) continue;
    sections.push(`# File ${path}\n${formatCodeBlock(text)}`);
    remainingChars -= text.length + path.length + 20;
  }
  return sections;
}

/** Returns undefined if the file is missing, larger than `maxBytes`, binary, private or outside `workspacePath`. */
export function readWorkspaceFile(workspacePath: string, path: string, maxBytes: number): string | undefined {
  try {
    const file = realpathSync(join(workspacePath, path));
    const stats = statSync(file);
    // An included .env file may contain secrets, and .git contains the path of the checkout.
    const isPrivate =
      !isWithin(realpathSync(workspacePath), file) ||
      /(^|\/)\.(git|env(\.(?!example|sample|template)[\w.]+)?)$/.test(path);
    if (isPrivate || !stats.isFile() || stats.size > maxBytes) return undefined;
    const text = readFileSync(file, "utf8");
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Divides `maxChars` equally, and omits the last sections if each would get less than `MIN_SECTION_CHARS`. */
function truncateSections(sections: readonly PromptSection[], maxChars: number): PromptSection[] {
  const retained = sections.slice(0, Math.max(1, Math.floor(maxChars / MIN_SECTION_CHARS)));
  return retained.map(({ title, text }) => ({
    title: toSingleLine(title, 120),
    text: truncateMiddle(text.trim(), Math.floor(maxChars / retained.length)),
  }));
}

function formatBulletList(heading: string, items: readonly string[]): string {
  return items.length > 0 ? [heading, ...items.map((item) => `- ${item}`)].join("\n") : "";
}
