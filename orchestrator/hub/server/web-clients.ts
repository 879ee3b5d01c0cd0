/** Manages WebSocket clients: authentication, view subscriptions, heartbeats and at-most-once command execution. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { WebSocket } from "ws";
import * as z from "zod";
import {
  CLOSE_CODES,
  HEARTBEAT_INTERVAL_MS,
  type HubMessage,
  type HubResult,
  PROTOCOL_VERSION,
} from "../protocol/messages.ts";
import { Handshake, HubCommand, VersionedMessage, type ViewTarget, WebClientMessage } from "../protocol/schemas.ts";
import { captureHubResult, executeCommand, formatClientError } from "./commands.ts";
import { addDevice, authenticateDevice, listDevices } from "./devices.ts";
import { PairingCodeStore } from "./pairing.ts";
import { ViewPublisher } from "./view-publisher.ts";
import { createViewSource, type HubRegistries } from "./view-sources.ts";

interface WebClient {
  readonly socket: WebSocket;
  readonly deviceId: string;
  readonly publisher: ViewPublisher;
  watchController: AbortController;
  hasReceivedPong: boolean;
}

const HANDSHAKE_TIMEOUT_MS = 10_000;
const MAX_CACHED_COMMAND_RESULTS = 1000;

export class WebClientManager {
  readonly pairing = new PairingCodeStore();
  readonly #registries: HubRegistries;
  readonly #instanceId = randomUUID();
  readonly #clients = new Set<WebClient>();
  readonly #commandResults = new Map<string, Promise<HubResult>>();
  readonly #heartbeatTimer = setInterval(() => this.#sendHeartbeats(), HEARTBEAT_INTERVAL_MS).unref();

  constructor(registries: HubRegistries) {
    this.#registries = registries;
  }

  get connectedDevices(): string[] {
    return [...this.#clients].map(({ deviceId }) => deviceId);
  }

  /** Sends no data other than a close code until the handshake succeeds. */
  acceptConnection(socket: WebSocket): void {
    const handshakeTimer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS).unref();
    // `ws` closes the connection itself after any error, such as an oversized message.
    socket.on("error", () => {});
    socket.once("message", async (data) => {
      const closeCode = await this.#handleHandshake(socket, String(data)).catch((error: unknown) =>
        getCloseCode(error),
      );
      if (closeCode === undefined) clearTimeout(handshakeTimer);
      else socket.close(closeCode);
    });
  }

  /** Disconnects every client whose device is no longer in devices.json. */
  disconnectRevokedDevices(): void {
    const pairedIds = new Set(listDevices().map(({ id }) => id));
    for (const client of this.#clients) {
      if (!pairedIds.has(client.deviceId)) this.#disconnectClient(client, CLOSE_CODES.unpaired);
    }
  }

  close(): void {
    clearInterval(this.#heartbeatTimer);
  }

  /** Returns a close code if the handshake is rejected. */
  async #handleHandshake(socket: WebSocket, text: string): Promise<number | undefined> {
    const json: unknown = JSON.parse(text);
    if (VersionedMessage.parse(json).version !== PROTOCOL_VERSION) return CLOSE_CODES.version;
    const handshake = Handshake.parse(json);
    if (handshake.type === "pair" && !this.pairing.redeemCode(handshake.code)) return CLOSE_CODES.badCode;
    const { device, token } =
      handshake.type === "pair"
        ? await addDevice(handshake.name)
        : { device: await authenticateDevice(handshake.token) };
    // The device may have been revoked while `lastSeenAt` was being written.
    if (device === undefined || !listDevices().some(({ id }) => id === device.id)) return CLOSE_CODES.unpaired;
    if (socket.readyState !== socket.OPEN) return undefined;

    const client: WebClient = {
      socket,
      deviceId: device.id,
      publisher: new ViewPublisher(),
      watchController: new AbortController(),
      hasReceivedPong: true,
    };
    this.#clients.add(client);
    socket.on("close", () => this.#disconnectClient(client));
    socket.on("pong", () => {
      client.hasReceivedPong = true;
    });
    socket.on("message", (data) => {
      this.#handleMessage(client, String(data)).catch((error: unknown) =>
        this.#disconnectClient(client, getCloseCode(error)),
      );
    });
    void sendMessage(client, { type: "welcome", instance: this.#instanceId, machine: hostname(), token });
    return undefined;
  }

  async #handleMessage(client: WebClient, text: string): Promise<void> {
    // Ignore messages after a disconnect: the peer can delay the closing handshake and keep sending.
    if (!this.#clients.has(client)) return;
    const message = WebClientMessage.parse(JSON.parse(text));
    if (message.type === "watch") return this.#watchView(client, message.watch, message.target);
    const outcome = await this.#executeCommandOnce(
      `${client.deviceId} ${message.id}`,
      message.instance,
      message.command,
    );
    await sendMessage(client, { type: "outcome", id: message.id, outcome });
    client.publisher.requestRefresh();
  }

  async #watchView(client: WebClient, watch: number, target: ViewTarget): Promise<void> {
    client.watchController.abort();
    const controller = new AbortController();
    client.watchController = controller;
    try {
      const source = createViewSource(this.#registries, target);
      await client.publisher.publishChanges(
        source,
        (delta) => sendMessage(client, { type: "view", watch, ...delta }),
        controller.signal,
      );
    } catch (error) {
      await sendMessage(client, { type: "view failed", watch, why: formatClientError(error) });
    }
  }

  /**
   * A repeated `key` returns the cached result. The cache is lost on restart, so a command addressed to another
   * `instance` is rejected, because it may already have been executed.
   */
  async #executeCommandOnce(key: string, instance: string, command: unknown): Promise<HubResult> {
    if (instance !== this.#instanceId) {
      return {
        refusal: "The hub restarted while the command was pending. Check whether it took effect before you resend it.",
      };
    }
    const result =
      this.#commandResults.get(key) ??
      captureHubResult(() => executeCommand(this.#registries, HubCommand.parse(command)));
    this.#commandResults.set(key, result);
    if (this.#commandResults.size > MAX_CACHED_COMMAND_RESULTS) {
      const [oldestKey = ""] = this.#commandResults.keys();
      this.#commandResults.delete(oldestKey);
    }
    return result;
  }

  #disconnectClient(client: WebClient, code?: number): void {
    this.#clients.delete(client);
    client.watchController.abort();
    client.socket.close(code);
  }

  /**
   * Terminates clients that missed the last ping, because a lost network connection sends no close frame. Also rereads
   * devices.json, which may have been edited manually.
   */
  #sendHeartbeats(): void {
    for (const client of this.#clients) {
      if (!client.hasReceivedPong) client.socket.terminate();
      client.hasReceivedPong = false;
      client.socket.ping();
      void sendMessage(client, { type: "heartbeat" });
    }
    try {
      if (this.#clients.size > 0) this.disconnectRevokedDevices();
    } catch (error) {
      for (const client of this.#clients) this.#disconnectClient(client, getCloseCode(error));
    }
  }
}

/** Resolves when `message` has been written or the connection has closed. */
function sendMessage({ socket }: WebClient, message: HubMessage): Promise<void> {
  return new Promise((resolve) => socket.send(JSON.stringify(message), () => resolve()));
}

function getCloseCode(error: unknown): number {
  if (error instanceof SyntaxError || error instanceof z.ZodError) return CLOSE_CODES.malformed;
  console.error(formatClientError(error));
  return CLOSE_CODES.hubFault;
}
