/** Applies a block of code to a file. The block may be the whole file, or only the declarations that change. */
import { readFileSync } from "node:fs";
import { diffArrays } from "diff";
import { type ImportSuggestion, selectMissingImports } from "../syntax/imports.ts";
import { type Grammar, getGrammar } from "../syntax/languages.ts";
import { planMerge, type Splice } from "../syntax/merge.ts";
import { isDefinition, readOutline } from "../syntax/outline.ts";
import { findSyntaxErrorLine } from "../syntax/parser.ts";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { planChanges, writeChanges } from "./batch.ts";
import { Document, normalizeNewlines } from "./document.ts";
import { resolveRealPath } from "./paths.ts";

export interface CodeEdit {
  readonly path: string;
  readonly code: string;
  /** Whether the model created the file, in which case a block with all of its definitions may replace it. */
  readonly isDraft: boolean;
  /** All text that the model has read or written. A declaration that does not occur in it is not replaced. */
  readonly visibleText?: string | undefined;
  /** Each is added if the edited file calls its name without importing it. */
  readonly imports?: readonly ImportSuggestion[] | undefined;
}

/** A file with at most this many lines may have all of them rewritten. */
const MAX_REWRITABLE_LINES = 5;
/** A block with fewer lines than this fraction of the file is treated as a fragment. */
const MIN_LENGTH_RATIO = 0.75;

/** Throws a UserError for the model, and changes nothing, if the block cannot be applied. */
export async function applyCodeEdit(cwd: string, edit: CodeEdit): Promise<void> {
  await applyBlock(cwd, edit);
  const { path, imports = [] } = edit;
  const missingImports = await selectMissingImports(path, readFileSync(resolveRealPath(cwd, path), "utf8"), imports);
  if (missingImports.length > 0) await applyBlock(cwd, { path, code: missingImports.join("\n"), isDraft: false });
}

async function applyBlock(cwd: string, edit: CodeEdit): Promise<void> {
  const { path } = edit;
  const code = normalizeNewlines(edit.code);
  const source = ignoreMissing(() => readFileSync(resolveRealPath(cwd, path), "utf8"));
  if (source === undefined) return writeChanges(planChanges(cwd, [{ kind: "add", path, text: code }]));
  const splices = await planSplices(new Document(path, source), { ...edit, code });
  writeChanges(planChanges(cwd, [{ kind: "splice", path, splices }]));
}

async function planSplices(document: Document, { path, code, isDraft, visibleText }: CodeEdit): Promise<Splice[]> {
  const { text } = document;
  const wholeFileSplices = [
    { start: 0, end: text.endsWith("\n") || text === "" ? text.length : text.length + 1, text: code },
  ];
  const grammar = getGrammar(path);
  if (isDraft && (!grammar || (await isCompleteRewrite(grammar, text, code)))) return wholeFileSplices;
  if (grammar && (await isMergeable(grammar, text, code))) {
    const splices = await planMerge(grammar, text, code, visibleText);
    const errorLine = await findSyntaxErrorLine(grammar, document.applySplices(splices));
    if (errorLine === undefined || (await findSyntaxErrorLine(grammar, text)) !== undefined) return splices;
    throw new UserError(
      `Your code would leave a syntax error at line ${errorLine} of ${path}. Send whole declarations.`,
    );
  }
  if (isFragment(text, code))
    throw new UserError(`Your block leaves out part of ${path}. Send the whole file with your change.`);
  return wholeFileSplices;
}

/** Whether `code` can replace `draft` without losing a required declaration. True if `draft` does not parse. */
async function isCompleteRewrite(grammar: Grammar, draft: string, code: string): Promise<boolean> {
  if ((await findSyntaxErrorLine(grammar, draft)) !== undefined) return true;
  const before = await readOutline(grammar, draft);
  const after = await readOutline(grammar, code);
  const isUsed = (name: string): boolean => after.some(({ identifiers }) => identifiers.has(name));
  return before.every((declaration) => {
    if (declaration.kind === "import")
      return after.some(({ kind }) => kind === "import") || !declaration.bindings.some(({ name }) => isUsed(name));
    const isRequired =
      isDefinition(declaration) ||
      (declaration.kind === "variable" && (isUsed(declaration.name) || declaration.start < declaration.coreStart));
    return (
      !isRequired ||
      after.some(
        ({ name, identifiers, kind }) =>
          name === declaration.name || (kind === "import" && identifiers.has(declaration.name)),
      )
    );
  });
}

/** An empty file has nothing to merge into, and a script's statements have no names to match. */
async function isMergeable(grammar: Grammar, source: string, code: string): Promise<boolean> {
  const before = await readOutline(grammar, source);
  const after = await readOutline(grammar, code);
  const isScript = after.some(({ kind }) => kind === "statement") && ![...before, ...after].some(isDefinition);
  return before.length > 0 && !isScript;
}

/** Whether `code` appears to be only a part of `source`, so that writing it would delete the rest. */
function isFragment(source: string, code: string): boolean {
  const before = listNonBlankLines(source);
  const after = listNonBlankLines(code);
  if (after.length < before.length * MIN_LENGTH_RATIO) return true;
  const changes = diffArrays(before, after);
  const unchangedCount = changes.reduce(
    (total, { added, removed, count }) => total + (added || removed ? 0 : count),
    0,
  );
  const dropsStart = changes[0]?.removed && !changes[1]?.added;
  const dropsEnd = changes.at(-1)?.removed && !changes.at(-2)?.added;
  return dropsStart || dropsEnd || (before.length > MAX_REWRITABLE_LINES && unchangedCount * 2 < before.length);
}

function listNonBlankLines(text: string): string[] {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}
