/** The todo files of a running epic. It reloads them on request, and journals what changed. */
import { isDeepStrictEqual } from "node:util";
import type { EmitEvent, TodoSummary } from "../journal/events.ts";
import type { TodoGraph } from "../todos/graph.ts";
import type { TodoSnapshot } from "../todos/snapshot.ts";
import type { TodoStore } from "../todos/store.ts";
import type { Todo } from "../todos/todo.ts";
import { summarizeTodos } from "./epic.ts";
import { computeCriticalPathLengths } from "./scheduler/critical-path.ts";

export class EpicTodos {
  readonly epicId: string;
  readonly store: TodoStore;
  readonly #emit: EmitEvent;
  #snapshot: TodoSnapshot;
  #summaries: Map<string, TodoSummary>;
  #criticalPathLengths: Map<string, number>;

  constructor(epicId: string, store: TodoStore, snapshot: TodoSnapshot, emit: EmitEvent) {
    this.epicId = epicId;
    this.store = store;
    this.#emit = emit;
    this.#snapshot = snapshot;
    this.#summaries = indexSummaries(snapshot.graph, epicId);
    this.#criticalPathLengths = computeCriticalPathLengths(snapshot.graph, epicId);
  }

  /** As of the last `reload`. */
  get graph(): TodoGraph {
    return this.#snapshot.graph;
  }

  /** The epic and its descendants. */
  get all(): Todo[] {
    return this.graph.getSubtree(this.epicId);
  }

  get isEpicClosed(): boolean {
    return this.#summaries.get(this.epicId)?.isClosed ?? false;
  }

  get summaries(): ReadonlyMap<string, TodoSummary> {
    return this.#summaries;
  }

  get criticalPathLengths(): ReadonlyMap<string, number> {
    return this.#criticalPathLengths;
  }

  isFileInvalid(id: string): boolean {
    return this.#snapshot.invalidFiles.some((file) => file.id === id);
  }

  reload(): void {
    const snapshot = this.store.load();
    if (snapshot === this.#snapshot) return;
    const previous = this.#summaries;
    this.#snapshot = snapshot;
    this.#summaries = indexSummaries(snapshot.graph, this.epicId);
    const todos = [...this.#summaries.values()].filter((summary) => !isSameSummary(summary, previous.get(summary.id)));
    const removed = [...previous.keys()].filter((id) => !this.#summaries.has(id));
    if (todos.length + removed.length > 0) this.#emit({ type: "todos_changed", todos, removed });
    if (todos.some(({ isClosed }) => !isClosed))
      this.#criticalPathLengths = computeCriticalPathLengths(snapshot.graph, this.epicId);
  }
}

function indexSummaries(graph: TodoGraph, epicId: string): Map<string, TodoSummary> {
  return new Map(summarizeTodos(graph, epicId).map((summary) => [summary.id, summary]));
}

/** It runs for every todo after every close, so it avoids a deep comparison of unchanged objects. */
function isSameSummary(left: TodoSummary, right: TodoSummary | undefined): boolean {
  return (
    left.title === right?.title &&
    left.parent === right.parent &&
    left.isClosed === right.isClosed &&
    left.heldBy === right.heldBy &&
    (left.dependsOn === right.dependsOn || isDeepStrictEqual(left.dependsOn, right.dependsOn))
  );
}
