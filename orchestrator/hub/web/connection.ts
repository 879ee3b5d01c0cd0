/** The WebSocket connection to the hub: pairs, reconnects, applies view deltas and resends pending commands. */

import {
  CLOSE_CODES,
  HEARTBEAT_INTERVAL_MS,
  type HubMessage,
  type HubResult,
  MAX_MESSAGE_BYTES,
  PROTOCOL_VERSION,
  type View,
  type ViewDelta,
} from "../protocol/messages.ts";
import type { HubCommand, ViewTarget } from "../protocol/schemas.ts";

export type ConnectionState = "connecting" | "online" | "unpaired" | "revoked" | "bad code" | "outdated";

export interface ViewSubscriber {
  readonly target: ViewTarget;
  onView(view: View): void;
  onFailure(errorMessage: string): void;
}

/** The token is in localStorage, because a cookie would also be sent to every other port on the host. */
const TOKEN_STORAGE_KEY = "pi-swarm.token";
const MIN_RECONNECT_DELAY_MS = 250;
const MAX_RECONNECT_DELAY_MS = 3000;
const CONNECT_TIMEOUT_MS = 8000;

const STATE_BY_CLOSE_CODE: Readonly<Record<number, ConnectionState>> = {
  [CLOSE_CODES.unpaired]: "revoked",
  [CLOSE_CODES.badCode]: "bad code",
  [CLOSE_CODES.version]: "outdated",
};

class HubConnection {
  state: ConnectionState = "connecting";
  hostname = "";
  onChange: () => void = () => {};
  #socket: WebSocket | undefined;
  #reconnectTimer: ReturnType<typeof setTimeout> | undefined;
  #reconnectDelayMs = MIN_RECONNECT_DELAY_MS;
  #pairingCode: string | undefined;
  #instanceId = "";
  #subscription: { readonly id: number; readonly subscriber: ViewSubscriber; view?: View } | undefined;
  #subscriptionCount = 0;
  readonly #pendingCommands = new Map<string, { readonly message: object; resolve(result: HubResult): void }>();

  constructor() {
    // Disconnect while the page is hidden, to save resources and because the socket may be stale after device sleep.
    document.addEventListener("visibilitychange", () => {
      if (this.state !== "online" && this.state !== "connecting") return;
      if (document.hidden) this.#closeSocket("connecting");
      else this.open();
    });
  }

  /** Opens a new connection. If `code` is given, pairs this device with it. */
  open(code: string | undefined = this.#pairingCode): void {
    const token = localStorage.getItem(TOKEN_STORAGE_KEY);
    this.#pairingCode = code;
    this.#closeSocket(code === undefined && token === null ? "unpaired" : "connecting");
    if (this.state === "unpaired") return;
    const handshake = code === undefined ? { type: "hello", token } : { type: "pair", code, name: detectDeviceName() };
    const socket = new WebSocket(location.origin.replace(/^http/, "ws"));
    this.#socket = socket;
    socket.onopen = (): void => socket.send(JSON.stringify({ version: PROTOCOL_VERSION, ...handshake }));
    socket.onmessage = ({ data }): void => this.#handleMessage(JSON.parse(data));
    socket.onclose = (event): void => this.#handleClose(event.code);
    this.#scheduleReconnect(CONNECT_TIMEOUT_MS);
  }

  /** Replaces the previous subscription. */
  watchView(subscriber: ViewSubscriber): void {
    this.#subscriptionCount++;
    this.#subscription = { id: this.#subscriptionCount, subscriber };
    if (this.state === "online") {
      this.#sendMessage({ type: "watch", watch: this.#subscriptionCount, target: subscriber.target });
    }
  }

  /** Commands are not queued while offline, because they could be delivered long after the user issued them. */
  async sendCommand(command: HubCommand): Promise<HubResult> {
    if (this.state !== "online") return { refusal: "The hub is unreachable, so the command was not sent." };
    // `crypto.randomUUID` is available only in secure contexts.
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const message = { type: "command", id, instance: this.#instanceId, command };
    // The hub closes the connection on an oversized message, and every reconnection would resend it.
    if (new Blob([JSON.stringify(message)]).size > MAX_MESSAGE_BYTES)
      return { refusal: `The command exceeds the message size limit of ${MAX_MESSAGE_BYTES} bytes.` };
    this.#sendMessage(message);
    return new Promise((resolve) => this.#pendingCommands.set(id, { message, resolve }));
  }

  #handleMessage(message: HubMessage): void {
    this.#scheduleReconnect(2.5 * HEARTBEAT_INTERVAL_MS);
    const subscription =
      "watch" in message && message.watch === this.#subscription?.id ? this.#subscription : undefined;
    if (message.type === "welcome") this.#handleWelcome(message);
    if (message.type === "view failed") subscription?.subscriber.onFailure(message.why);
    if (message.type === "view" && subscription) {
      subscription.view = applyViewDelta(subscription.view, message);
      subscription.subscriber.onView(subscription.view);
    }
    if (message.type === "outcome") {
      this.#pendingCommands.get(message.id)?.resolve(message.outcome);
      this.#pendingCommands.delete(message.id);
    }
  }

  #handleWelcome({ token, instance, machine }: Extract<HubMessage, { type: "welcome" }>): void {
    if (token !== undefined) localStorage.setItem(TOKEN_STORAGE_KEY, token);
    this.#pairingCode = undefined;
    this.#instanceId = instance;
    this.#reconnectDelayMs = MIN_RECONNECT_DELAY_MS;
    this.hostname = machine;
    this.state = "online";
    if (this.#subscription) this.watchView(this.#subscription.subscriber);
    for (const { message } of this.#pendingCommands.values()) this.#sendMessage(message);
    this.onChange();
  }

  #handleClose(code: number): void {
    const state = STATE_BY_CLOSE_CODE[code] ?? "connecting";
    this.#closeSocket(state);
    if (state === "connecting") {
      this.#scheduleReconnect(this.#reconnectDelayMs);
      this.#reconnectDelayMs = Math.min(2 * this.#reconnectDelayMs, MAX_RECONNECT_DELAY_MS);
      return;
    }
    this.#pairingCode = undefined;
    this.#pendingCommands.clear();
    if (state === "revoked") localStorage.removeItem(TOKEN_STORAGE_KEY);
    // An already paired device opened an expired pairing link: reconnect with the stored token.
    if (state === "bad code" && localStorage.getItem(TOKEN_STORAGE_KEY) !== null) this.open();
  }

  #closeSocket(state: ConnectionState): void {
    clearTimeout(this.#reconnectTimer);
    if (this.#socket) {
      this.#socket.onmessage = null;
      this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = undefined;
    this.state = state;
    this.onChange();
  }

  #scheduleReconnect(delayMs: number): void {
    clearTimeout(this.#reconnectTimer);
    this.#reconnectTimer = setTimeout(() => this.open(), delayMs);
  }

  #sendMessage(message: object): void {
    this.#socket?.send(JSON.stringify(message));
  }
}

export const connection = new HubConnection();

function applyViewDelta(view: View | undefined, delta: ViewDelta): View {
  const previousRows = view?.rows ?? [];
  const rowsByKey = new Map([...previousRows, ...delta.rows].map((row) => [row.key, row]));
  const order = delta.order ?? previousRows.map(({ key }) => key);
  return { head: delta.head ?? view?.head, rows: order.flatMap((key) => rowsByKey.get(key) ?? []), more: delta.more };
}

/** Returns the platform and browser names, which identify the device in `pi-swarm hub devices`. */
function detectDeviceName(): string {
  const isInUserAgent = (name: string): boolean => navigator.userAgent.includes(name);
  const platform = ["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"].find(isInUserAgent);
  const browser = ["Firefox", "Chrome", "Safari"].find(isInUserAgent);
  return [platform, browser].filter(Boolean).join(" ");
}
