import { expect, test } from "vitest";
import { shouldKeepModelLoaded } from "../../../orchestrator/run/scheduler/model-retention.ts";
import { TodoGraph } from "../../../orchestrator/todos/graph.ts";
import { createTodo, ROOT_ID } from "./graphs.ts";

/** Returns the decision for the coder's model. `dependencyLists` has the `dependsOn` of each unstarted coder todo. */
function decideRetention(dependencyLists, expectsRepairs) {
  const graph = new TodoGraph([
    createTodo(ROOT_ID),
    createTodo("parent", { parent: ROOT_ID }),
    createTodo("verifying", { parent: "parent" }),
    createTodo("planner", { parent: ROOT_ID, tags: ["role:planner"] }),
    ...dependencyLists.map((dependsOn, index) => createTodo(`unstarted${index}`, { parent: ROOT_ID, dependsOn })),
  ]);
  const getStatus = (id) => ({ kind: id === "verifying" ? "verifying" : "waiting" });
  return shouldKeepModelLoaded("coder", { graph, epicId: ROOT_ID, getStatus, expectsRepairs });
}

test.for([true, false])("with no unstarted todo of the role, the result is expectsRepairs=%s", (expectsRepairs) => {
  expect(decideRetention([], expectsRepairs)).toBe(expectsRepairs);
});

test.for([
  ["stays loaded if the todo in verification unblocks a todo", [["verifying"], ["planner"]], true],
  ["stays loaded if the parent of the todo in verification unblocks a todo", [["parent"]], true],
  ["may be unloaded if every unstarted todo has another blocker", [["verifying", "planner"]], false],
])("the model %s", ([, dependencyLists, expected]) => {
  expect(decideRetention(dependencyLists, true)).toBe(expected);
  expect(decideRetention(dependencyLists, false)).toBe(expected);
});
