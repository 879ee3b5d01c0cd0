/** The description and parameter schema of the `overseer` tool. */
import type { Static } from "typebox";
import { THINKING_LEVELS } from "../../orchestrator/models/model.ts";
import { buildActionSchema } from "../shared/tool-parameters.ts";

export const DESCRIPTION =
  "Drives other Pi agents and swarm runs. spawn starts an agent and gives its id; prompt sends it text; " +
  "read waits for its reply; close ends it. Agents work at the same time, so prompt them all before you read. " +
  "list shows agents and runs. On a run's id, read shows its todos; steer, kill and retry take a todo; " +
  "pause, resume and stop take none.";

export const PARAMETERS = buildActionSchema(
  ["list", "spawn", "prompt", "read", "close", "steer", "kill", "retry", "pause", "resume", "stop"],
  {
    id: { type: "string", description: "From spawn or list" },
    text: { type: "string", description: "For spawn, prompt and steer" },
    model: { type: "string", description: "For spawn: provider/id. Default: yours" },
    thinking: { type: "string", enum: THINKING_LEVELS },
    cwd: { type: "string", description: "For spawn. Default: yours" },
    name: { type: "string", description: "For spawn: a title that the user sees" },
    todo: { type: "string", description: "TODO-<hex>" },
    wait: { type: "number", description: "For read: the most seconds to wait. Default: 600" },
  },
);

export type OverseerArguments = Static<typeof PARAMETERS>;
