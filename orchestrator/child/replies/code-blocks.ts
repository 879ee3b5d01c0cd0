/** Extracts the fenced code blocks of a reply, and determines the target file of each. */
import { basename } from "node:path";
import { Lexer, type Token, type Tokens } from "marked";
import { hasKnownFileType, isTagCompatible } from "../../syntax/languages.ts";

export interface CodeBlock {
  readonly path: string;
  readonly code: string;
}

const PATH = String.raw`((?:[\w@.-]+/)*[\w@-][\w@.-]*\.[a-zA-Z]\w{0,9})`;
const PATH_IN_INFO_STRING = new RegExp(`(?:^|[\\s:="])${PATH}"?$`);
const PATH_AS_HEADING = new RegExp(`(?:^|\\n)[#*\`\\s]*(?:File:?[*\`\\s]+)?${PATH}[*\`:\\s]*$`, "i");
const PATH_AS_COMMENT = new RegExp(`^(?:#|//) *(?:File: *)?${PATH}\\s*\\n`, "i");
const INTRODUCES_OLD_CODE =
  /\b(old|original|current|buggy|before)( (code|version|function|implementation))?( is)?\W*$/i;

/**
 * Returns at most one block for each file: its first, since later ones are usage examples. A block belongs to the path
 * in its info string, in the line above it or in its first comment. Without one it belongs to the first of
 * `targetPaths` that has no block yet and whose file type matches the block's tag.
 */
export function extractCodeBlocks(text: string, targetPaths: readonly string[]): CodeBlock[] {
  const blocks = new Map<string, CodeBlock>();
  let precedingText = "";
  for (const token of flattenTokens(new Lexer().lex(text))) {
    if (token.type !== "code" || token.codeBlockStyle === "indented") {
      if (token.type !== "space") precedingText = token.raw;
      continue;
    }
    const { lang = "", text: content } = token as Tokens.Code;
    const tag = /^[\w+#]*(?![\w./])/.exec(lang)?.[0] ?? "";
    const comment = PATH_AS_COMMENT.exec(content);
    const precedingTail = precedingText.slice(-300);
    const labels = [PATH_IN_INFO_STRING.exec(lang)?.[1], comment?.[1], PATH_AS_HEADING.exec(precedingTail)?.[1]];
    const labelledPath = labels.find((label) => label && hasKnownFileType(label) && isTagCompatible(tag, label));
    const candidates = targetPaths.filter((target) => isTagCompatible(tag, target) && !blocks.has(target));
    const path = labelledPath
      ? (targetPaths.find((target) => target === labelledPath || basename(target) === labelledPath) ?? labelledPath)
      : selectTarget(candidates, precedingText, blocks.size > 0);
    const code = content.slice(comment && comment[1] === labelledPath ? comment[0].length : 0);
    if (path && code.trim() && !INTRODUCES_OLD_CODE.test(precedingTail) && !blocks.has(path))
      blocks.set(path, { path, code: `${code.trimEnd()}\n` });
    precedingText = "";
  }
  return [...blocks.values()];
}

/** Prefers a candidate that `precedingText` mentions. Otherwise returns the first, unless `requiresMention`. */
function selectTarget(
  candidates: readonly string[],
  precedingText: string,
  requiresMention: boolean,
): string | undefined {
  return (
    candidates.find((path) => precedingText.includes(basename(path))) ?? (requiresMention ? undefined : candidates[0])
  );
}

/** Includes the tokens of list items, because models nest code blocks in numbered lists. */
function flattenTokens(tokens: readonly Token[]): Token[] {
  return tokens.flatMap((token) =>
    token.type === "list" ? (token as Tokens.List).items.flatMap((item) => flattenTokens(item.tokens)) : token,
  );
}
