/** Connects to the control socket of a live run, from another process. */
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import type { EventOf } from "../journal/events.ts";
import { UserError } from "../system/errors.ts";
import { isProcessAlive } from "../system/identity.ts";
import { formatTodoId } from "../todos/todo.ts";
import type { Activity } from "./activity.ts";
import type { ControlCommand, ControlReply } from "./protocol.ts";

const COMMAND_TIMEOUT_MS = 10_000;

/** A killed run has no `run_ended` event, so its process is checked too. */
export function isLive({ start, end }: { start?: EventOf<"run_started">; end?: EventOf<"run_ended"> }): boolean {
  return start !== undefined && end === undefined && isProcessAlive(start.process);
}

/** Throws a UserError if the run rejects `command` or does not respond. */
export async function sendCommandToRun(
  start: EventOf<"run_started">,
  command: ControlCommand,
): Promise<Exclude<ControlReply, { refusal: string }>> {
  const epicName = formatTodoId(start.epic);
  const socket = connect({ path: start.socket, signal: AbortSignal.timeout(COMMAND_TIMEOUT_MS) });
  const reply = (await json(socket.end(JSON.stringify(command))).catch(() => ({
    refusal: `The run of ${epicName} is unreachable. If it has ended, \`pi-swarm run ${epicName}\` continues it.`,
  }))) as ControlReply;
  if ("refusal" in reply) throw new UserError(reply.refusal);
  return reply;
}

/** Undefined if the run does not respond, as during its startup and shutdown. */
export async function fetchActivity(start: EventOf<"run_started">): Promise<Activity | undefined> {
  return (await sendCommandToRun(start, { type: "activity" }).catch(() => undefined))?.activity;
}
