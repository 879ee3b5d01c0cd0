/** The reducer from journal events to the state of an epic. The run, `clean` and every view use it. Pure. */
import type { EventOf, RunEvent, TodoSummary } from "./events.ts";
import { ProgressEstimator } from "./progress-estimator.ts";
import { type AttemptState, addUsage, createUsage, type TodoEvent, TodoState, type Usage } from "./todo-state.ts";

/** The status that views show, and that `--json` prints. */
export type TodoStatus = "closed" | "failed" | "blocked" | "working" | "landing" | "held" | "waiting" | "ready";

export interface TreeEntry {
  readonly todo: TodoState;
  readonly depth: number;
}

export class RunState {
  /** `start`, `end`, `merged`, `isPaused`, `usage` and `lastPassingCommits` describe the latest run only. */
  start: EventOf<"run_started"> | undefined;
  end: EventOf<"run_ended"> | undefined;
  merged: EventOf<"merged"> | undefined;
  isPaused = false;
  usage: Usage = createUsage();
  /** For each check command, the latest landed commit on which it passed. */
  readonly lastPassingCommits = new Map<string, string>();
  /** Whether the run's process has exited. A killed run writes no event, so the reader of the journal sets this. */
  hasExited = false;
  /** The todos that are in the epic now. Parents precede their children, except for todos added during the run. */
  readonly todos = new Map<string, TodoState>();
  readonly estimator: ProgressEstimator = new ProgressEstimator();
  /** The snapshot refs of attempts that landed. */
  readonly landedRefs = new Set<string>();
  lastLanding: EventOf<"landing"> | undefined;
  /** The base commit of the epic's first attempt. */
  firstBase: string | undefined;
  hasRejectedSubmission = false;
  /** Includes todos that were removed from the epic, whose open attempts still have to be ended. */
  readonly #allTodos = new Map<string, TodoState>();
  #childrenByParent: Map<string | undefined, TodoState[]> | undefined;

  apply(event: RunEvent): void {
    this.estimator.apply(event, event.type === "closed" && this.getTodo(event.todo).attempts.length > 0);
    switch (event.type) {
      case "run_started":
        this.#startRun(event);
        return;
      case "todos_changed":
        this.#updateTodos(event.todos, event.removed);
        return;
      case "paused":
        this.isPaused = event.isPaused;
        return;
      case "merged":
        this.merged = event;
        return;
      case "run_ended":
        this.end = event;
        for (const todo of this.todos.values()) todo.stage = undefined;
        return;
      case "notice":
      case "server":
        return;
      default:
        this.#applyTodoEvent(event);
    }
  }

  /** Returns an empty state for an id that no event has named. */
  getTodo(id: string): TodoState {
    return this.#allTodos.getOrInsertComputed(
      id,
      () => new TodoState({ id, title: "", dependsOn: [], isClosed: false }),
    );
  }

  /** The attempts of all runs. */
  get attempts(): AttemptState[] {
    return [...this.#allTodos.values()].flatMap((todo) => todo.attempts);
  }

  get openAttempts(): AttemptState[] {
    return [...this.#allTodos.values()].flatMap((todo) => todo.openAttempt ?? []);
  }

  /** For an undefined `id`, returns the epic. */
  getChildren(id: string | undefined): readonly TodoState[] {
    this.#childrenByParent ??= Map.groupBy(this.todos.values(), ({ summary }) => summary.parent);
    return this.#childrenByParent.get(id) ?? [];
  }

  /** The todos in depth-first order. */
  get tree(): TreeEntry[] {
    const epic = this.todos.get(this.start?.epic ?? "");
    const listSubtree = (todo: TodoState, depth: number): TreeEntry[] => [
      { todo, depth },
      ...this.getChildren(todo.summary.id).flatMap((child) => (child === epic ? [] : listSubtree(child, depth + 1))),
    ];
    return epic ? listSubtree(epic, 0) : [];
  }

  get leaves(): TodoState[] {
    return [...this.todos.values()].filter(({ summary }) => this.getChildren(summary.id).length === 0);
  }

  /** The open todos of this epic that `todo` or one of its ancestors depends on. */
  getBlockers(todo: TodoState): string[] {
    const dependencyIds = this.#getPathToRoot(todo).flatMap(({ summary }) => summary.dependsOn);
    return [...new Set(dependencyIds)].filter((id) => this.todos.get(id)?.summary.isClosed === false);
  }

  /** The `heldBy` of `todo`, or of its nearest ancestor that has one. */
  getHoldReason(todo: TodoState): string | undefined {
    return this.#getPathToRoot(todo).find(({ summary }) => summary.heldBy)?.summary.heldBy;
  }

  getStatus(todo: TodoState): TodoStatus {
    if (todo.summary.isClosed) return "closed";
    if (todo.gaveUp) return todo.gaveUp.kind === "blocked" ? "blocked" : "failed";
    if (todo.stage && !this.hasExited) return todo.stage;
    if (this.getHoldReason(todo)) return "held";
    const hasOpenChild = this.getChildren(todo.summary.id).some(({ summary }) => !summary.isClosed);
    return hasOpenChild || this.getBlockers(todo).length > 0 ? "waiting" : "ready";
  }

  /** It terminates even if the parent links form a cycle. */
  #getPathToRoot(todo: TodoState): TodoState[] {
    const path = new Set([todo]);
    for (const { summary } of path) path.add(this.todos.get(summary.parent ?? "") ?? todo);
    return [...path];
  }

  #startRun(event: EventOf<"run_started">): void {
    this.start = event;
    this.end = undefined;
    this.merged = undefined;
    this.isPaused = false;
    this.usage = createUsage();
    this.lastPassingCommits.clear();
    this.todos.clear();
    this.#updateTodos(event.todos, []);
    for (const todo of this.#allTodos.values()) {
      todo.stage = undefined;
      todo.gaveUp = undefined;
    }
  }

  #updateTodos(summaries: readonly TodoSummary[], removedIds: readonly string[]): void {
    for (const summary of summaries) {
      const todo = this.getTodo(summary.id);
      todo.summary = summary;
      if (!summary.isClosed) todo.closed = undefined;
      this.todos.set(summary.id, todo);
    }
    for (const id of removedIds) this.todos.delete(id);
    this.#childrenByParent = undefined;
  }

  #applyTodoEvent(event: TodoEvent): void {
    const todo = this.getTodo(event.todo);
    if (event.type === "request") addUsage(this.usage, event);
    else if (event.type === "attempt_started") this.firstBase ??= event.base;
    else if (event.type === "sent_back") this.hasRejectedSubmission = true;
    else if (event.type === "closed" && event.commit && todo.recentRef) this.landedRefs.add(todo.recentRef);
    else if (event.type === "landing") {
      this.lastLanding = event;
      for (const command of event.passed) this.lastPassingCommits.set(command, event.commit);
    }
    todo.apply(event);
  }
}
