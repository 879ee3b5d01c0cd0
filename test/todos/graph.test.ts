import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TodoGraph } from "../../orchestrator/todos/graph.ts";
import { buildTreeRows } from "../../orchestrator/todos/listing.ts";
import { isClosed } from "../../orchestrator/todos/todo.ts";
import { SEEDED, todo } from "./support.ts";

const getIds = (todos) => todos.map(({ id }) => id);

/** Generates arbitrary links, including cycles, self-links and links to `missingIdCount` nonexistent todos. */
const createTodosArbitrary = (missingIdCount, statuses) =>
  fc.integer({ min: 1, max: 7 }).chain((size) => {
    const id = fc.nat(size - 1 + missingIdCount).map(String);
    const fields = fc.record({
      parent: fc.option(id, { nil: undefined, freq: 2 }),
      dependsOn: fc.oneof(fc.constant([]), fc.uniqueArray(id, { maxLength: 2 })),
      status: fc.constantFrom(...statuses),
    });
    return fc
      .array(fields, { minLength: size, maxLength: size })
      .map((records) => records.map((record, index) => todo(`${index}`, record)));
  });

/** An unoptimized reference implementation of blockers and readiness. */
function computeExpectedState(todos, id) {
  const findTodo = (todoId) => todos.find((candidate) => candidate.id === todoId);
  const pathToRoot = [];
  for (let current = findTodo(id); current && !pathToRoot.includes(current); current = findTodo(current.parent))
    pathToRoot.push(current);
  const blockers = new Set(
    pathToRoot
      .flatMap((current) => current.dependsOn)
      .filter((dependencyId) => !findTodo(dependencyId) || !isClosed(findTodo(dependencyId))),
  );
  const hasOpenChild = todos.some((candidate) => candidate.parent === id && !isClosed(candidate));
  return { blockers, isReady: !isClosed(findTodo(id)) && blockers.size === 0 && !hasOpenChild };
}

test("blockers and readiness match the reference implementation on any graph, in any query order", async () => {
  await fc.assert(
    fc.property(createTodosArbitrary(1, ["open", "closed", "Done"]), fc.boolean(), (todos, isReversed) => {
      const graph = new TodoGraph(todos);
      for (const { id } of isReversed ? todos.toReversed() : todos) {
        expect({ blockers: new Set(graph.getBlockers(id)), isReady: graph.isReady(id) }).toEqual(
          computeExpectedState(todos, id),
        );
      }
      expect(getIds(buildTreeRows(graph).map((row) => row.todo)).sort()).toEqual(getIds(todos));
    }),
    SEEDED,
  );
});

test("validateSubtree accepts a todo if and only if repeatedly closing ready todos closes it", async () => {
  const finalStatuses = new Set();
  await fc.assert(
    fc.property(createTodosArbitrary(0, ["open"]), (todos) => {
      const graph = new TodoGraph(todos);
      // A todo under a parent cycle could close, but has no root from which a run could start.
      const hasRoot = ({ id, parent }) => (graph.getAncestors(id)[0] ?? { parent }).parent === undefined;
      let state = todos;
      for (const _ of todos) {
        state = state.map((current) =>
          hasRoot(current) && computeExpectedState(state, current.id).isReady
            ? { ...current, status: "closed" }
            : current,
        );
      }
      for (const current of state) {
        finalStatuses.add(current.status);
        if (isClosed(current)) graph.validateSubtree(current.id);
        else expect(() => graph.validateSubtree(current.id)).toThrow("cycle");
      }
    }),
    SEEDED,
  );
  expect(finalStatuses.size).toBe(2);
});

test.each([
  [[todo("a", { dependsOn: ["a"] })], "TODO-a depends on TODO-a."],
  [
    [todo("a"), todo("b", { parent: "a", dependsOn: ["a"] })],
    "TODO-a is the parent of TODO-b, which depends on TODO-a.",
  ],
  [
    [todo("a", { dependsOn: ["b"] }), todo("b", { parent: "a" })],
    "TODO-a depends on TODO-b, which is a child of TODO-a.",
  ],
  [[todo("a"), todo("b", { parent: "a", dependsOn: ["f"] })], "TODO-b depends on TODO-f, which does not exist."],
  [[todo("a", { parent: "f" })], "TODO-a is a child of TODO-f, which does not exist."],
])("validateSubtree reports the invalid link: %#", (todos, message) => {
  expect(() => new TodoGraph(todos).validateSubtree("a")).toThrow(message);
});

test("a closed todo's dangling link blocks nothing", () => {
  const graph = new TodoGraph([todo("a"), todo("b", { parent: "a", status: "closed", dependsOn: ["f"] })]);
  graph.validateSubtree("a");
  expect(graph.isReady("a")).toBe(true);
  expect(graph.getProgress("a")).toEqual({ closed: 1, total: 1 });
});

function createNestedGraph(size) {
  return new TodoGraph(
    Array.from({ length: size }, (_, index) => todo(`${index}`, index ? { parent: `${index - 1}` } : {})),
  );
}

test("ancestors and subtrees are listed parents first", () => {
  expect(getIds(createNestedGraph(4).getAncestors("3"))).toEqual(["0", "1", "2"]);
  expect(getIds(createNestedGraph(4).getSubtree("1"))).toEqual(["1", "2", "3"]);
});

test("the maximum nesting depth is 32", () => {
  createNestedGraph(33).validateSubtree("0");
  expect(() => createNestedGraph(34).validateSubtree("0")).toThrow("TODO-33 is nested more than 32 deep");
  expect(() => createNestedGraph(20_000).validateSubtree("19999")).toThrow("more than 32 deep");
});

test("a chain of 20,000 dependencies validates, and a cycle of that length gives a truncated message", () => {
  const chain = Array.from({ length: 20_000 }, (_, index) =>
    todo(`${index}`, { parent: "e", dependsOn: [`${index + 1}`] }),
  );
  const graph = new TodoGraph([todo("e"), ...chain, todo("20000")]);
  graph.validateSubtree("e");
  expect(getIds(graph.all.filter(({ id }) => graph.isReady(id)))).toEqual(["20000"]);
  const cyclicGraph = new TodoGraph([...graph.all, todo("20000", { dependsOn: ["0"] })]);
  expect(() => cyclicGraph.validateSubtree("e")).toThrow(/^.{1,2000} and 19961 more\. Remove one of them\.$/);
});
