// An epic whose todos depend on each other across a small JavaScript project.
import { createTodo, PACKAGE_JSON } from "./checks.ts";

export async function loadEpicSuite(split) {
  const { EPIC } = await import(`./${split}/epic.ts`);
  return {
    title: EPIC.title,
    todoTimeoutMs: 4 * 60_000,
    aiderEditFormat: "whole",
    files: { "package.json": PACKAGE_JSON, ...EPIC.files },
    todos: EPIC.todos.map((spec) => createTodo({ ...spec, kind: spec.path in EPIC.files ? "extend" : "create" })),
  };
}
