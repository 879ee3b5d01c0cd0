/**
 * The directory of todo files: cached reads, and writes that are atomic under SIGKILL. It does not validate links or
 * statuses.
 *
 * Internal files are in the git-ignored `.store/`: the lock, staged files, and the id of the last writer.
 */
import * as fs from "node:fs";
import { basename, join, sep } from "node:path";
import { getErrorMessage, hasErrorCode, ignoreMissing, UserError } from "../system/errors.ts";
import { withLock } from "../system/lock.ts";
import { formatCount } from "../system/text.ts";
import { parseIdFromFileName, parseTodo } from "./file.ts";
import { MAX_TODO_BYTES, MAX_TODOS, type Todo } from "./todo.ts";

/** The last read result of one file: a todo, or the cause of the read or parse failure. */
export type TodoFileEntry = {
  /** The todo id, or the file name if that contains no id. */
  readonly id: string;
  readonly path: string;
  readonly text: string;
} & ({ readonly todo: Todo; readonly cause?: undefined } | { readonly todo?: undefined; readonly cause: string });

interface CachedEntry {
  readonly entry: TodoFileEntry;
  /** Undefined when the file must be read again. */
  readonly stats: fs.Stats | undefined;
}

/** File timestamps have limited resolution, so a file this recent can change again with identical timestamps. */
const CLOCK_TICK_MS = 50;
const utf8Decoder = new TextDecoder("utf-8", { fatal: true });

export class TodoDirectory {
  readonly dir: string;
  /** Incremented whenever an entry is added, changed or removed. */
  revision = 0;
  readonly #entryCache = new Map<string, CachedEntry>();
  /** Never pruned: the file names of an id are few and stable. */
  readonly #namesById = new Map<string, Set<string>>();
  /** Distinguishes this instance from all other writers. */
  readonly #writerId = `${process.pid} ${Math.random()}`;
  /** The directory's mtime when this instance last released the lock. */
  #mtimeAtUnlock: string | undefined;

  constructor(dir: string) {
    this.dir = dir;
  }

  /** Returns the cached entries without accessing the disk. */
  getEntries(): TodoFileEntry[] {
    return Array.from(this.#entryCache.values(), ({ entry }) => entry);
  }

  /** Returns cached entries. More than one means that several files have the same id. */
  getEntriesById(id: string): TodoFileEntry[] {
    return [...(this.#namesById.get(id) ?? [])].flatMap((name) => this.#entryCache.get(name)?.entry ?? []);
  }

  /** Refreshes all entries, reading only the files that changed. */
  scanFiles(): void {
    const names = new Set(this.#listFileNames());
    this.assertCapacity(names.size);
    for (const name of this.#entryCache.keys()) if (!names.has(name)) this.#evictEntry(name);
    for (const name of names) this.refreshEntry(name);
  }

  assertCapacity(todoCount: number): void {
    if (todoCount <= MAX_TODOS) return;
    throw new UserError(
      `${formatCount(todoCount, "todo")} are too many for ${this.dir}: the limit is ${formatCount(MAX_TODOS, "todo")}. ` +
        "Move closed ones to another directory.",
    );
  }

  /** Refreshes the entry of one file. Returns undefined if the file does not exist. */
  refreshEntry(name: string): TodoFileEntry | undefined {
    const path = this.dir + sep + name;
    const cached = this.#entryCache.get(name);
    const id = cached?.entry.id ?? parseIdFromFileName(name) ?? name;
    let refreshed: CachedEntry;
    try {
      const stats = fs.statSync(path);
      if (cached?.stats && areStatsEqual(cached.stats, stats)) return cached.entry;
      const isTimestampReliable = Date.now() - stats.ctimeMs > CLOCK_TICK_MS;
      refreshed = { entry: readEntry(id, path, stats, cached?.entry), stats: isTimestampReliable ? stats : undefined };
    } catch (error) {
      if (hasErrorCode(error, "ENOENT")) return this.#evictEntry(name);
      if (!hasErrorCode(error, "EACCES", "ELOOP")) throw error;
      refreshed = { entry: createInvalidEntry(id, path, "", getErrorMessage(error), cached?.entry), stats: undefined };
    }
    if (refreshed.entry !== cached?.entry) this.revision++;
    if (!cached) this.#namesById.getOrInsert(id, new Set()).add(name);
    this.#entryCache.set(name, refreshed);
    return refreshed.entry;
  }

  /**
   * Runs `action` under the inter-process lock, after reading other writers' changes. Call `replaceFile` and `addFiles`
   * only from `action`. The scan is skipped if this instance was the last writer, which keeps a run's claims and closes
   * cheap.
   */
  async runExclusive<T>(action: () => T): Promise<T> {
    if (!fs.existsSync(this.#getInternalPath(".gitignore"))) {
      fs.mkdirSync(this.#getInternalPath(), { recursive: true });
      fs.writeFileSync(this.#getInternalPath(".gitignore"), "*\n");
    }
    const runLocked = (): T => {
      const lastWriterId = ignoreMissing(() => fs.readFileSync(this.#getInternalPath("writer"), "latin1"));
      if (lastWriterId !== this.#writerId) fs.writeFileSync(this.#getInternalPath("writer"), this.#writerId);
      if (lastWriterId !== this.#writerId || this.#readMtime() !== this.#mtimeAtUnlock) this.scanFiles();
      const result = action();
      this.#mtimeAtUnlock = this.#readMtime();
      return result;
    };
    return withLock(this.#getInternalPath("lock"), runLocked, { keepsDirectory: true });
  }

  replaceFile({ path }: TodoFileEntry, text: string): void {
    const stagedPath = this.#getInternalPath("next");
    fs.rmSync(stagedPath, { force: true });
    fs.writeFileSync(stagedPath, text, { flush: true });
    fs.chmodSync(stagedPath, fs.statSync(path).mode);
    fs.renameSync(stagedPath, fs.realpathSync.native(path));
    this.refreshEntry(basename(path));
  }

  /**
   * Adds the files atomically. One rename commits the batch; any process that then finds it moves its files into the
   * directory.
   */
  addFiles(textsByName: ReadonlyMap<string, string>): void {
    const stagingDirectory = this.#getInternalPath("draft");
    this.#finishBatch();
    fs.rmSync(stagingDirectory, { recursive: true, force: true });
    fs.mkdirSync(stagingDirectory);
    for (const [name, text] of textsByName) fs.writeFileSync(join(stagingDirectory, name), text, { flush: true });
    fs.renameSync(stagingDirectory, this.#getInternalPath("batch"));
    this.scanFiles();
  }

  #getInternalPath(name: string = ""): string {
    return join(this.dir, ".store", name);
  }

  /** Changes when an editor or git adds, replaces or removes a file. */
  #readMtime(): string {
    return String(fs.statSync(this.dir).mtimeMs);
  }

  /** Never returns a partial batch: repeats the listing until finishing a pending batch adds no file to it. */
  #listFileNames(): string[] {
    const readNames = (): string[] => {
      try {
        return fs.readdirSync(this.dir);
      } catch (error) {
        if (hasErrorCode(error, "ENOENT")) return [];
        if (!hasErrorCode(error, "ENOTDIR")) throw error;
        throw new UserError(
          `Cannot read the todo directory ${this.dir}: a component of that path is a file. Move the file, or set PI_TODO_PATH.`,
        );
      }
    };
    for (let names = readNames(); ;) {
      this.#finishBatch();
      const latestNames = readNames();
      if (latestNames.length <= names.length) return names.filter((name) => /^[^.].*\.md$/i.test(name));
      names = latestNames;
    }
  }

  /** Safe without the lock, since a file can be moved only once. */
  #finishBatch(): void {
    const batchDirectory = this.#getInternalPath("batch");
    if (!fs.existsSync(batchDirectory)) return;
    for (const name of ignoreMissing(() => fs.readdirSync(batchDirectory)) ?? []) {
      ignoreMissing(() => fs.renameSync(join(batchDirectory, name), join(this.dir, name)));
    }
    try {
      fs.rmdirSync(batchDirectory);
    } catch (error) {
      // Another process removed it, and may have committed the next batch since.
      if (!hasErrorCode(error, "ENOENT", "ENOTEMPTY", "EEXIST")) throw error;
    }
  }

  #evictEntry(name: string): undefined {
    if (this.#entryCache.delete(name)) this.revision++;
  }
}

export function assertTodoSize(name: string, text: string): void {
  if (Buffer.byteLength(text) <= MAX_TODO_BYTES) return;
  throw new UserError(`${name} would be larger than the limit of 1 MiB. Put long text in a file and name the file.`);
}

function areStatsEqual(a: fs.Stats, b: fs.Stats): boolean {
  return a.ctimeMs === b.ctimeMs && a.mtimeMs === b.mtimeMs && a.ino === b.ino && a.size === b.size;
}

/** Returns `cachedEntry` itself if the file's content is unchanged. */
function readEntry(id: string, path: string, stats: fs.Stats, cachedEntry: TodoFileEntry | undefined): TodoFileEntry {
  if (!stats.isFile()) return createInvalidEntry(id, path, "", "it is not a regular file", cachedEntry);
  if (stats.size > MAX_TODO_BYTES)
    return createInvalidEntry(id, path, "", "it is larger than the limit of 1 MiB", cachedEntry);
  const bytes = fs.readFileSync(path);
  try {
    const text = utf8Decoder.decode(bytes);
    if (cachedEntry?.todo && cachedEntry.text === text) return cachedEntry;
    if (id.includes(".")) throw new UserError("its name is not eight hex digits, as in 3fa91c07.md");
    return { id, path, text, todo: parseTodo(id, text) };
  } catch (error) {
    const isEncodingError = hasErrorCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA");
    if (!isEncodingError && !(error instanceof UserError)) throw error;
    // With NUL bytes removed, the ids in a UTF-16 file can still be searched for.
    const text = bytes.toString().replaceAll("\0", "");
    return createInvalidEntry(
      id,
      path,
      text,
      isEncodingError ? "it is not saved as UTF-8" : getErrorMessage(error),
      cachedEntry,
    );
  }
}

function createInvalidEntry(
  id: string,
  path: string,
  text: string,
  cause: string,
  cachedEntry: TodoFileEntry | undefined,
): TodoFileEntry {
  return cachedEntry?.cause === cause && cachedEntry.text === text ? cachedEntry : { id, path, text, cause };
}
