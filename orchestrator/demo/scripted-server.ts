/** A scripted model behind an OpenAI-compatible endpoint on loopback. The demo, the tests and the benchmarks use it. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import * as z from "zod";
import { getErrorMessage } from "../system/errors.ts";

export interface ScriptedRequest {
  readonly model: string;
  /** The system prompt comes first. */
  readonly messages: readonly ScriptedMessage[];
  readonly tools: readonly string[];
  /** The number of assistant messages in the conversation. */
  readonly turn: number;
  /** The parsed request body. */
  readonly body: Readonly<Record<string, unknown>>;
  /** Aborted when the client disconnects. */
  readonly signal: AbortSignal;
}

export interface ScriptedMessage {
  readonly role: string;
  readonly text: string;
}

export interface ScriptedCall {
  readonly name: string;
  readonly args: unknown;
}

export interface ScriptedReply {
  readonly thinking?: string;
  /** An iterable is streamed as one chunk per element. */
  readonly text?: string | AsyncIterable<string>;
  readonly calls?: readonly ScriptedCall[];
  readonly finishReason?: "length";
  /** Overrides the model name in the response. */
  readonly model?: string;
  /** Overrides the token counts, which are otherwise estimated from the request and reply lengths. */
  readonly usage?: { readonly prompt: number; readonly cached: number; readonly output: number };
  /** Fails with this status. 200 puts the error inside the stream, as llama.cpp does once it has sent headers. */
  readonly error?: { readonly status: number; readonly message: string };
}

export type Script = (request: ScriptedRequest) => ScriptedReply | Promise<ScriptedReply>;

export interface ScriptedServerOptions {
  readonly script: Script;
  /** Returns the JSON response for other endpoints, to emulate a server type. Undefined results in a 404. */
  readonly route?: (url: URL, body: unknown) => unknown;
  /** Defaults to an ephemeral port. */
  readonly port?: number;
}

export interface ScriptedServer {
  readonly port: number;
  /** The `baseUrl` value for Pi's models.json. */
  readonly baseUrl: string;
  /** Closes all connections immediately, like a server crash. */
  close(): Promise<void>;
}

const CHARS_PER_TOKEN = 4;

const ChatRequest = z.looseObject({
  model: z.string(),
  messages: z.array(
    z.looseObject({
      role: z.string(),
      content: z.union([z.string(), z.array(z.looseObject({ text: z.string().optional() }))]).nullish(),
    }),
  ),
  tools: z.array(z.looseObject({ function: z.looseObject({ name: z.string() }) })).optional(),
});

export async function startScriptedServer(options: ScriptedServerOptions): Promise<ScriptedServer> {
  const server = createServer((request, response) => {
    handleRequest(options, request, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else sendJson(response, 500, { error: { message: `The script failed: ${getErrorMessage(error)}` } });
    });
  });
  await once(server.listen(options.port ?? 0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return {
    port,
    baseUrl: `http://127.0.0.1:${port}/v1`,
    close: async (): Promise<void> => {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

async function handleRequest(
  options: ScriptedServerOptions,
  httpRequest: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const url = new URL(httpRequest.url ?? "/", "http://127.0.0.1");
  const body = httpRequest.method === "POST" ? await json(httpRequest) : undefined;
  if (!url.pathname.endsWith("/chat/completions")) {
    const value = await options.route?.(url, body);
    return sendJson(response, value === undefined ? 404 : 200, value ?? { error: { message: "Not found" } });
  }
  const disconnectController = new AbortController();
  response.on("close", () => disconnectController.abort());
  const request = parseRequest(body, disconnectController.signal);
  const reply = await options.script(request);
  if (reply.error && reply.error.status !== 200) return sendJson(response, reply.error.status, { error: reply.error });
  await streamReply(request, reply, response);
}

function parseRequest(body: unknown, signal: AbortSignal): ScriptedRequest {
  const chatRequest = ChatRequest.parse(body);
  return {
    model: chatRequest.model,
    messages: chatRequest.messages.map(({ role, content }) => ({
      role,
      text: Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? ""),
    })),
    tools: chatRequest.tools?.map((tool) => tool.function.name) ?? [],
    turn: chatRequest.messages.filter((message) => message.role === "assistant").length,
    body: chatRequest,
    signal,
  };
}

async function streamReply(request: ScriptedRequest, reply: ScriptedReply, response: ServerResponse): Promise<void> {
  let outputChars = 0;
  const sendChunk = (chunk: object): void => {
    response.write(`data: ${JSON.stringify({ id: "scripted", model: reply.model ?? request.model, ...chunk })}\n\n`);
  };
  const sendDelta = (delta: object): void => {
    outputChars += JSON.stringify(delta).length;
    sendChunk({ choices: [{ index: 0, delta }] });
  };

  response.writeHead(200, { "content-type": "text/event-stream" });
  if (reply.error) {
    sendChunk({ error: { code: 500, message: reply.error.message } });
    response.end();
    return;
  }
  if (reply.thinking) sendDelta({ reasoning_content: reply.thinking });
  for await (const content of typeof reply.text === "string" ? [reply.text] : (reply.text ?? [])) {
    if (request.signal.aborted) return;
    sendDelta({ content });
  }
  reply.calls?.forEach(({ name, args }, index) => {
    const call = { name, arguments: JSON.stringify(args) };
    sendDelta({ tool_calls: [{ index, id: `call_${request.turn}_${index}`, type: "function", function: call }] });
  });

  const { prompt, cached, output } = reply.usage ?? {
    prompt: Math.ceil(JSON.stringify(request.body).length / CHARS_PER_TOKEN),
    cached: undefined,
    output: Math.ceil(outputChars / CHARS_PER_TOKEN),
  };
  sendChunk({
    choices: [
      { index: 0, delta: {}, finish_reason: reply.finishReason ?? (reply.calls?.length ? "tool_calls" : "stop") },
    ],
    usage: { prompt_tokens: prompt, completion_tokens: output, prompt_tokens_details: { cached_tokens: cached } },
  });
  response.end("data: [DONE]\n\n");
}

function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}
