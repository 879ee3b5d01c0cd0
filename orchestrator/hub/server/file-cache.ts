/** File ids, and a cache of file summaries invalidated by mtime and size. Used by the run and conversation lists. */
import { hash } from "node:crypto";
import { statSync } from "node:fs";

/** The id depends only on the path, so URLs remain valid after a hub restart. */
export function computeFileId(file: string): string {
  return hash("sha256", file).slice(0, 10);
}

export class FileCache<Summary> {
  readonly #readSummary: (file: string, changedAt: number, sizeBytes: number) => Summary | undefined;
  #entries = new Map<string, { changedAt: number; sizeBytes: number; summary: Summary | undefined }>();

  constructor(readSummary: (file: string, changedAt: number, sizeBytes: number) => Summary | undefined) {
    this.#readSummary = readSummary;
  }

  /** Returns undefined if `file` is missing or unreadable, so that one such file does not fail a whole listing. */
  get(file: string): Summary | undefined {
    try {
      const stats = statSync(file);
      const changedAt = Math.floor(stats.mtimeMs);
      const sizeBytes = stats.size;
      const cached = this.#entries.get(file);
      if (cached?.changedAt === changedAt && cached.sizeBytes === sizeBytes) return cached.summary;
      const summary = stats.isFile() ? this.#readSummary(file, changedAt, sizeBytes) : undefined;
      this.#entries.set(file, { changedAt, sizeBytes, summary });
      return summary;
    } catch {
      this.#entries.delete(file);
      return undefined;
    }
  }
}
