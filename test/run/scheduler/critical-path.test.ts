import * as fc from "fast-check";
import { expect, test } from "vitest";
import { computeCriticalPathLengths, sortByCriticalPath } from "../../../orchestrator/run/scheduler/critical-path.ts";
import { TodoGraph } from "../../../orchestrator/todos/graph.ts";
import { arbitraryEpic, ROOT_ID } from "./graphs.ts";

test("sortByCriticalPath puts each leaf after all leaves that block it", async () => {
  const property = fc.property(arbitraryEpic, (todos) => {
    const graph = new TodoGraph(todos);
    const getLeaves = (rootId) => graph.getSubtree(rootId).filter(({ id }) => graph.isLeaf(id));
    const sorted = sortByCriticalPath(getLeaves(ROOT_ID), computeCriticalPathLengths(graph, ROOT_ID));
    for (const [index, { id }] of sorted.entries())
      expect(sorted.slice(0, index)).toEqual(expect.arrayContaining(graph.getBlockers(id).flatMap(getLeaves)));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
