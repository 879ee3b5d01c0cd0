/** Reads JSON Lines files and streams, whose last line may have been truncated by a crash. */
import { closeSync, openSync, readFileSync, readSync, statSync, truncateSync } from "node:fs";
import type { Readable } from "node:stream";
import { ignoreMissing } from "./errors.ts";

const LINE_FEED = 0x0a;

export interface LineReaderOptions {
  readonly maxChars: number;
  onLine(line: string): void;
  /** Called when a line exceeds `maxChars`. No further lines are reported. */
  onOverflow(): void;
}

/**
 * Splits on LF only. split2 is unsuitable: it rescans the whole line on every chunk, which takes a minute at 64 MiB.
 */
export function readLines(stream: Readable, { maxChars, onLine, onOverflow }: LineReaderOptions): void {
  let line = "";
  const onData = (chunk: string): void => {
    for (const [index, part] of chunk.split("\n").entries()) {
      if (index > 0) onLine(line);
      line = index > 0 ? part : line + part;
      if (line.length <= maxChars) continue;
      stream.off("data", onData);
      onOverflow();
      return;
    }
  };
  stream.setEncoding("utf8").on("data", onData);
}

/** Incrementally reads an append-only file. A missing file is treated as empty. */
export class FileTailer {
  readonly #path: string;
  #offsetBytes = 0;

  constructor(path: string) {
    this.#path = path;
  }

  /**
   * Returns the lines completed since the last call. An unterminated last line is not consumed, because the writer may
   * remove it with `removeTruncatedLine`.
   */
  readNewLines(): string[] {
    const unreadBytes = (ignoreMissing(() => statSync(this.#path).size) ?? 0) - this.#offsetBytes;
    const descriptor = unreadBytes > 0 ? ignoreMissing(() => openSync(this.#path, "r")) : undefined;
    if (descriptor === undefined) return [];
    try {
      const buffer = Buffer.allocUnsafe(unreadBytes);
      const bytes = buffer.subarray(0, readSync(descriptor, buffer, { position: this.#offsetBytes }));
      const lines: string[] = [];
      // Decode each line separately: strings have a maximum length, and one non-Latin-1 character doubles a string's
      // size.
      let start = 0;
      for (let end = bytes.indexOf(LINE_FEED); end >= 0; end = bytes.indexOf(LINE_FEED, start)) {
        lines.push(bytes.toString("utf8", start, end));
        start = end + 1;
      }
      this.#offsetBytes += bytes.lastIndexOf(LINE_FEED) + 1;
      return lines;
    } finally {
      closeSync(descriptor);
    }
  }
}

/** Returns the newline-terminated lines of `file`, or an empty array if it is missing. */
export function readCompleteLines(file: string): string[] {
  return new FileTailer(file).readNewLines();
}

/** Removes an unterminated last line, so that the next append starts a new line. Only the file's writer may call it. */
export function removeTruncatedLine(file: string): void {
  const content = ignoreMissing(() => readFileSync(file));
  if (content && content.at(-1) !== LINE_FEED) truncateSync(file, content.lastIndexOf(LINE_FEED) + 1);
}

/** Returns undefined if `line` is not JSON. Other writers to a stream, such as a role extension, may print any text. */
export function parseJson(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
