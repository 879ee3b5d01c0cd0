// Todo graphs for the tests of the pure scheduling policies.
import * as fc from "fast-check";
import { TodoGraph } from "../../../orchestrator/todos/graph.ts";

export const ROOT_ID = "0";

export function createTodo(id, fields = {}) {
  return { id, title: `Todo ${id}`, status: "open", createdAt: "", tags: [], dependsOn: [], body: "", ...fields };
}

/** Generates the todos of an epic under `ROOT_ID`, with arbitrary nesting and acyclic dependencies. */
export const arbitraryEpic = fc
  .array(fc.record({ parent: fc.nat(), dependencies: fc.array(fc.nat(), { maxLength: 2 }) }), {
    minLength: 1,
    maxLength: 14,
  })
  .map((rows) => {
    const todos = [createTodo(ROOT_ID)];
    for (const { parent, dependencies } of rows) {
      const toExistingId = (value) => `${value % todos.length}`;
      const independent = createTodo(`${todos.length}`, { parent: parent % 3 === 0 ? toExistingId(parent) : ROOT_ID });
      const dependent = { ...independent, dependsOn: [...new Set(dependencies.map(toExistingId))] };
      todos.push(isValidEpic([...todos, dependent]) ? dependent : independent);
    }
    return todos;
  });

function isValidEpic(todos) {
  try {
    new TodoGraph(todos).validateSubtree(ROOT_ID);
    return true;
  } catch {
    return false;
  }
}
