/** Client for the hub's Unix socket. Every Pi process loads this module at startup, so its imports are kept minimal. */
import { connect, type Socket } from "node:net";
import { UserError } from "../../system/errors.ts";
import { readJsonLines, sendJsonLine } from "../protocol/json-lines.ts";
import { type HubResult, RECONNECT_DELAY_MS, type SessionCommand } from "../protocol/messages.ts";
import { getHubPath } from "../protocol/paths.ts";
import type { LocalRequest, PresenceMessage } from "../protocol/schemas.ts";

export interface HubRegistration {
  /** Sends the current presence message again. Call it after a state change. */
  update(): void;
  close(): void;
}

export class HubNotRunningError extends UserError {
  constructor() {
    super("No hub is running. Start one with `pi-swarm hub`, or at every login with `pi-swarm hub install`.");
  }
}

/**
 * Registers this process with the hub, and reconnects whenever the connection closes or no hub is running. Never
 * throws, blocks or keeps the event loop alive.
 */
export function registerWithHub(
  getPresence: () => PresenceMessage,
  onCommand?: (command: SessionCommand) => void,
): HubRegistration {
  let socket: Socket;
  let reconnectTimer: NodeJS.Timeout | undefined;
  let isClosed = false;
  const update = (): void => {
    // Skip the write under backpressure: `drain` sends the latest state, so no backlog accumulates.
    if (!isClosed && socket.readyState === "open" && !socket.writableNeedDrain) sendJsonLine(socket, getPresence());
  };
  const openConnection = (): void => {
    socket = connect(getHubPath("socket"), update).unref().on("drain", update);
    readJsonLines(socket, (message) => {
      if (!isClosed && !("refusal" in (message as object))) onCommand?.(message as SessionCommand);
    });
    socket.on("close", () => {
      if (!isClosed) reconnectTimer = setTimeout(openConnection, RECONNECT_DELAY_MS).unref();
    });
  };
  openConnection();
  const close = (): void => {
    isClosed = true;
    clearTimeout(reconnectTimer);
    socket.destroy();
  };
  return { update, close };
}

/** Sends `request` and returns the response. Throws `UserError` if the hub rejects it or is not running. */
export async function sendHubRequest<Data = undefined>(
  request: LocalRequest,
  signal?: AbortSignal,
): Promise<{ text: string; data: Data }> {
  const socket = connect({ path: getHubPath("socket"), signal });
  sendJsonLine(socket, request);
  const result = await new Promise<HubResult | undefined>((resolve) => {
    socket.on("close", () => resolve(undefined));
    readJsonLines(socket, (message) => resolve(message as HubResult), Number.POSITIVE_INFINITY);
  });
  socket.destroy();
  signal?.throwIfAborted();
  if (result === undefined) throw new HubNotRunningError();
  if ("refusal" in result) throw new UserError(result.refusal);
  return { text: result.text, data: result.data as Data };
}
