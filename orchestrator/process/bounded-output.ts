/** Retains the head and the tail of a stream of any length in bounded memory. */
import { sanitizeText } from "../system/text.ts";

const RETAINED_BYTES = 32 * 1024;

export class BoundedOutput {
  totalBytes = 0;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #headBytes = 0;
  #tailBytes = 0;

  appendChunk(chunk: Buffer): void {
    this.totalBytes += chunk.length;
    if (this.#headBytes < RETAINED_BYTES) {
      this.#head.push(chunk);
      this.#headBytes += chunk.length;
      return;
    }
    this.#tail.push(chunk);
    this.#tailBytes += chunk.length;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= RETAINED_BYTES)
      this.#tailBytes -= this.#tail.shift()?.length ?? 0;
  }

  toString(): string {
    const droppedBytes = this.totalBytes - this.#headBytes - this.#tailBytes;
    const omissionNotice = Buffer.from(droppedBytes > 0 ? `\n[… ${droppedBytes} bytes left out …]\n` : "");
    return sanitizeText(Buffer.concat([...this.#head, omissionNotice, ...this.#tail]).toString()).trimEnd();
  }
}
