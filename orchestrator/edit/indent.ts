/** Converts added lines to the file's indentation when the model's copy of the old lines is indented differently. */
import { UserError } from "../system/errors.ts";
import { describeMatchFailure } from "./closest-match.ts";
import type { Document } from "./document.ts";
import type { HunkLine } from "./patch.ts";

interface IndentSample {
  readonly prefix: HunkLine["prefix"];
  readonly inputIndent: string;
  readonly fileIndent: string;
}

/** `lines` matched `document` at index `startLine`. Throws if no single rule explains the indentation difference. */
export function reindentLines(document: Document, startLine: number, lines: readonly HunkLine[]): readonly HunkLine[] {
  const oldLines = lines.filter(({ prefix }) => prefix !== "+");
  const samples = oldLines.flatMap(({ prefix, text }, index): IndentSample[] =>
    text.trim()
      ? [{ prefix, inputIndent: getIndent(text), fileIndent: getIndent(document.lines[startLine + index] ?? "") }]
      : [],
  );
  // A context line that is one space short has only lost its patch prefix, and says nothing about indentation.
  const significantSamples = samples.filter(
    ({ prefix, inputIndent, fileIndent }) => prefix === "-" || fileIndent !== ` ${inputIndent}`,
  );
  const rule = listIndentRules(significantSamples).find((applyRule) =>
    significantSamples.every(({ inputIndent, fileIndent }) => applyRule(inputIndent) === fileIndent),
  );
  return lines.map(({ prefix, text }) => {
    if (prefix !== "+" || text.trim() === "") return { prefix, text };
    const indent = rule?.(getIndent(text));
    if (indent !== undefined) return { prefix, text: indent + text.slice(getIndent(text).length) };
    const searchLines = oldLines.map((line) => line.text);
    throw new UserError(describeMatchFailure(document, "Text with that indentation", searchLines));
  });
}

function listIndentRules(samples: readonly IndentSample[]): ((indent: string) => string | undefined)[] {
  const { inputIndent = "", fileIndent = "" } = samples[0] ?? {};
  const addedIndent = fileIndent.slice(0, Math.max(0, fileIndent.length - inputIndent.length));
  const removedIndent = inputIndent.slice(fileIndent.length);
  return [
    (indent) => indent,
    ...[8, 4, 2].map((width) => (indent: string) => indent.replaceAll(" ".repeat(width), "\t")),
    ...[8, 4, 2].map((width) => (indent: string) => indent.replaceAll("\t", " ".repeat(width))),
    (indent) => addedIndent + indent,
    (indent) => (indent.startsWith(removedIndent) ? indent.slice(removedIndent.length) : undefined),
  ];
}

function getIndent(line: string): string {
  return /^[ \t]*/.exec(line)?.[0] ?? "";
}
