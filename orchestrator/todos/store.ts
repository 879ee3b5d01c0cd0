/** The todo store. Each write is atomic and holds an inter-process lock. Invalid operations throw a UserError. */
import { type FSWatcher, readdirSync, realpathSync, rmSync, watch } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { expandHome, findCheckout } from "../system/paths.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import { assertTodoSize, TodoDirectory, type TodoFileEntry } from "./directory.ts";
import {
  appendNoteToBody,
  applyStatus,
  assertClosable,
  changeTodo,
  createTodosFromDrafts,
  type TodoChanges,
  type TodoDraft,
} from "./drafts.ts";
import { formatTodo, normalizeBody, rewriteTodo } from "./file.ts";
import {
  buildSnapshot,
  describeInvalidFile,
  formatDuplicateCause,
  resolveTodo,
  type TodoSnapshot,
} from "./snapshot.ts";
import { formatTodoId, isClosed, type Todo } from "./todo.ts";

export type { TodoChanges } from "./drafts.ts";

/** Gives an editor time to finish saving, and coalesces a burst of writes. */
const DEBOUNCE_MS = 20;
/** Polling covers network file systems and a directory that git has recreated, which emit no watch events. */
const POLL_INTERVAL_MS = 3000;

export class TodoStore {
  readonly dir: string;
  readonly #directory: TodoDirectory;
  #cachedSnapshot: { readonly revision: number; readonly snapshot: TodoSnapshot } | undefined;

  /** Opens `PI_TODO_PATH`, else the nearest `.pi/todos` that contains todos, else the one at the repository root. */
  static open(cwd: string): TodoStore {
    const configuredPath = process.env.PI_TODO_PATH?.trim();
    if (configuredPath) return new TodoStore(resolve(cwd, expandHome(configuredPath)));
    let directory = realpathSync(cwd);
    const root = findCheckout(directory) ?? directory;
    const hasTodos = (): boolean =>
      ignoreMissing(() => readdirSync(join(directory, ".pi/todos")))?.some((name) => name.endsWith(".md")) ?? false;
    while (directory !== root && !hasTodos()) directory = dirname(directory);
    return new TodoStore(join(directory, ".pi/todos"));
  }

  constructor(dir: string) {
    this.dir = dir;
    this.#directory = new TodoDirectory(dir);
  }

  /** Reads only the files that changed. Returns the same object until one does. */
  load(): TodoSnapshot {
    this.#directory.scanFiles();
    return this.#getSnapshot();
  }

  /** Accepts an id or a unique id prefix, case-insensitive, with or without `TODO-`. */
  resolve(text: string): Todo {
    return resolveTodo(this.load(), text);
  }

  resolvePath(id: string): string {
    return this.#readEntry(id).path;
  }

  /** Calls `onChange`, debounced, after any process changes a todo file. Returns a function that stops watching. */
  watch(onChange: () => void): () => void {
    let notifiedRevision = this.#directory.revision;
    let debounceTimer: NodeJS.Timeout | undefined;
    const checkForChanges = (): void => {
      debounceTimer = undefined;
      try {
        // A scan is as expensive as a load, so it is skipped if the revision has already changed.
        if (notifiedRevision === this.#directory.revision) this.#directory.scanFiles();
        if (notifiedRevision === this.#directory.revision) return;
      } catch {
        // `onChange` gets the same error from `load`, and can handle it there.
      }
      notifiedRevision = this.#directory.revision;
      onChange();
    };
    const scheduleCheck = (): void => {
      debounceTimer ??= setTimeout(checkForChanges, DEBOUNCE_MS);
    };
    const pollTimer = setInterval(scheduleCheck, POLL_INTERVAL_MS);
    let watcher: FSWatcher | undefined;
    try {
      watcher = watch(this.dir, scheduleCheck).on("error", scheduleCheck);
    } catch {
      // The directory does not exist yet, or the system's watch limit is reached. Polling still detects changes.
    }
    return () => {
      watcher?.close();
      clearInterval(pollTimer);
      clearTimeout(debounceTimer);
    };
  }

  async create(draft: TodoDraft): Promise<Todo> {
    return (await this.createAll([draft]))[0] as Todo;
  }

  /** Creates all drafts atomically, or none if one is invalid. Returns the todos in draft order. */
  async createAll(drafts: readonly TodoDraft[]): Promise<Todo[]> {
    this.#directory.assertCapacity(drafts.length);
    return this.#directory.runExclusive(() => {
      const snapshot = this.load();
      const todos = createTodosFromDrafts(snapshot, drafts);
      const added = todos.filter(({ id }) => !snapshot.graph.get(id));
      this.#directory.assertCapacity(this.#directory.getEntries().length + added.length);
      const files = new Map<string, string>();
      for (const todo of added) {
        const text = formatTodo(todo);
        assertTodoSize(`"${toSingleLine(todo.title, 60)}"`, text);
        files.set(`${todo.id}.md`, text);
      }
      this.#reopenAncestors(added);
      this.#directory.addFiles(files);
      return todos;
    });
  }

  update(id: string, changes: TodoChanges): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => changeTodo(this.load(), todo, changes));
  }

  /** Adds a paragraph to the body. */
  appendNote(id: string, text: string): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => appendNoteToBody(todo, text));
  }

  claim(id: string, session: string, { force = false }: { force?: boolean | undefined } = {}): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => {
      if (isClosed(todo)) throw new UserError(`${formatTodoId(id)} is closed. Reopen it before you claim it.`);
      if (!force) assertClaimOwner(todo, session);
      return { ...todo, claimedBy: session };
    });
  }

  release(
    id: string,
    session: string,
    { force = false, note }: { force?: boolean | undefined; note?: string | undefined } = {},
  ): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => {
      if (!force) assertClaimOwner(todo, session);
      return { ...appendNoteToBody(todo, note), claimedBy: undefined };
    });
  }

  /** Appends `note`, closes the todo and releases its claim in one write. Idempotent, for crash recovery. */
  close(id: string, { note = "" }: { note?: string | undefined } = {}): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => {
      if (!isClosed(todo)) return applyStatus(appendNoteToBody(todo, note), "closed");
      return todo.body.endsWith(normalizeBody(note)) ? todo : appendNoteToBody(todo, note);
    });
  }

  /** Reopens the todo and its closed ancestors. */
  reopen(id: string): Promise<Todo> {
    return this.#modifyTodo(id, (todo) => (isClosed(todo) ? applyStatus(todo, "open") : todo));
  }

  /** Throws if another todo links to this todo. */
  delete(id: string): Promise<Todo> {
    return this.#directory.runExclusive(() => {
      const { graph } = this.load();
      const { todo, path } = this.#readEntry(id);
      const referrers = graph.all.filter(
        (candidate) => candidate !== todo && [candidate.parent, ...candidate.dependsOn].includes(id),
      );
      if (referrers.length > 0) {
        const names = formatList(referrers.map((candidate) => formatTodoId(candidate.id)));
        throw new UserError(`${formatTodoId(id)} is the parent or a dependency of ${names}. Remove those links first.`);
      }
      this.#removeFile(path);
      return todo;
    });
  }

  /** Deletes the todos that `selectTodos` returns, in order, under one lock. */
  deleteSelected(selectTodos: (snapshot: TodoSnapshot) => readonly Todo[]): Promise<readonly Todo[]> {
    return this.#directory.runExclusive(() => {
      const selected = selectTodos(this.load());
      for (const { id } of selected) this.#removeFile(this.resolvePath(id));
      return selected;
    });
  }

  #removeFile(path: string): void {
    rmSync(path, { force: true });
    this.#directory.refreshEntry(basename(path));
  }

  #getSnapshot(): TodoSnapshot {
    const { revision } = this.#directory;
    if (this.#cachedSnapshot?.revision !== revision)
      this.#cachedSnapshot = { revision, snapshot: buildSnapshot(this.#directory.getEntries()) };
    return this.#cachedSnapshot.snapshot;
  }

  /** Applies `transform`, and enforces the invariant that no closed todo has an open child. */
  #modifyTodo(id: string, transform: (todo: Todo) => Todo): Promise<Todo> {
    return this.#directory.runExclusive(() => {
      const entry = this.#readEntry(id);
      const before = entry.todo;
      const after = transform(before);
      if (isClosed(after) && !isClosed(before)) this.#assertClosable(id);
      const text = rewriteTodo(entry.text, after);
      assertTodoSize(formatTodoId(id), text);
      if (isClosed(before) || after.parent !== before.parent) this.#reopenAncestors([after]);
      if (text !== entry.text) this.#directory.replaceFile(entry, text);
      return this.#readEntry(id).todo;
    });
  }

  #assertClosable(id: string): void {
    const entries = this.#directory.getEntries();
    const parentLinkPattern = new RegExp(`parent\\W+(todo-)?${id}`, "i");
    for (const { id: entryId, path, text, cause } of entries) {
      if (cause === undefined || entryId.includes(".") || !parentLinkPattern.test(text)) continue;
      throw new UserError(`${formatTodoId(id)} may have an open child. ${describeInvalidFile({ path, cause })}`);
    }
    const childFileNames = entries.filter(({ todo }) => todo?.parent === id).map(({ path }) => basename(path));
    assertClosable(
      childFileNames.flatMap((name) => this.#directory.refreshEntry(name)?.todo ?? []),
      id,
    );
  }

  /** Reopens from the root down, so that a crash never leaves a closed todo with an open child. */
  #reopenAncestors(todos: readonly Todo[]): void {
    for (const parent of new Set(todos.map((todo) => (isClosed(todo) ? undefined : todo.parent)))) {
      if (parent === undefined) continue;
      const { graph } = this.#getSnapshot();
      for (const ancestor of [...graph.getAncestors(parent), graph.get(parent)]) {
        if (ancestor === undefined || !isClosed(ancestor)) continue;
        const entry = this.#readEntry(ancestor.id);
        this.#directory.replaceFile(entry, rewriteTodo(entry.text, applyStatus(entry.todo, "open")));
      }
    }
  }

  /** Refreshes and returns the todo's entry. Throws if the file is missing, invalid or has a duplicate id. */
  #readEntry(id: string): TodoFileEntry & { readonly todo: Todo } {
    const [cachedEntry, duplicate] = this.#directory.getEntriesById(id);
    if (cachedEntry && duplicate)
      throw new UserError(describeInvalidFile({ ...cachedEntry, cause: formatDuplicateCause(duplicate) }));
    const entry = cachedEntry && this.#directory.refreshEntry(basename(cachedEntry.path));
    if (entry === undefined)
      throw new UserError(`There is no ${formatTodoId(id)} in ${this.dir}. It may have been deleted.`);
    if (entry.todo === undefined) throw new UserError(describeInvalidFile(entry));
    return entry;
  }
}

function assertClaimOwner({ id, claimedBy }: Todo, session: string): void {
  if (claimedBy === undefined || claimedBy === session) return;
  throw new UserError(
    `${formatTodoId(id)} is claimed by session ${claimedBy}. Leave it, or use force if that session has ended.`,
  );
}
