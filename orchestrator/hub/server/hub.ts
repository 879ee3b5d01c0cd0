/** Starts the hub, one per user and machine. It publishes views of runs and conversations, and forwards commands. */
import { chmodSync, mkdirSync } from "node:fs";
import { UserError } from "../../system/errors.ts";
import { acquireLock, readLockHolderPid } from "../../system/lock.ts";
import { getHubPath } from "../protocol/paths.ts";
import { executeCommand } from "./commands.ts";
import { ConversationRegistry } from "./conversation-registry.ts";
import { listDevices } from "./devices.ts";
import { type HttpServerOptions, HubHttpServer } from "./http-server.ts";
import { RunRegistry } from "./run-registry.ts";
import { type RequestHandler, startSocketServer } from "./socket-server.ts";
import { createViewSource, type HubRegistries } from "./view-sources.ts";
import { WebClientManager } from "./web-clients.ts";

export interface HubStatus {
  /** The loopback URL, then the Tailscale URLs. */
  readonly urls: readonly string[];
  readonly connectedDevices: readonly string[];
}

/** Returns a function that stops the hub. */
export async function startHub(options: Omit<HttpServerOptions, "onSocket">): Promise<() => Promise<void>> {
  mkdirSync(getHubPath(), { recursive: true, mode: 0o700 });
  chmodSync(getHubPath(), 0o700);
  // Validate devices.json now, so that an invalid file fails at startup instead of rejecting clients later.
  listDevices();
  const releaseLock = await acquireLock(getHubPath("lock"), { signal: AbortSignal.timeout(250) }).catch(() => {
    const holderPid = readLockHolderPid(getHubPath("lock"));
    throw new UserError(`A hub is already running, as process ${holderPid}. \`pi-swarm hub pair\` shows its address.`);
  });
  const registries: HubRegistries = { runs: new RunRegistry(), conversations: new ConversationRegistry() };
  const webClients = new WebClientManager(registries);
  const httpServer = new HubHttpServer({ ...options, onSocket: (socket) => webClients.acceptConnection(socket) });
  let stopSocketServer: (() => void) | undefined;
  const stop = async (): Promise<void> => {
    httpServer.close();
    webClients.close();
    stopSocketServer?.();
    await registries.conversations.closeAll();
    releaseLock();
  };
  try {
    stopSocketServer = await startSocketServer(registries, createRequestHandler(registries, webClients, httpServer));
    await httpServer.open();
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}

function createRequestHandler(
  registries: HubRegistries,
  webClients: WebClientManager,
  httpServer: HubHttpServer,
): RequestHandler {
  return async (request) => {
    switch (request.type) {
      case "status":
        return {
          text: "",
          data: { urls: httpServer.urls, connectedDevices: webClients.connectedDevices } satisfies HubStatus,
        };
      case "pair":
        return { text: webClients.pairing.issueCode() };
      case "devices changed":
        webClients.disconnectRevokedDevices();
        return { text: "" };
      case "read":
        return { text: "", data: await createViewSource(registries, request.target).readView() };
      case "is busy":
        return { text: "", data: registries.conversations.isBusy(request.id) };
      case "spawn":
        return { text: "", data: await registries.conversations.spawnSession(request) };
      default:
        return executeCommand(registries, request);
    }
  };
}
