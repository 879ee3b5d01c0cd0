/** Records the outcomes of todos, in their files and in the journal. */
import type { RunJournal } from "../journal/run-journal.ts";
import { UserError } from "../system/errors.ts";
import type { TodoDraft } from "../todos/drafts.ts";
import { formatClaim, formatClosingNote, formatFailureNote } from "../todos/run-notes.ts";
import { getInheritedTags } from "../todos/tags.ts";
import type { Todo } from "../todos/todo.ts";
import type { Accepted, AttemptFailure } from "../verification/submission.ts";
import type { EpicTodos } from "./epic-todos.ts";

/** Tags the todos that a split created, so that the depth of splitting can be read from the files. */
const SPLIT_TAG = "split";
const MAX_SPLIT_DEPTH = 2;
const MAX_SPLIT_TODOS = 100;

export class TodoRecorder {
  readonly #todos: EpicTodos;
  readonly #journal: RunJournal;
  readonly #branch: string;
  readonly #claim: string;

  constructor(todos: EpicTodos, journal: RunJournal, branch: string) {
    this.#todos = todos;
    this.#journal = journal;
    this.#branch = branch;
    this.#claim = formatClaim(todos.epicId);
  }

  async claim({ id, claimedBy }: Todo): Promise<void> {
    await this.#todos.store.claim(id, this.#claim, { force: claimedBy !== undefined });
  }

  /** Returns the updated todo. If the user has deleted, corrupted or claimed it, returns `todo` unchanged. */
  async release(todo: Todo, note?: string): Promise<Todo> {
    try {
      return await this.#todos.store.release(todo.id, this.#claim, { note });
    } catch (error) {
      if (error instanceof UserError) return todo;
      throw error;
    }
  }

  async close(id: string, { commit, summary, warnings }: Omit<Accepted, "kind">): Promise<void> {
    const note = formatClosingNote(summary, warnings, commit ? { commit, branch: this.#branch } : undefined);
    await this.#todos.store.close(id, { note });
    this.#journal.emit({ type: "closed", todo: id, commit, summary, concerns: warnings });
  }

  canSplit(todo: Todo): boolean {
    const countSplit = (todos: readonly Todo[]): number => todos.filter(({ tags }) => tags.includes(SPLIT_TAG)).length;
    const depth = countSplit([...this.#todos.graph.getAncestors(todo.id), todo]);
    return depth < MAX_SPLIT_DEPTH && countSplit(this.#todos.all) < MAX_SPLIT_TODOS;
  }

  async split(todo: Todo, drafts: readonly TodoDraft[]): Promise<void> {
    const tags = [...getInheritedTags(todo), SPLIT_TAG];
    const children = await this.#todos.store.createAll(drafts.map((draft) => ({ ...draft, parent: todo.id, tags })));
    this.#journal.emit({ type: "split", todo: todo.id, into: children.map(({ id }) => id) });
    await this.release(todo);
  }

  async withdraw(todo: Todo, reason: string): Promise<void> {
    this.#journal.emit({ type: "withdrawn", todo: todo.id, why: reason });
    await this.release(todo);
  }

  /** Returns the todo with its failure note. */
  async giveUp(todo: Todo, { kind, reason }: Pick<AttemptFailure, "kind" | "reason">): Promise<Todo> {
    const { failures, recentRef: ref } = this.#journal.state.getTodo(todo.id);
    const relatedFailures = failures.at(-1)?.why === reason ? failures : [];
    const note = formatFailureNote(kind === "blocked" ? `It asks: ${reason}` : reason, relatedFailures, ref);
    const released = await this.release(todo, note);
    this.#journal.emit({ type: "gave_up", todo: todo.id, kind, why: reason, ref });
    return released;
  }

  /** Returns the parent with its failure note. A note that it already has is not repeated. */
  async giveUpParent(todo: Todo, failure: AttemptFailure): Promise<Todo> {
    const why = `its todos are closed, but ${failure.reason}. Add a todo under it that fixes this`;
    const note = formatFailureNote(why, [{ why, evidence: failure.feedback }], undefined);
    const updated = todo.body.includes(why) ? todo : await this.#todos.store.appendNote(todo.id, note);
    this.#journal.emit({ type: "gave_up", todo: todo.id, kind: "check", why });
    return updated;
  }
}
