/**
 * The hub's HTTP server: listens on loopback and Tailscale, serves the web client, and accepts same-origin WebSockets.
 */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { hasErrorCode, UserError } from "../../system/errors.ts";
import { resolvePackagePath } from "../../system/paths.ts";
import { MAX_MESSAGE_BYTES } from "../protocol/messages.ts";
import {
  formatHttpUrl,
  getTailscaleAddresses,
  isAllowedHost,
  isSameOrigin,
  LOOPBACK_ADDRESS,
  type NetworkInterfaceMap,
} from "./addresses.ts";

export interface HttpServerOptions {
  /** 0 selects a free port. */
  readonly port: number;
  readonly getNetworkInterfaces: () => NetworkInterfaceMap;
  readonly onListening: (url: string) => void;
  readonly onSocket: (socket: WebSocket) => void;
}

/** Interfaces are polled, because at login the hub often starts before Tailscale. */
const INTERFACE_POLL_INTERVAL_MS = 10_000;
const MAX_CONNECTIONS = 100;

const STATIC_FILES = [
  ["/", "index.html", "text/html"],
  ["/app.js", "app.js", "text/javascript"],
  ["/style.css", "style.css", "text/css"],
  ["/icon.svg", "icon.svg", "image/svg+xml"],
] as const;

const RESPONSE_HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

export class HubHttpServer {
  readonly #options: HttpServerOptions;
  readonly #servers = new Map<string, Server>();
  readonly #webSocketServer = new WebSocketServer({ noServer: true, maxPayload: MAX_MESSAGE_BYTES });
  /** Read at startup, so that the web client still matches this process after the package is upgraded on disk. */
  readonly #staticFiles = new Map<string, { type: string; content: Buffer }>(
    STATIC_FILES.map(([path, name, type]) => [
      path,
      { type, content: readFileSync(resolvePackagePath("dist/hub", name)) },
    ]),
  );
  #port: number;
  #interfacePollTimer: NodeJS.Timeout | undefined;

  constructor(options: HttpServerOptions) {
    this.#options = options;
    this.#port = options.port;
  }

  /** The loopback URL is first. */
  get urls(): string[] {
    return [...this.#servers.keys()].map((address) => formatHttpUrl(address, this.#port));
  }

  async open(): Promise<void> {
    await this.#openListener(LOOPBACK_ADDRESS).catch((error: unknown) => {
      if (!hasErrorCode(error, "EADDRINUSE", "EACCES")) throw error;
      throw new UserError(`Port ${this.#port} is already in use or requires privileges. Choose another with --port.`);
    });
    await this.#syncTailscaleListeners();
    this.#interfacePollTimer = setInterval(() => void this.#syncTailscaleListeners(), INTERFACE_POLL_INTERVAL_MS);
  }

  close(): void {
    clearInterval(this.#interfacePollTimer);
    for (const socket of this.#webSocketServer.clients) socket.terminate();
    for (const address of this.#servers.keys()) this.#closeListener(address);
  }

  async #syncTailscaleListeners(): Promise<void> {
    const requiredAddresses = [LOOPBACK_ADDRESS, ...getTailscaleAddresses(this.#options.getNetworkInterfaces())];
    for (const address of this.#servers.keys()) {
      if (!requiredAddresses.includes(address)) this.#closeListener(address);
    }
    // A new address may not be bindable yet. The next poll retries it.
    for (const address of requiredAddresses) {
      if (!this.#servers.has(address)) await this.#openListener(address).catch(() => {});
    }
  }

  async #openListener(address: string): Promise<void> {
    const server = createServer((request, response) => this.#handleRequest(request, response));
    server.maxConnections = MAX_CONNECTIONS;
    server.on("upgrade", (request, stream, head) => this.#handleUpgrade(request, stream, head));
    await once(server.listen(this.#port, address), "listening");
    this.#port = (server.address() as AddressInfo).port;
    this.#servers.set(address, server);
    this.#options.onListening(formatHttpUrl(address, this.#port));
  }

  #closeListener(address: string): void {
    this.#servers.get(address)?.close().closeAllConnections();
    this.#servers.delete(address);
  }

  #handleRequest({ url = "", headers }: IncomingMessage, response: ServerResponse): void {
    const file = this.#staticFiles.get(url.replace(/\?.*/, ""));
    if (!isAllowedHost(headers, [...this.#servers.keys()])) {
      response.writeHead(403).end();
    } else if (file === undefined) {
      response.writeHead(404).end();
    } else {
      response.writeHead(200, { ...RESPONSE_HEADERS, "content-type": `${file.type}; charset=utf-8` }).end(file.content);
    }
  }

  #handleUpgrade(request: IncomingMessage, stream: Duplex, head: Buffer): void {
    if (isAllowedHost(request.headers, [...this.#servers.keys()]) && isSameOrigin(request.headers)) {
      this.#webSocketServer.handleUpgrade(request, stream, head, this.#options.onSocket);
    } else {
      stream.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n", () => stream.destroy());
    }
  }
}
