/** The description and parameter schema of the `subagent` tool. They are short, because every request includes them. */
import type { Static } from "typebox";
import { parseJson } from "../../orchestrator/system/lines.ts";
import { omitEmptyArguments } from "../shared/tool-parameters.ts";

export const DESCRIPTION =
  "Give tasks to agents that see none of this conversation. Each works on a copy of the project and returns " +
  "a summary and any changes for you to apply. Results come later, as a message.";

export const PARAMETERS = {
  type: "object",
  required: ["tasks"],
  properties: {
    tasks: {
      type: "array",
      items: {
        type: "object",
        required: ["task"],
        properties: { task: { type: "string" }, mode: { type: "string", description: "Default: coder" } },
      },
    },
    chain: { type: "boolean", description: "Run in order, on one copy" },
    wait: { type: "boolean", description: "Return the results now" },
  },
} as const;

export type SubagentArguments = Static<typeof PARAMETERS>;

/** Accepts what small models send: a single task, a task as a string, and the task list in `chain` or as JSON text. */
export function normalizeArguments(args: unknown): SubagentArguments {
  const { task, mode, tasks, chain, wait } = omitEmptyArguments(args);
  const rawTasks = tasks ?? (Array.isArray(chain) ? chain : task) ?? [];
  const parsed = typeof rawTasks === "string" ? parseJson(rawTasks) : undefined;
  const taskList = Array.isArray(parsed) ? parsed : [rawTasks].flat();
  const taskDefaults = mode ? { mode } : {};
  return omitEmptyArguments({
    tasks: taskList.map((rawTask) => ({
      ...taskDefaults,
      ...omitEmptyArguments(typeof rawTask === "string" ? { task: rawTask } : rawTask),
    })),
    chain: Array.isArray(chain) || (chain ?? null),
    wait: wait ?? null,
  }) as SubagentArguments;
}
