/** Searches a file, first exactly and then with normalization. Each index is built once per `edit` call. */

type LineNormalizer = (line: string) => string;

/** The file's lines after one normalization, and the indices at which each line occurs. */
interface LineIndex {
  readonly lines: readonly string[];
  readonly indicesByLine: ReadonlyMap<string | undefined, readonly number[]>;
}

/** Ordered from strict to lenient. The first normalizer that yields a match is used. */
const LINE_NORMALIZERS: readonly LineNormalizer[] = [
  (line) => line,
  (line) => line.trimEnd(),
  (line) => line.trim(),
  (line) => normalizePunctuation(line).trim(),
];

export class TextSearcher {
  readonly #text: string;
  readonly #lines: readonly string[];
  readonly #lineIndexes = new Map<LineNormalizer, LineIndex>();
  #normalizedText: string | undefined;

  constructor(text: string, lines: readonly string[]) {
    this.#text = text;
    this.#lines = lines;
  }

  /** Returns the offset of each occurrence. */
  findText(searchText: string): number[] {
    const exactOffsets = findOffsets(this.#text, searchText);
    if (exactOffsets.length > 0) return exactOffsets;
    this.#normalizedText ??= normalizePunctuation(this.#text);
    return findOffsets(this.#normalizedText, normalizePunctuation(searchText));
  }

  /** Returns the start index of each occurrence at or after `fromLine`. Empty `searchLines` match at `fromLine`. */
  findLines(searchLines: readonly string[], fromLine: number): number[] {
    for (const normalizeLine of LINE_NORMALIZERS) {
      const { lines, indicesByLine } = this.#getLineIndex(normalizeLine);
      const normalizedLines = searchLines.map(normalizeLine);
      const candidates = normalizedLines.length === 0 ? [fromLine] : (indicesByLine.get(normalizedLines[0]) ?? []);
      const starts = candidates.filter(
        (start) => start >= fromLine && normalizedLines.every((line, index) => lines[start + index] === line),
      );
      if (starts.length > 0) return starts;
    }
    return [];
  }

  #getLineIndex(normalizeLine: LineNormalizer): LineIndex {
    const cached = this.#lineIndexes.get(normalizeLine);
    if (cached) return cached;
    const lines = this.#lines.map(normalizeLine);
    const lineIndex = { lines, indicesByLine: Map.groupBy(lines.keys(), (index) => lines[index]) };
    this.#lineIndexes.set(normalizeLine, lineIndex);
    return lineIndex;
  }
}

function findOffsets(text: string, searchText: string): number[] {
  if (searchText === "") return [0];
  const offsets: number[] = [];
  for (let offset = text.indexOf(searchText); offset >= 0; offset = text.indexOf(searchText, offset + 1))
    offsets.push(offset);
  return offsets;
}

/** Replaces typographic quotes, dashes and spaces with ASCII, one character each, so that offsets are preserved. */
function normalizePunctuation(text: string): string {
  return text
    .replace(/[\u2018-\u201b]/g, "'")
    .replace(/[\u201c-\u201f]/g, '"')
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replace(/\p{Zs}/gu, " ");
}
