/**
 * Detects deadlocks across parent and dependency links.
 *
 * Each todo has two event nodes, start and end. Its start requires its parent's start and its dependencies' ends. Its
 * end requires its own start and its children's ends. A deadlock is a cycle among these nodes.
 */
import { formatList } from "../system/text.ts";
import { formatTodoId, type Todo } from "./todo.ts";

interface TodoLookup {
  get(id: string): Todo | undefined;
  getChildren(id: string): readonly Todo[];
}

interface EventNode {
  readonly id: string;
  readonly phase: "start" | "end";
  /** The link from the node that requires this node. Undefined if both nodes belong to the same todo. */
  readonly relation?: "depends on" | "is a child of" | "is the parent of";
}

/** Returns a description of one cycle that prevents any of `ids` from closing. Uses iterative depth-first search. */
export function findCycle(
  lookup: TodoLookup,
  ids: readonly string[],
  formatName: (id: string) => string = formatTodoId,
): string | undefined {
  const finishedKeys = new Set<string>();
  const pathIndexByKey = new Map<string, number>();
  const path: { readonly node: EventNode; readonly unvisited: EventNode[] }[] = [];
  const roots = ids.map((id): EventNode => ({ id, phase: "end" })).reverse();
  for (;;) {
    const node = (path.at(-1)?.unvisited ?? roots).pop();
    if (node === undefined) {
      const finishedFrame = path.pop();
      if (finishedFrame === undefined) return undefined;
      finishedKeys.add(getNodeKey(finishedFrame.node));
    } else if (!finishedKeys.has(getNodeKey(node))) {
      const pathIndex = pathIndexByKey.get(getNodeKey(node));
      if (pathIndex !== undefined) {
        const steps = [...path.slice(pathIndex + 1).map((step) => step.node), node].filter((step) => step.relation);
        const phrases = steps.map(
          ({ id, relation }, index) => `${index > 0 ? "which " : ""}${relation} ${formatName(id)}`,
        );
        return `${formatName(node.id)} ${formatList(phrases, 40)}`;
      }
      pathIndexByKey.set(getNodeKey(node), path.length);
      path.push({ node, unvisited: getPrerequisites(lookup, node).reverse() });
    }
  }
}

function getPrerequisites(lookup: TodoLookup, { id, phase }: EventNode): EventNode[] {
  const todo = lookup.get(id);
  if (todo === undefined) return [];
  if (phase === "end") {
    const children = lookup
      .getChildren(id)
      .map((child): EventNode => ({ id: child.id, phase, relation: "is the parent of" }));
    return [{ id, phase: "start" }, ...children];
  }
  const dependencies = todo.dependsOn.map(
    (dependencyId): EventNode => ({ id: dependencyId, phase: "end", relation: "depends on" }),
  );
  return todo.parent === undefined
    ? dependencies
    : [...dependencies, { id: todo.parent, phase, relation: "is a child of" }];
}

function getNodeKey({ id, phase }: EventNode): string {
  return `${phase} ${id}`;
}
