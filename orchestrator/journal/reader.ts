/** Reads and validates a journal. It is safe while the run writes, and a slow reader never blocks the run. */
import { UserError } from "../system/errors.ts";
import { FileTailer, parseJson } from "../system/lines.ts";
import { JOURNAL_VERSION, type RunEvent, validateEvent } from "./events.ts";

export class JournalReader {
  readonly #path: string;
  readonly #tailer: FileTailer;
  #lineNumber = 0;
  #error: unknown;

  constructor(path: string) {
    this.#path = path;
    this.#tailer = new FileTailer(path);
  }

  /** Returns the events that were appended since the last call. After an error, every call throws it again. */
  readNewEvents(): RunEvent[] {
    if (this.#error) throw this.#error;
    try {
      return this.#tailer.readNewLines().flatMap((line) => this.#parseLine(line) ?? []);
    } catch (error) {
      this.#error = error;
      throw error;
    }
  }

  #parseLine(line: string): RunEvent | undefined {
    this.#lineNumber++;
    const result = validateEvent(parseJson(line));
    switch (result.kind) {
      case "valid":
        return result.event;
      case "not an event":
        // A power failure can leave arbitrary bytes in lines that had not been flushed.
        return undefined;
      case "newer version":
        throw new UserError(
          `${this.#path} was written by a newer pi-swarm: its version is ${result.version}, and the maximum is ` +
            `${JOURNAL_VERSION}. Upgrade pi-swarm to open it.`,
        );
      case "invalid":
        throw new UserError(
          `${this.#path}:${this.#lineNumber}: the field "${result.field}" of this ${result.type} event is missing or ` +
            "invalid. Correct the field, or delete the line.",
        );
    }
  }
}

export function readJournal(path: string): RunEvent[] {
  return new JournalReader(path).readNewEvents();
}
