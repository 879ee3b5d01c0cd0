/** The session file that stores a conversation. Pi writes it, and any child can resume it. */
import { randomUUID } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import { readCompleteLines, removeTruncatedLine } from "../../system/lines.ts";
import { type ChildConfig, CONFIGURE_COMMAND } from "../protocol.ts";
import type { Child } from "./process.ts";

export interface TurnRequest {
  readonly sessionFile: string;
  readonly cwd: string;
  /** False if the child has this session open already. */
  readonly opensSession: boolean;
  readonly childConfig: ChildConfig;
  readonly text: string;
}

const CancelledResponse = z.object({ cancelled: z.literal(true) });
const HandledResponse = z.object({ disposition: z.literal("handled") });
const CommandList = z.object({ commands: z.array(z.object({ name: z.string() })) });

/**
 * Rejects if a role extension cancels the session switch or consumes the prompt. The child would otherwise use the
 * previous todo's worktree, or hang.
 */
export async function startTurn(child: Child, request: TurnRequest): Promise<void> {
  const { sessionFile, cwd, opensSession, childConfig, text } = request;
  if (opensSession) {
    prepareSession(sessionFile, cwd);
    const response = await child.sendCommand("switch_session", { sessionPath: sessionFile });
    if (CancelledResponse.safeParse(response).success)
      throw new Error("an extension of its role cancelled switch_session");
    await assertExtensionLoaded(child);
  }
  await child.sendCommand("prompt", { message: `/${CONFIGURE_COMMAND} ${JSON.stringify(childConfig)}` });
  const response = await child.sendCommand("prompt", { message: text });
  if (HandledResponse.safeParse(response).success) throw new Error("an extension of its role consumed the prompt");
}

/**
 * Pi loads its extensions again for each session, and continues without one whose file is missing, as during a
 * reinstall. The model would then get Pi's own tools, with no sandbox and no lease.
 */
async function assertExtensionLoaded(child: Child): Promise<void> {
  const { commands } = CommandList.parse(await child.sendCommand("get_commands"));
  if (!commands.some(({ name }) => name === CONFIGURE_COMMAND))
    throw new Error("it did not load pi-swarm's extension, dist/child.js");
}

/** Deletes the session if the model has not replied in it yet. Returns whether it did. */
export function resetSession(file: string): boolean {
  const hasReply = readCompleteLines(file).some((line) => /"stopReason":"(stop|toolUse|length)"/.test(line));
  if (!hasReply) rmSync(file, { force: true });
  return !hasReply;
}

/** Removes a truncated last line, and writes the header of a new session. Pi reads `cwd` from the header. */
function prepareSession(file: string, cwd: string): void {
  removeTruncatedLine(file);
  if (readCompleteLines(file).length > 0) return;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const header = { type: "session", version: 3, id: randomUUID(), timestamp: new Date().toISOString(), cwd };
  writeFileSync(file, `${JSON.stringify(header)}\n`, { mode: 0o600 });
}

/** Counts the user messages, so that a caller can tell after a crash whether its prompt was recorded. */
export function countPrompts(file: string): number {
  return readCompleteLines(file).filter((line) => line.includes('"message":{"role":"user"')).length;
}
