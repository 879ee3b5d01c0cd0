/**
 * Builds the task prompt of the text protocol. The model cannot read files, so the prompt includes the relevant code.
 * It omits other code, which lowers a small model's accuracy and costs prefill time.
 */
import { extractExcerpt, extractSignatures } from "../../syntax/excerpt.ts";
import { getFenceTag, getGrammar, MAX_SOURCE_BYTES } from "../../syntax/languages.ts";
import type { EditTarget } from "../protocol.ts";
import {
  formatCodeBlock,
  formatTodo,
  getCharBudget,
  type PromptSection,
  readWorkspaceFile,
  replacePath,
} from "./task-prompt.ts";

export interface TextPromptInput {
  readonly todo: PromptSection;
  readonly targets: readonly EditTarget[];
  /** Files that the model may use but is not expected to change. */
  readonly referencePaths: readonly string[];
  /** The listing of the project's files, for a todo that has no target file. */
  readonly fileListing: string;
  /** The output of the failing check. Its identifiers select the excerpts. */
  readonly failureOutput: string;
  readonly earlierFailure?: string | undefined;
  /** Replaces the instruction to write code. */
  readonly instruction?: string | undefined;
  readonly workspacePath: string;
  readonly checkout: string;
}

/** A shorter target file is not excerpted. */
const MIN_EXCERPTED_CHARS = 1500;
const MAX_EXCERPT_CHARS = 5000;
/** The fraction of the context window for all files together. */
const FILES_CONTEXT_RATIO = 0.4;

export async function buildTextPrompt(input: TextPromptInput, contextTokens: number): Promise<string> {
  const { todo, targets, fileListing, earlierFailure, instruction, checkout } = input;
  const parts = [
    fileListing && `# The project's files\n${fileListing}`,
    await formatTaskFiles(input, contextTokens),
    replacePath(formatTodo(todo, contextTokens), checkout, ".").trim(),
    earlierFailure && `An earlier answer failed:\n${earlierFailure}`,
    instruction ?? getReplyInstruction(targets),
  ];
  return parts.filter(Boolean).join("\n\n");
}

/** Reference files come first, because sibling todos often share them and the server can cache that prefix. */
export async function formatTaskFiles(input: TextPromptInput, contextTokens: number): Promise<string> {
  const { todo, targets, referencePaths, failureOutput, workspacePath } = input;
  const identifiers = new Set(`${todo.title}\n${todo.text}\n${failureOutput}`.match(/[\p{L}_$][\p{L}\p{N}_$]*/gu));
  const sections = new Map<string, string>();
  let remainingChars = getCharBudget(contextTokens, FILES_CONTEXT_RATIO);
  const targetPaths = targets.map(({ path }) => path);
  for (const path of [...targetPaths, ...referencePaths]) {
    const source = readWorkspaceFile(workspacePath, path, MAX_SOURCE_BYTES);
    if (source === undefined) continue;
    const grammar = getGrammar(path);
    const target = targets.find((candidate) => candidate.path === path);
    const isShortFile = source.length <= Math.min(remainingChars, MIN_EXCERPTED_CHARS);
    // A small model repeats the function bodies in its prompt, so code that it only calls is reduced to signatures.
    const showsSignatures = !target || target.newFunction;
    let excerpt: string | undefined;
    if (grammar && showsSignatures) excerpt = await extractSignatures(grammar, source, identifiers);
    if (grammar && !excerpt && !isShortFile)
      excerpt = await extractExcerpt(grammar, source, identifiers, Math.min(MAX_EXCERPT_CHARS, remainingChars));
    const text = excerpt || source;
    if (text.length > remainingChars) continue;
    remainingChars -= text.length;
    const heading = `# ${excerpt ? "Part of file" : "File"} ${path}`;
    sections.set(path, `${heading}\n${formatCodeBlock(text.trim(), getFenceTag(path))}`);
  }
  return [...referencePaths, ...targetPaths].flatMap((path) => sections.get(path) ?? []).join("\n\n");
}

export function getReplyInstruction(targets: readonly EditTarget[]): string {
  const [target] = targets;
  if (target === undefined || targets.length > 1)
    return "For each file that you change, write its path on one line, then one code block.";
  const { path, isNew, functionPrefixes, newFunction, imports = [] } = target;
  const importLines =
    imports.length > 0 ? ` It can use \`${imports.map(({ statement }) => statement).join(" ")}\`` : "";
  if (functionPrefixes) return "Explain the cause briefly. Then write the one function that has to change, corrected.";
  if (isNew || !getGrammar(path)) return `Write the whole of ${path}.${importLines}`;
  if (newFunction) return `Write only the function ${newFunction}, which is added to ${path}.${importLines}`;
  return `Write only the functions of ${path} that have to change.${importLines}`;
}
