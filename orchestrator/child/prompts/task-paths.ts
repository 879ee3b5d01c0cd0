/** Infers from a task's text which files it changes, which it only mentionedReferences, and which its check runs. */
import { existsSync, statSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import type { Git } from "../../git/git.ts";
import { getGrammar, hasKnownFileType } from "../../syntax/languages.ts";
import { extractMentionedPaths } from "./task-prompt.ts";

export interface TaskPaths {
  readonly targetPaths: readonly string[];
  readonly referencePaths: readonly string[];
  /** Existing tests and scripts that the check runs. */
  readonly protectedPaths: readonly string[];
}

const TEST_PATH =
  /(^|\/)(tests?|specs?|__tests__|checks?)\/|(^|\/)(test|check|verify)([_.-][^/]*)$|[._-](test|spec)s?\.\w+$/;
const LIBRARY_NAME = /^(node|next|nuxt|vue|react|three|express)\.js$/i;
/** Matches the text before a path that the task only reads. */
const REFERENCE_PHRASE = String.raw`\b((?<!\b(remove|delete|drop|move|extract)\b[^.;:\n]{0,60})from|see|like|use|uses|using|reuse|import|imports|importing)\b[^.;:\n]{0,60}?\W`;
/** Matches the text before an additional file that the task changes. */
const EDIT_PHRASE = String.raw`\b(add|change|create|describe|document|edit|export|fix|implement|list|mention|modify|move|remove|delete|rename|replace|update|write)\b(?! of )(?:[^.;\n]|\.\S){0,120}?\W`;
/** Matches the text before a test that the task must change. */
const TEST_EDIT_PHRASE = String.raw`\b(add|extend|update)\b[^.;:\n]{0,40}\b(tests?|cases?|assertions?)\b[^.;:\n]{0,40}?\W`;
/** Matches the text before a script that a check executes. */
const EXECUTION_PHRASE = String.raw`(^|[;&|]|\b(sh|bash|node|python3?|ruby|run)( -[\w-]+)*) *(\./)?`;
const MAX_SEARCH_RESULTS = 3;

export async function selectTaskPaths(root: string, git: Git, text: string, check: string): Promise<TaskPaths> {
  const isFile = (path: string): boolean => isExistingFile(root, path);
  const listMentionedFiles = (source: string): string[] =>
    extractMentionedPaths(source).filter(
      (path) => !isAbsolute(path) && !path.startsWith("..") && (isFile(path) || isFileName(path)),
    );
  const modulePaths = (check.match(/\w+(\.\w+)+/g) ?? []).map((name) => `${name.replaceAll(".", "/")}.py`);
  const checkPaths = [...listMentionedFiles(check), ...modulePaths.filter(isFile)];
  const isCheckInput = (path: string): boolean =>
    TEST_PATH.test(path)
      ? !isPrecededBy(TEST_EDIT_PHRASE, path, text)
      : isPrecededBy(EXECUTION_PHRASE, path, check) && !text.includes(path);
  const protectedPaths = checkPaths.filter((path) => isFile(path) && isCheckInput(path));
  const mentionedPaths = listMentionedFiles(text).filter((path) => !protectedPaths.includes(path));
  const hasBareName = mentionedPaths.some((path) => !isFile(path) && !path.includes("/"));
  const trackedPaths = hasBareName ? await git.runAndSplit(["ls-files", "-z"]) : [];
  const resolvePath = (path: string): string => {
    if (isFile(path)) return path;
    const candidates = [...new Set([...trackedPaths, ...mentionedPaths])];
    const matches = candidates.filter((candidate) => candidate !== path && basename(candidate) === path);
    return matches.length === 1 ? (matches[0] as string) : path;
  };
  const firstPath = mentionedPaths.find((path) => !isOnlyReferenced(text, path));
  const isEdited = (path: string): boolean =>
    path === firstPath ||
    (!isOnlyReferenced(text, path) &&
      (isPrecededBy(`${EDIT_PHRASE}(\\./)?`, path, text) || isPrecededBy(String.raw`(^|[.:\n] *)in \W?`, path, text)));
  const mentionedReferences = mentionedPaths.filter((path) => isFile(resolvePath(path)) && !isEdited(path));
  let targetPaths = mentionedPaths.filter((path) => !mentionedReferences.includes(path)).map(resolvePath);
  if (targetPaths.length === 0) targetPaths = await findDefiningFiles(git, text);
  if (targetPaths.length === 0) targetPaths = checkPaths.filter((path) => isFileName(path) && !isCheckInput(path));
  if (targetPaths.length === 0) targetPaths = mentionedReferences.map(resolvePath);
  const referencePaths = [...new Set(mentionedReferences.map(resolvePath))].filter(
    (path) => !targetPaths.includes(path),
  );
  return { targetPaths: [...new Set(targetPaths)], referencePaths, protectedPaths };
}

export function isExistingFile(root: string, path: string): boolean {
  return existsSync(join(root, path)) && statSync(join(root, path)).isFile();
}

function isPrecededBy(phrasePattern: string, path: string, text: string): boolean {
  return new RegExp(phrasePattern + RegExp.escape(path), "i").test(text);
}

function isFileName(path: string): boolean {
  return hasKnownFileType(path) && /^[\w@./-]+$/.test(path) && !LIBRARY_NAME.test(path);
}

function isOnlyReferenced(text: string, path: string): boolean {
  const escapedPath = RegExp.escape(path);
  const referenceCount = text.match(new RegExp(REFERENCE_PHRASE + escapedPath, "gi"))?.length ?? 0;
  return referenceCount >= (text.match(new RegExp(escapedPath, "g"))?.length ?? 0);
}

/** Finds the source files that define a function or class which `text` calls or quotes. */
async function findDefiningFiles(git: Git, text: string): Promise<string[]> {
  const names = [...new Set(text.match(/\b[A-Za-z_]\w+(?=\()|(?<=`)[A-Za-z_]\w+(?=`)/g))].slice(0, 20);
  if (names.length === 0) return [];
  const pattern = `(def|function|class|func|fn|const)( \\([^)]*\\))? +(${names.join("|")})([^[:alnum:]_]|$)`;
  // git grep exits with 1 when nothing matches.
  const paths = await git.runAndSplit(["grep", "-lzIE", "-e", pattern]).catch(() => []);
  return paths.filter((path) => getGrammar(path) && !TEST_PATH.test(path)).slice(0, MAX_SEARCH_RESULTS);
}
