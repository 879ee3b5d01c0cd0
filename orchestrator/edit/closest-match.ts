/** Reports a failed match with the most similar text, so that the model can retry without rereading the file. */
import { truncateMiddle } from "../system/text.ts";
import type { Document } from "./document.ts";

const MIN_SIMILARITY = 0.3;
const MAX_EXCERPT_CHARS = 2000;

export function describeMatchFailure(
  document: Document,
  subject: string,
  searchLines: readonly string[],
  newText = "",
): string {
  const summary = `${subject} was not found in ${document.path}.`;
  const start = findClosestStartLine(document.lines, searchLines);
  if (start === undefined) return `${summary} Nothing there is like it. Check the path, and read the file.`;
  const closestText = document.lines.slice(start, start + searchLines.length).join("\n");
  if (newText.trim() && closestText.trim() === newText.trim())
    return `${summary} Line ${start + 1} already has the newText.`;
  return `${summary} The closest text starts at line ${start + 1}. Copy from it exactly:\n${truncateMiddle(closestText, MAX_EXCERPT_CHARS)}`;
}

/** Slides a window over `lines` in one pass, and scores it by the trigrams that it shares with `searchLines`. */
function findClosestStartLine(lines: readonly string[], searchLines: readonly string[]): number | undefined {
  const deficits = new Map<number, number>();
  const searchTrigrams = searchLines.flatMap(computeTrigrams);
  for (const trigram of searchTrigrams) deficits.set(trigram, (deficits.get(trigram) ?? 0) + 1);
  let sharedCount = 0;
  let windowTrigramCount = 0;
  const updateWindow = (line: string, delta: 1 | -1): void => {
    for (const trigram of computeTrigrams(line)) {
      windowTrigramCount += delta;
      const deficit = deficits.get(trigram);
      if (deficit === undefined) continue;
      deficits.set(trigram, deficit - delta);
      sharedCount += Math.max(deficit, 0) - Math.max(deficit - delta, 0);
    }
  };

  let best: { start?: number; score: number } = { score: MIN_SIMILARITY };
  lines.forEach((line, index) => {
    updateWindow(line, 1);
    updateWindow(lines[index - searchLines.length] ?? "", -1);
    // The search text may be part of a line, so missing trigrams are weighted more than extra ones.
    const score = sharedCount / (0.9 * searchTrigrams.length + 0.1 * windowTrigramCount);
    if (score > best.score) best = { start: Math.max(0, index + 1 - searchLines.length), score };
  });
  return best.start === undefined ? undefined : alignStartLine(lines, searchLines, best.start);
}

/**
 * The window score ignores line order, so it can be off by a few lines in repetitive text. Refines `approximateStart`
 * with a line-by-line comparison.
 */
function alignStartLine(lines: readonly string[], searchLines: readonly string[], approximateStart: number): number {
  const searchTrigrams = searchLines.map((line) => new Set(computeTrigrams(line)));
  const computeScore = (start: number): number =>
    searchTrigrams.reduce(
      (sum, trigrams, index) => sum + trigrams.intersection(new Set(computeTrigrams(lines[start + index] ?? ""))).size,
      0,
    );
  const starts = [1, -1, 2, -2, 3, -3].map((shift) => approximateStart + shift).filter((start) => start >= 0);
  return searchLines.length === 1
    ? approximateStart
    : starts.reduce((best, start) => (computeScore(start) > computeScore(best) ? start : best), approximateStart);
}

/** Packs each trigram into a 30-bit integer for fast lookup. A collision only makes a score less accurate. */
function computeTrigrams(line: string): number[] {
  const padded = ` ${line.trim()} `;
  const trigrams: number[] = [];
  const getCharCode = (index: number): number => padded.charCodeAt(index) & 0x3ff;
  for (let index = 2; index < padded.length; index++)
    trigrams.push((getCharCode(index - 2) << 20) | (getCharCode(index - 1) << 10) | getCharCode(index));
  return trigrams;
}
