/** Serves a run's control socket. Each connection carries one command and one reply, both as JSON. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { json } from "node:stream/consumers";
import { getErrorMessage } from "../system/errors.ts";
import { type ControlCommand, type ControlReply, parseControlCommand } from "./protocol.ts";

type CommandHandler = (command: ControlCommand) => Promise<ControlReply>;

const MAX_COMMAND_BYTES = 2 ** 20;

/** The directory of `path` must be private, because its permissions are the only access control. */
export async function startControlServer(path: string, handleCommand: CommandHandler): Promise<Disposable> {
  const server = createServer({ allowHalfOpen: true }, (socket) => void serveConnection(socket.unref(), handleCommand));
  await once(server.listen(path), "listening");
  return { [Symbol.dispose]: () => void server.close() };
}

async function serveConnection(socket: Socket, handleCommand: CommandHandler): Promise<void> {
  socket.on("error", () => {}).on("data", () => socket.bytesRead > MAX_COMMAND_BYTES && socket.destroy());
  let reply: ControlReply;
  try {
    reply = await handleCommand(parseControlCommand(await json(socket.iterator({ destroyOnReturn: false }))));
  } catch (error) {
    reply = { refusal: getErrorMessage(error) };
  }
  socket.end(JSON.stringify(reply));
}
