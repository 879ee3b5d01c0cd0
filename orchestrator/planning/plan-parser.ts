/** Parses and validates the arguments of a `plan` call into todo drafts. */
import * as z from "zod";
import type { ResultParser } from "../child/conversation-options.ts";
import { UserError } from "../system/errors.ts";
import { sanitizeText, toSingleLine } from "../system/text.ts";
import { createTodosFromDrafts, type TodoDraft } from "../todos/drafts.ts";
import { TodoGraph } from "../todos/graph.ts";

const createTextSchema = (maxChars: number): z.ZodType<string> =>
  z
    .string()
    .max(maxChars)
    .transform((text) => sanitizeText(text).trim());

const Plan = z.object({
  todos: z.array(
    z.object({
      key: createTextSchema(100).refine(Boolean, "must not be empty"),
      title: createTextSchema(300).refine(Boolean, "must not be empty"),
      body: createTextSchema(20_000),
      depends_on: z.array(createTextSchema(100)).default([]),
      verify: createTextSchema(2000).optional(),
    }),
  ),
});

/** The drafts have no parent. Their keys are renumbered, so that no key from the model can match a todo's id. */
export function createPlanParser(size: { readonly min: number; readonly max: number }): ResultParser<TodoDraft[]> {
  return (args) => {
    const { data, error } = Plan.safeParse(args);
    if (error)
      return { problem: `${error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; ")}.` };
    if (data.todos.length < size.min || data.todos.length > size.max) {
      return { problem: `A plan has from ${size.min} to ${size.max} todos, and this has ${data.todos.length}.` };
    }
    // Small models refer to a dependency by its title about as often as by its key.
    const keys = new Map(data.todos.map(({ title, key }) => [title, key]));
    for (const { key } of data.todos) keys.set(key, key);
    const drafts = data.todos.map(({ depends_on, title, ...rest }) => ({
      ...rest,
      title: toSingleLine(title),
      dependsOn: depends_on.filter(Boolean).map((reference) => keys.get(reference) ?? reference),
    }));
    try {
      // Validated against an empty store, so that a dependency can refer only to a key.
      createTodosFromDrafts({ graph: new TodoGraph([]), invalidFiles: [] }, drafts);
    } catch (linkError) {
      if (linkError instanceof UserError) return { problem: linkError.message };
      throw linkError;
    }
    const renumberKey = (key: string): string => `step ${drafts.findIndex((draft) => draft.key === key) + 1}`;
    return {
      result: drafts.map((draft) => ({
        ...draft,
        key: renumberKey(draft.key),
        dependsOn: draft.dependsOn.map(renumberKey),
      })),
    };
  };
}
