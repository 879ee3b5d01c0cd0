/** Describes the target files of a task: whether each exists, and the function to add or fix in it. */
import type { Git } from "../../git/git.ts";
import { type ImportSuggestion, listImports } from "../../syntax/imports.ts";
import { getGrammar, MAX_SOURCE_BYTES } from "../../syntax/languages.ts";
import { flattenOutline, readOutline } from "../../syntax/outline.ts";
import type { EditTarget } from "../protocol.ts";
import { isExistingFile, selectTaskPaths, type TaskPaths } from "./task-paths.ts";
import { readWorkspaceFile } from "./task-prompt.ts";

export interface TaskFiles extends Omit<TaskPaths, "targetPaths"> {
  readonly targets: readonly EditTarget[];
  /** Whether the task reports a bug in its only target, which then has `functionPrefixes`. */
  readonly isBugReport: boolean;
}

export interface TaskDescription {
  /** The title and body. */
  readonly text: string;
  readonly check: string | undefined;
}

const NEW_CODE_TITLE = /^(add|write|implement|create)\b/i;
const BUG_REPORT = /\b(bug|expected|instead of|wrong|incorrect|raises|throws|crash(es)?|off by one)\b/i;

export async function findTaskFiles(root: string, git: Git, { text, check = "" }: TaskDescription): Promise<TaskFiles> {
  const { targetPaths, referencePaths, protectedPaths } = await selectTaskPaths(root, git, text, check);
  const isBugReport = check !== "" && targetPaths.length === 1 && BUG_REPORT.test(text) && !NEW_CODE_TITLE.test(text);
  const describeTarget = async (path: string): Promise<EditTarget> => ({
    path,
    isNew: !isExistingFile(root, path),
    functionPrefixes: isBugReport ? await listFunctionPrefixes(root, path) : undefined,
    newFunction: await findNewFunction(root, path, text),
    imports: await listMentionedImports(root, path, referencePaths, text),
  });
  const targets = await Promise.all(targetPaths.map(describeTarget));
  return { targets, referencePaths, protectedPaths, isBugReport: targets[0]?.functionPrefixes !== undefined };
}

async function listFunctionPrefixes(root: string, path: string): Promise<string[] | undefined> {
  const grammar = getGrammar(path);
  const source = grammar && readWorkspaceFile(root, path, MAX_SOURCE_BYTES);
  if (!source) return undefined;
  const functions = flattenOutline(await readOutline(grammar, source)).filter(({ kind }) => kind === "function");
  const prefixes = functions.map(({ coreStart, name }) =>
    source.slice(coreStart, source.indexOf(name, coreStart) + name.length),
  );
  return prefixes.length > 0 ? [...new Set(prefixes)] : undefined;
}

/** Returns the function that the title adds. Returns undefined if the title mentions a name that the file defines. */
async function findNewFunction(root: string, path: string, text: string): Promise<string | undefined> {
  const grammar = getGrammar(path);
  const source = grammar && readWorkspaceFile(root, path, MAX_SOURCE_BYTES);
  const title = text.split("\n")[0] ?? "";
  if (!source || !NEW_CODE_TITLE.test(title)) return undefined;
  const definedNames = flattenOutline(await readOutline(grammar, source)).map(({ name }) => name);
  const titleIdentifiers: string[] = title.replaceAll(path, "").match(/[\w$]+/g) ?? [];
  if (titleIdentifiers.some((identifier) => definedNames.includes(identifier))) return undefined;
  return titleIdentifiers.find((identifier) => text.includes(`${identifier}(`));
}

async function listMentionedImports(
  root: string,
  path: string,
  modulePaths: readonly string[],
  text: string,
): Promise<ImportSuggestion[]> {
  const identifiers = new Set(text.match(/[\w$]+/g));
  const importsByModule = modulePaths.map((modulePath) =>
    listImports(path, modulePath, readWorkspaceFile(root, modulePath, MAX_SOURCE_BYTES) ?? ""),
  );
  return (await Promise.all(importsByModule)).flat().filter(({ name }) => identifiers.has(name));
}
