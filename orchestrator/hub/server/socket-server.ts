/** The hub's Unix socket. A connection either registers a run or a Pi process until it closes, or sends one request. */
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { UserError } from "../../system/errors.ts";
import { readJsonLines, sendJsonLine } from "../protocol/json-lines.ts";
import { type HubResult, PROTOCOL_VERSION, type SessionCommand } from "../protocol/messages.ts";
import { getHubPath } from "../protocol/paths.ts";
import { LocalRequest, PresenceMessage, VersionedMessage } from "../protocol/schemas.ts";
import { captureHubResult } from "./commands.ts";
import type { LiveSession } from "./conversation-registry.ts";
import type { HubRegistries } from "./view-sources.ts";

export type RequestHandler = (request: LocalRequest) => Promise<HubResult>;

/** The `sun_path` limit on macOS. Linux allows 107 bytes. */
const MAX_SOCKET_PATH_BYTES = 103;

/**
 * The caller must hold the hub's lock, so an existing socket file is stale. Returns a function that stops the server.
 */
export async function startSocketServer(registries: HubRegistries, handleRequest: RequestHandler): Promise<() => void> {
  const path = getHubPath("socket");
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
    throw new UserError(
      `${path} exceeds the ${MAX_SOCKET_PATH_BYTES}-byte limit for a Unix socket path. Set XDG_STATE_HOME to a shorter path.`,
    );
  }
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
    handleConnection(socket, registries, handleRequest);
  });
  rmSync(path, { force: true });
  await once(server.listen(path), "listening");
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}

function handleConnection(socket: Socket, { runs, conversations }: HubRegistries, handleRequest: RequestHandler): void {
  socket.on("close", () => {
    runs.registerRun(socket, undefined);
    conversations.registerSession(socket, undefined);
  });
  readJsonLines(socket, async (message) => {
    if (socket.destroyed) return;
    if (VersionedMessage.safeParse(message).data?.version !== PROTOCOL_VERSION) {
      return sendJsonLine(socket, {
        refusal: "The hub is of another version of pi-swarm. Restart the older of the two.",
      });
    }
    const presence = PresenceMessage.safeParse(message).data;
    if (presence?.type === "pi is here") conversations.registerSession(socket, createLiveSession(presence, socket));
    else if (presence) runs.registerRun(socket, presence.journal);
    else sendJsonLine(socket, await captureHubResult(() => handleRequest(LocalRequest.parse(message))));
  });
}

function createLiveSession(presence: Omit<LiveSession, "executeCommand">, socket: Socket): LiveSession {
  const session = {
    ...presence,
    async executeCommand(command: SessionCommand): Promise<void> {
      sendJsonLine(socket, command);
      // Busy until the next presence message, so that a client that polls for the reply does not read the previous one.
      session.isBusy = true;
    },
  };
  return session;
}
