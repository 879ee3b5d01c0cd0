/** Orders todos by the length of the dependency chain that waits for them. Pure: no clock, disk or process. */
import type { TodoGraph } from "../../todos/graph.ts";
import { isClosed, type Todo } from "../../todos/todo.ts";

/**
 * Returns, for each open todo under `rootId`, the number of leaves on the longest chain that starts with it.
 * Each todo has two vertices, its start (even) and its close (odd), because a parent starts before its children and
 * closes after them.
 */
export function computeCriticalPathLengths(graph: TodoGraph, rootId: string): Map<string, number> {
  const openTodos = graph.getSubtree(rootId).filter((todo) => !isClosed(todo));
  const indexById = new Map(openTodos.map((todo, index) => [todo.id, index]));
  const predecessors: number[][] = Array.from({ length: openTodos.length * 2 }, () => []);
  const outDegrees = new Int32Array(predecessors.length);
  const addEdge = (from: number, to: number): void => {
    predecessors[to]?.push(from);
    outDegrees[from] = (outDegrees[from] ?? 0) + 1;
  };
  for (const [index, todo] of openTodos.entries()) {
    addEdge(2 * index, 2 * index + 1);
    const parentIndex = todo.id === rootId ? undefined : indexById.get(todo.parent ?? "");
    if (parentIndex !== undefined) {
      addEdge(2 * parentIndex, 2 * index);
      addEdge(2 * index + 1, 2 * parentIndex + 1);
    }
    for (const dependencyIndex of todo.dependsOn.flatMap((id) => indexById.get(id) ?? []))
      addEdge(2 * dependencyIndex + 1, 2 * index);
  }

  // Kahn's algorithm, in reverse topological order.
  const lengths = new Int32Array(predecessors.length);
  const queue = predecessors.flatMap((_, vertex) => (outDegrees[vertex] === 0 ? [vertex] : []));
  for (const vertex of queue) {
    const isLeafStart = vertex % 2 === 0 && graph.isLeaf(openTodos[vertex / 2]?.id ?? "");
    if (isLeafStart) lengths[vertex] = (lengths[vertex] ?? 0) + 1;
    for (const predecessor of predecessors[vertex] ?? []) {
      lengths[predecessor] = Math.max(lengths[predecessor] ?? 0, lengths[vertex] ?? 0);
      outDegrees[predecessor] = (outDegrees[predecessor] ?? 0) - 1;
      if (outDegrees[predecessor] === 0) queue.push(predecessor);
    }
  }
  return new Map(openTodos.map((todo, index) => [todo.id, lengths[2 * index] ?? 0]));
}

/** Longest chain first, so a todo precedes all that depend on it. */
export function sortByCriticalPath(todos: readonly Todo[], lengths: ReadonlyMap<string, number>): Todo[] {
  return todos.toSorted((left, right) => (lengths.get(right.id) ?? 0) - (lengths.get(left.id) ?? 0));
}
