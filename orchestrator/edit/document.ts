/** A text file with normalized newlines. Applying splices restores its BOM and original line endings. */
import type { Splice } from "../syntax/merge.ts";
import { UserError } from "../system/errors.ts";
import { TextSearcher } from "./search.ts";

export class Document {
  readonly path: string;
  /** Without the BOM, and with LF for CRLF. */
  readonly text: string;
  readonly lines: readonly string[];
  readonly searcher: TextSearcher;
  readonly #bom: string;
  /** The ending of each line. An unterminated last line uses the previous ending, which `applySplices` removes. */
  readonly #lineEndings: readonly string[];
  readonly #lineOffsets: number[] = [0];
  readonly #lacksFinalNewline: boolean;

  constructor(path: string, source: string) {
    this.path = path;
    this.#bom = source.startsWith("\uFEFF") ? "\uFEFF" : "";
    this.text = normalizeNewlines(source.slice(this.#bom.length));
    this.#lacksFinalNewline = this.text !== "" && !this.text.endsWith("\n");
    this.lines = splitLines(this.text);
    this.searcher = new TextSearcher(this.text, this.lines);
    this.#lineEndings = source.match(/\r?\n/g) ?? [];
    for (const line of this.lines)
      this.#lineOffsets.push(this.getLineOffset(this.#lineOffsets.length - 1) + line.length + 1);
  }

  /** `line` is 0-based. */
  getLineOffset(line: number): number {
    return this.#lineOffsets[line] ?? this.text.length;
  }

  getLineIndex(offset: number): number {
    let low = 0;
    let high = this.lines.length;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.getLineOffset(middle) <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Returns the new file content. `splices` are ranges of `text`. Other lines are preserved byte for byte. */
  applySplices(splices: readonly Splice[]): string {
    const terminatedText = this.#lacksFinalNewline ? `${this.text}\n` : this.text;
    let result = "";
    let cursor = 0;
    const copyUntil = (end: number): void => {
      let line = this.getLineIndex(cursor);
      result += terminatedText.slice(cursor, end).replaceAll("\n", () => this.#getLineEnding(line++));
    };
    for (const { start, end, text } of splices.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
      const line = this.getLineIndex(start);
      if (start < cursor)
        throw new UserError(`Two changes overlap at line ${line + 1} of ${this.path}. Make them one.`);
      copyUntil(start);
      result += text.replaceAll("\n", this.#getLineEnding(line));
      cursor = end;
    }
    copyUntil(terminatedText.length);
    return this.#bom + (this.#lacksFinalNewline ? result.replace(/\r?\n$/, "") : result);
  }

  #getLineEnding(line: number): string {
    return this.#lineEndings[line] ?? this.#lineEndings.at(-1) ?? "\n";
  }
}

export function normalizeNewlines(text: string): string {
  return text.replaceAll("\r\n", "\n");
}

export function splitLines(text: string): string[] {
  return text === "" ? [] : text.replace(/\n$/, "").split("\n");
}
