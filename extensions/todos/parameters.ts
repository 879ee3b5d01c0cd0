/** The description and parameter schema of the `todo` tool. They are short, because every request includes them. */
import type { Static } from "typebox";
import { TODO_FILTERS } from "../../orchestrator/todos/listing.ts";
import { buildActionSchema, omitEmptyArguments } from "../shared/tool-parameters.ts";

export const DESCRIPTION =
  "The project's todos. Claim one before you work on it; when it is done, update its status to closed. " +
  "update replaces the fields given; append adds to the body. " +
  "A todo with children is an epic, and closes after them. list, list-all and tree take an epic's id.";

export const PARAMETERS = buildActionSchema(
  ["list", "list-all", "tree", "get", "create", "update", "append", "claim", "release", "delete"],
  {
    id: { type: "string", description: "TODO-<hex>" },
    title: { type: "string" },
    body: { type: "string", description: "Markdown" },
    status: { type: "string" },
    tags: { type: "array", items: { type: "string" } },
    parent: { type: "string", description: "Id of its epic; empty detaches" },
    depends_on: { type: "array", items: { type: "string" }, description: "Ids that must close first" },
    verify: { type: "string", description: "Shell command that passes once it is done" },
    filter: { type: "string", enum: TODO_FILTERS },
    force: { type: "boolean", description: "Override another session's claim" },
  },
);

export type TodoArguments = Static<typeof PARAMETERS>;

export interface TodoDetails {
  /** The result as rendered in the transcript. */
  readonly display: string;
}

/** Removes empty arguments, and splits `tags` and `depends_on`, which small models send as one string. */
export function normalizeArguments(args: unknown): TodoArguments {
  const entries = Object.entries(omitEmptyArguments(args, ["parent", "verify"]));
  const normalizedEntries = entries.map(([name, value]) => {
    const isList = name === "tags" || name === "depends_on";
    return [name, isList && typeof value === "string" ? value.replace(/[[\]"]/g, "").split(",") : value];
  });
  return Object.fromEntries(normalizedEntries);
}
