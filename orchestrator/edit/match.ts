/** Locates the unique match of a replacement or hunk. Tolerates whitespace differences, and rejects ambiguity. */
import type { Splice } from "../syntax/merge.ts";
import { UserError } from "../system/errors.ts";
import { formatList } from "../system/text.ts";
import { describeMatchFailure } from "./closest-match.ts";
import { type Document, normalizeNewlines, splitLines } from "./document.ts";
import { reindentLines } from "./indent.ts";
import type { Replacement } from "./input.ts";
import type { Hunk, HunkLine } from "./patch.ts";

/** Every `oldText` is looked up in the file as it was before the call. */
export function planReplacementSplices(document: Document, edits: readonly Replacement[]): Splice[] {
  const editsByOldText = Map.groupBy(edits, ({ oldText }) => normalizeEditText(oldText));
  return [...editsByOldText].flatMap(([oldText, group]) => {
    const newTexts = group.map(({ newText }) => normalizeEditText(newText));
    if (oldText === "" && document.text !== "") {
      throw new UserError(
        `oldText is empty. Give the text in ${document.path} to replace, or a line next to the place.`,
      );
    }
    const offsets = document.searcher.findText(oldText);
    if (offsets.length > 0) {
      const lines = offsets.map((offset) => document.getLineIndex(offset));
      return assignNewTexts(document, lines, newTexts).map((newText, index) =>
        createTextSplice(offsets[index] ?? 0, oldText, newText),
      );
    }
    const searchLines = splitLines(oldText);
    const starts = oldText.trim() === "" ? [] : document.searcher.findLines(searchLines, 0);
    if (starts.length === 0) throw new UserError(describeMatchFailure(document, "oldText", searchLines, newTexts[0]));
    return assignNewTexts(document, starts, newTexts).flatMap((newText, index) =>
      createLineSplices(document, starts[index] ?? 0, buildHunkLines(searchLines, splitLines(newText))),
    );
  });
}

export function planHunkSplices(document: Document, hunks: readonly Hunk[]): Splice[] {
  let cursor = 0;
  return hunks.flatMap((hunk, index) => {
    const searchLines = hunk.lines.filter(({ prefix }) => prefix !== "+").map(({ text }) => text);
    const startsAfterCursor = findHunkStartLines(document, hunk, searchLines, cursor);
    const starts =
      startsAfterCursor.length > 0 ? startsAfterCursor : findHunkStartLines(document, hunk, searchLines, 0);
    const [start] = starts;
    if (start === undefined) {
      throw new UserError(
        describeMatchFailure(document, `Hunk ${index + 1}`, searchLines.length > 0 ? searchLines : hunk.anchors),
      );
    }
    if (starts.length > 1) throw createAmbiguousMatchError(document, `Hunk ${index + 1}`, starts);
    cursor = start + searchLines.length;
    return createLineSplices(document, start, hunk.lines);
  });
}

/** Removes the BOM and converts CRLF to LF, as `Document.text` does. */
function normalizeEditText(text: string): string {
  return normalizeNewlines(text).replace(/^\uFEFF/, "");
}

/** Returns the new text for each match. If `oldText` is sent once per occurrence, they are paired in order. */
function assignNewTexts(document: Document, lines: readonly number[], newTexts: readonly string[]): readonly string[] {
  if (lines.length === newTexts.length) return newTexts;
  if (lines.length > newTexts.length) throw createAmbiguousMatchError(document, "oldText", lines);
  if (new Set(newTexts).size === 1) return newTexts.slice(0, lines.length);
  throw new UserError(`Two edits of ${document.path} have the same oldText but different newText. Send one.`);
}

function findHunkStartLines(
  document: Document,
  { anchors, isAtEnd }: Hunk,
  searchLines: readonly string[],
  fromLine: number,
): number[] {
  const lastStart = document.lines.length - searchLines.length;
  if (isAtEnd) return lastStart < 0 ? [] : document.searcher.findLines(searchLines, lastStart);
  let scopes = anchors.length > 0 ? findAnchor(document, anchors[0] ?? "", fromLine) : [];
  for (const anchor of anchors.slice(1))
    scopes = selectFirstLinePerScope(scopes, findAnchor(document, anchor, scopes[0] ?? 0));
  if (searchLines.length === 0) return anchors.length > 0 ? scopes.map((line) => line + 1) : [lastStart];
  // Models also use `@@` for comments. A hunk whose anchor is not in the file has to be unique without it.
  if (scopes.length === 0) return document.searcher.findLines(searchLines, fromLine);
  return selectFirstLinePerScope(scopes, document.searcher.findLines(searchLines, scopes[0] ?? 0));
}

function selectFirstLinePerScope(scopes: readonly number[], lines: readonly number[]): number[] {
  let scopeIndex = 0;
  return lines.filter((line) => {
    const previousScopeIndex = scopeIndex;
    while ((scopes[scopeIndex] ?? Number.POSITIVE_INFINITY) <= line) scopeIndex++;
    return scopeIndex > previousScopeIndex;
  });
}

/** Prefers whole-line matches, and falls back to substrings: `def greet` matches `def greet(name):`. */
function findAnchor(document: Document, anchor: string, fromLine: number): number[] {
  const wholeLineMatches = document.searcher.findLines([anchor], fromLine);
  if (wholeLineMatches.length > 0) return wholeLineMatches;
  return document.lines.flatMap((line, index) => (index >= fromLine && line.includes(anchor.trim()) ? [index] : []));
}

/** Replaces only the differing range, which preserves the file's punctuation and line endings elsewhere. */
function createTextSplice(offset: number, oldText: string, newText: string): Splice {
  const [prefixLength, suffixLength] = countCommonPrefixAndSuffix(oldText, newText);
  return {
    start: offset + prefixLength,
    end: offset + oldText.length - suffixLength,
    text: newText.slice(prefixLength, newText.length - suffixLength),
  };
}

function buildHunkLines(before: readonly string[], after: readonly string[]): HunkLine[] {
  const [prefixLength, suffixLength] = countCommonPrefixAndSuffix(before, after);
  const addPrefix = (prefix: HunkLine["prefix"], lines: readonly string[]): HunkLine[] =>
    lines.map((text) => ({ prefix, text }));
  return [
    ...addPrefix(" ", before.slice(0, prefixLength)),
    ...addPrefix("-", before.slice(prefixLength, before.length - suffixLength)),
    ...addPrefix("+", after.slice(prefixLength, after.length - suffixLength)),
    ...addPrefix(" ", before.slice(before.length - suffixLength)),
  ];
}

/** Returns the lengths of the common prefix and of the non-overlapping common suffix. */
function countCommonPrefixAndSuffix(a: ArrayLike<string>, b: ArrayLike<string>): [number, number] {
  const maxLength = Math.min(a.length, b.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < maxLength && a[prefixLength] === b[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < maxLength && a[a.length - 1 - suffixLength] === b[b.length - 1 - suffixLength])
    suffixLength++;
  return [prefixLength, suffixLength];
}

/** Context lines produce no splice, so the file's version of them is preserved. */
function createLineSplices(document: Document, startLine: number, lines: readonly HunkLine[]): Splice[] {
  const splices: Splice[] = [];
  let line = startLine;
  for (const { prefix, text } of reindentLines(document, startLine, lines)) {
    const start = document.getLineOffset(line);
    if (prefix !== "+") line++;
    if (prefix === " ") continue;
    const adjacentSplice = splices.at(-1)?.end === start ? splices.pop() : undefined;
    splices.push({
      start: adjacentSplice?.start ?? start,
      end: document.getLineOffset(line),
      text: (adjacentSplice?.text ?? "") + (prefix === "+" ? `${text}\n` : ""),
    });
  }
  return splices;
}

function createAmbiguousMatchError({ path }: Document, subject: string, lines: readonly number[]): UserError {
  const lineNumbers = formatList(lines.map((line) => `${line + 1}`));
  return new UserError(
    `${subject} matches ${lines.length} places in ${path}, at lines ${lineNumbers}. Add lines around it until it is unique.`,
  );
}
