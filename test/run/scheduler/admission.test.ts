import * as fc from "fast-check";
import { expect, test } from "vitest";
import { selectAdmissions } from "../../../orchestrator/run/scheduler/admission.ts";
import { computeCriticalPathLengths, sortByCriticalPath } from "../../../orchestrator/run/scheduler/critical-path.ts";
import { TodoGraph } from "../../../orchestrator/todos/graph.ts";
import { arbitraryEpic, ROOT_ID } from "./graphs.ts";

const PROPERTY_OPTIONS = { seed: 1, numRuns: 300 };
const TARGET_SESSION_COUNT = 3;

const createCapacity = (maxJobs, maxChildren = 99) => ({
  maxJobs,
  getTargetSessionCount: () => TARGET_SESSION_COUNT,
  maxVerifications: 2,
  maxChildren,
});
const createCandidate = (fields) => ({ group: "model", needsSwap: false, ...fields });

/** Simulates a run in which each leaf takes one round. Returns the leaf ids of each round, and the todos left open. */
function simulateRun(initialTodos, capacity) {
  const rounds = [];
  for (let todos = initialTodos; ;) {
    const graph = new TodoGraph(todos);
    const ready = graph.getSubtree(ROOT_ID).filter(({ id }) => graph.isReady(id));
    if (ready.length === 0) return { rounds, openTodos: todos.filter(({ status }) => status === "open") };
    const parents = ready.filter(({ id }) => !graph.isLeaf(id));
    const candidates = sortByCriticalPath(ready, computeCriticalPathLengths(graph, ROOT_ID)).map(createCandidate);
    const closedIds = (parents.length > 0 ? parents : selectAdmissions(candidates, [], capacity)).map(({ id }) => id);
    if (parents.length === 0) rounds.push(closedIds);
    todos = todos.map((todo) => (closedIds.includes(todo.id) ? { ...todo, status: "closed" } : todo));
  }
}

test("with unlimited capacity, the number of rounds equals the critical path length", async () => {
  const property = fc.property(arbitraryEpic, (todos) => {
    const expectedRoundCount = computeCriticalPathLengths(new TodoGraph(todos), ROOT_ID).get(ROOT_ID);
    expect(simulateRun(todos, createCapacity(99)).rounds).toHaveLength(expectedRoundCount);
  });
  await fc.assert(property, PROPERTY_OPTIONS);
});

test("every leaf is admitted once and within the limits, even for maxChildren=0", async () => {
  const jobLimits = fc.option(fc.integer({ min: 1, max: 5 }), { nil: undefined });
  const property = fc.property(arbitraryEpic, jobLimits, fc.nat(4), (todos, maxJobs, maxChildren) => {
    const { rounds, openTodos } = simulateRun(todos, createCapacity(maxJobs, maxChildren));
    const graph = new TodoGraph(todos);
    const maxRoundSize = Math.min(maxJobs ?? TARGET_SESSION_COUNT, Math.max(1, maxChildren));
    expect(openTodos).toEqual([]);
    expect(rounds.flat().toSorted()).toEqual(todos.flatMap(({ id }) => (graph.isLeaf(id) ? [id] : [])).toSorted());
    for (const round of rounds) expect(round.length).toBeLessThanOrEqual(maxRoundSize);
  });
  await fc.assert(property, PROPERTY_OPTIONS);
});

test.for([
  [2, 3],
  [4, 1],
  [5, 0],
])("with %i todos in verification and maxVerifications=2, %i are admitted", ([verifyingCount, expectedCount]) => {
  const running = Array(verifyingCount).fill(createCandidate({ needsInference: false }));
  const ready = Array(9).fill(createCandidate());
  expect(selectAdmissions(ready, running, createCapacity(undefined))).toHaveLength(expectedCount);
});

test("a candidate whose model is loaded precedes one that needs a swap", () => {
  const ready = [createCandidate({ group: "other", needsSwap: true }), createCandidate()];
  expect(selectAdmissions(ready, [], createCapacity(undefined, 1))).toEqual([ready[1]]);
});
