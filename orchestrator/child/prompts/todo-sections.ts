/** Converts todos to the sections of a task prompt. */
import { parseSummary } from "../../todos/run-notes.ts";
import type { Todo } from "../../todos/todo.ts";
import type { PromptSection } from "./task-prompt.ts";

export function toTodoSection({ title, body }: Todo): PromptSection {
  return { title, text: body };
}

/** `todo` must be closed. */
export function toSummarySection(todo: Todo): PromptSection {
  return { title: todo.title, text: parseSummary(todo) };
}
