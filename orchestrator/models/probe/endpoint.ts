/** An HTTP client for the metadata endpoints of a model server. */
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { z } from "zod";
import type { RequestHeaders } from "../credentials.ts";

export interface HttpResponse {
  readonly status: number;
  /** Undefined if the body is not JSON. */
  readonly body: unknown;
}

export interface HttpRequestOptions {
  /** Makes the request a POST. */
  readonly body?: object;
  /** Replaces the default timeout. */
  readonly signal?: AbortSignal;
}

/** A server that is processing a long prompt on the CPU responds slowly on every endpoint. */
const REQUEST_TIMEOUT_MS = 10_000;

/** Create one for each probe. Several adapters request the same paths, so GET responses are cached. */
export class Endpoint {
  /** The base URL without `/v1`, which is the root of the server's native API. */
  readonly rootUrl: string;
  readonly #headers: RequestHeaders;
  readonly #responseCache = new Map<string, Promise<HttpResponse>>();

  /** `headers` are sent with every request. Redirects are not followed, so they reach no other address. */
  constructor(baseUrl: string, headers: RequestHeaders = {}) {
    this.#headers = headers;
    this.rootUrl = baseUrl.replace(/(\/v1)?\/*$/, "");
  }

  /** Rejects if the server is unreachable. `fetch` is not used because it times out on a five-minute model load. */
  async sendRequest(
    path: string,
    { body, signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS) }: HttpRequestOptions = {},
  ): Promise<HttpResponse> {
    // A static import of these modules would load all of Node's `fetch` too, which takes 50 ms.
    const { request } = this.rootUrl.startsWith("https:")
      ? process.getBuiltinModule("node:https")
      : process.getBuiltinModule("node:http");
    const headers = body ? { ...this.#headers, "content-type": "application/json" } : this.#headers;
    const clientRequest = request(this.rootUrl + path, {
      method: body ? "POST" : "GET",
      headers,
      signal,
      agent: false,
    });
    // An error after the response headers also fails the body stream, where it is handled.
    clientRequest.on("error", () => {});
    clientRequest.end(body && JSON.stringify(body));
    const [response] = (await once(clientRequest, "response")) as [IncomingMessage];
    return { status: response.statusCode ?? 0, body: await json(response).catch(() => undefined) };
  }

  fetchCached(path: string): Promise<HttpResponse> {
    return this.#responseCache.getOrInsertComputed(path, () => this.sendRequest(path));
  }

  /** Returns undefined unless the status is 200 and the body matches `schema`. */
  async fetchParsed<T>(path: string, schema: z.ZodType<T>, body?: object): Promise<T | undefined> {
    const response = await (body ? this.sendRequest(path, { body }) : this.fetchCached(path)).catch(() => undefined);
    return response?.status === 200 ? schema.safeParse(response.body).data : undefined;
  }
}
