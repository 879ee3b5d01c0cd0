/** Message framing on the hub's Unix socket: one JSON object per line, each with the protocol version. */
import type { Socket } from "node:net";
import split from "split2";
import { MAX_MESSAGE_BYTES, PROTOCOL_VERSION } from "./messages.ts";

export function sendJsonLine(socket: Socket, message: object): void {
  socket.write(`${JSON.stringify({ version: PROTOCOL_VERSION, ...message })}\n`);
}

/** Never throws. A socket error, invalid JSON or a line longer than `maxLength` closes `socket`. */
export function readJsonLines(
  socket: Socket,
  onMessage: (message: unknown) => void,
  maxLength: number = MAX_MESSAGE_BYTES,
): void {
  socket
    .on("error", () => {})
    .pipe(split(JSON.parse, { maxLength }))
    .on("data", onMessage)
    .on("error", () => socket.destroy());
}
