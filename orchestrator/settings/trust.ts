/** Reads whether Pi trusts a project, from Pi's files and with Pi's precedence. */
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { UserError } from "../system/errors.ts";
import { readJsonFile } from "../system/json-file.ts";
import { getAgentDirectory } from "../system/paths.ts";

const TrustDecisions = z.record(z.string(), z.boolean().nullable());
const PiSettings = z.looseObject({ defaultProjectTrust: z.unknown().optional() });

/** Uses the saved decision of the nearest ancestor directory. Without one, only `defaultProjectTrust: "always"` grants trust. */
export function isProjectTrusted(checkout: string): boolean {
  const decisions = readJsonFile(join(getAgentDirectory(), "trust.json"), TrustDecisions);
  for (let directory = realpathSync(checkout); ; directory = dirname(directory)) {
    const decision = decisions[directory];
    if (typeof decision === "boolean") return decision;
    if (directory === dirname(directory)) break;
  }
  return readJsonFile(join(getAgentDirectory(), "settings.json"), PiSettings).defaultProjectTrust === "always";
}

/** `problem` is a clause such as ".pi/swarm.json sets writable". */
export function createUntrustedError(problem: string): UserError {
  return new UserError(
    `${problem}, but Pi does not trust this project. If you do, start \`pi\` in its root directory and type /trust.`,
  );
}
