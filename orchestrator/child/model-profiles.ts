/** Records each model's observed tool-calling ability, and selects its protocol from that. */
import { join } from "node:path";
import * as z from "zod";
import { getServerKey } from "../models/model.ts";
import type { Route } from "../models/roles.ts";
import { readJsonFile, updateJsonFile } from "../system/json-file.ts";
import { getStateDirectory } from "../system/paths.ts";
import type { Protocol } from "./protocol.ts";

/**
 * A conversation that edits through tool calls adds 1 to its model's score, and one that fails to subtracts 1. At
 * `min`, the model uses the text protocol. `max` is high so that a capable model keeps the tools protocol through a
 * long series of failed todos.
 */
const TOOL_SCORE_BOUNDS = { min: -2, max: 20 };

const ProfilesFile = z.looseObject({ toolScores: z.record(z.string(), z.number()).optional() });

/** Observations that are not persisted. */
export interface ServerObservations {
  replyCount: number;
  /** Whether `tool_choice: "required"` has produced an empty reply or an error. */
  rejectsToolChoice: boolean;
}

export class ModelProfiles {
  readonly #file = join(getStateDirectory(), "model-profiles.json");
  readonly #toolScores = new Map(Object.entries(readJsonFile(this.#file, ProfilesFile).toolScores ?? {}));
  readonly #observations = new Map<string, ServerObservations>();

  selectProtocol(route: Route): Protocol {
    if (route.capabilities.kind === "remote") return "tools";
    if (route.capabilities.supportsToolCalls === false) return "text";
    return this.#getScore(route) <= TOOL_SCORE_BOUNDS.min ? "text" : "tools";
  }

  getObservations(route: Route): ServerObservations {
    return this.#observations.getOrInsert(getProfileKey(route), { replyCount: 0, rejectsToolChoice: false });
  }

  recordToolUse(route: Route, isSuccess: boolean): Promise<void> {
    return this.#setScore(route, this.#getScore(route) + (isSuccess ? 1 : -1));
  }

  /** Sets the score so that `protocol` is selected. Called after a conclusive test. */
  setProtocol(route: Route, protocol: Protocol): Promise<void> {
    return this.#setScore(route, protocol === "text" ? TOOL_SCORE_BOUNDS.min : Math.max(1, this.#getScore(route)));
  }

  #getScore(route: Route): number {
    return this.#toolScores.get(getProfileKey(route)) ?? 0;
  }

  async #setScore(route: Route, unclampedScore: number): Promise<void> {
    const score = Math.min(TOOL_SCORE_BOUNDS.max, Math.max(TOOL_SCORE_BOUNDS.min, unclampedScore));
    if (score === this.#getScore(route) || route.capabilities.kind === "remote") return;
    this.#toolScores.set(getProfileKey(route), score);
    await updateJsonFile(this.#file, ProfilesFile, (file) => {
      file.toolScores = { ...file.toolScores, [getProfileKey(route)]: this.#getScore(route) };
    });
  }
}

function getProfileKey({ model }: Route): string {
  return `${getServerKey(model)} ${model.id}`;
}
