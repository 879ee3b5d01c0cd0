/** Appends to a journal, one JSON event per line. Only the run that holds the epic's lock writes it. */
import { appendFileSync, closeSync, fdatasyncSync, fstatSync, ftruncateSync, openSync } from "node:fs";
import { getErrorMessage, UserError } from "../system/errors.ts";
import { removeTruncatedLine } from "../system/lines.ts";
import { type RunEvent, validateEvent } from "./events.ts";

export class JournalWriter {
  readonly #path: string;
  readonly #descriptor: number;
  #sizeBytes: number;

  constructor(path: string) {
    removeTruncatedLine(path);
    this.#path = path;
    this.#descriptor = openSync(path, "a", 0o600);
    this.#sizeBytes = fstatSync(this.#descriptor).size;
  }

  /** Writes the complete line, or throws and leaves the file unchanged. */
  append(event: RunEvent): void {
    // Every later reader would reject the journal.
    const result = validateEvent(event);
    if (result.kind === "invalid") throw new Error(`The field "${result.field}" of a ${event.type} event is invalid.`);
    const line = Buffer.from(`${JSON.stringify(event)}\n`);
    try {
      appendFileSync(this.#descriptor, line);
      // After a power failure, the branch must not be ahead of the journal.
      if (event.type === "landing") fdatasyncSync(this.#descriptor);
      this.#sizeBytes += line.length;
    } catch (error) {
      ftruncateSync(this.#descriptor, this.#sizeBytes);
      throw new UserError(`${this.#path} cannot be written (${getErrorMessage(error)}). Free some disk space.`);
    }
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}
