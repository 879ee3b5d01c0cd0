/** Detects a model server's kind, capabilities and health. Only `loadModel` makes the server load a model. */
import { setTimeout as sleep } from "node:timers/promises";
import bytes from "bytes";
import * as z from "zod";
import type { ServerOverrides } from "../../settings/settings.ts";
import { getErrorMessage, hasErrorCode, UserError } from "../../system/errors.ts";
import { formatCount, toSingleLine } from "../../system/text.ts";
import { type RequestHeaders, resolveHeaders } from "../credentials.ts";
import { isLocalModel, isLoopbackUrl } from "../locality.ts";
import { formatModelName, type Model, type ModelAddress, type ServerCapabilities, type ServerKind } from "../model.ts";
import { Endpoint } from "./endpoint.ts";
import { detectLlamaCpp, detectLlamaRouter } from "./llama-cpp.ts";
import { detectLlamaSwap } from "./llama-swap.ts";
import { detectLmStudio } from "./lm-studio.ts";
import { exceedsTotalMemory } from "./memory.ts";
import { createGenericServer, ModelList } from "./model-list.ts";
import { detectOllama } from "./ollama.ts";
import type { DetectedServer, ServerAdapter } from "./server-adapter.ts";
import { detectVllm } from "./vllm.ts";

type ServerHealth = "up" | "loading" | "down";

/** A smaller context window is filled by Pi's prompt and the 4,096 tokens that Pi reserves. */
export const MIN_CONTEXT_TOKENS = 8192;

/** The first match is used, so a proxy precedes its upstream server. */
const SERVER_ADAPTERS: readonly ServerAdapter[] = [
  detectLlamaSwap,
  detectLlamaRouter,
  detectLlamaCpp,
  detectLmStudio,
  detectOllama,
  detectVllm,
];
const LOAD_POLL_INTERVAL_MS = 250;

const REMOTE_SERVER: DetectedServer = {
  kind: "remote",
  models: [],
  fetchCapabilities: async (id) => ({
    slots: 4,
    residentModels: 64,
    cachedConversations: 64,
    sharesContext: false,
    loadedModelIds: [id],
  }),
};

const CONTEXT_WINDOW_HINTS: Readonly<Record<ServerKind, string>> = {
  "llama.cpp": "Restart llama-server with `-c 32768 -np 1 -sps 0`, or with 32768 tokens for each slot.",
  "llama.cpp router": "Restart llama-server with `-c 32768 -np 1`, or raise ctx-size in the model's preset.",
  "llama-swap": "Put `-c 32768 -np 1` in the model's cmd in llama-swap's configuration.",
  ollama: "Restart Ollama with OLLAMA_CONTEXT_LENGTH=32768, or set `PARAMETER num_ctx 32768` in a Modelfile.",
  "lm studio": "Load the model again with `lms load --context-length 32768`.",
  vllm: "Restart vLLM with `--max-model-len 32768`.",
  unknown: "Give the server a larger context window, and set the model's contextWindow to it in Pi's models.json.",
  remote: "Choose a model with a larger context window, or correct its contextWindow in Pi's models.json.",
};

const ErrorBody = z.object({
  error: z.union([z.string(), z.object({ message: z.string() }).transform(({ message }) => message)]),
});

/** The server responded to a probe with HTTP 401. */
export class UnauthorizedError extends UserError {}

/** Throws a UserError when a local server is not running or rejects the key. A remote server gets no request. */
export async function probeServer(model: Model, overrides: ServerOverrides = {}): Promise<ServerCapabilities> {
  return resolveCapabilities(await identifyModelServer(model), model, overrides);
}

export async function resolveCapabilities(
  server: DetectedServer,
  model: ModelAddress,
  overrides: ServerOverrides = {},
): Promise<ServerCapabilities> {
  const reported = await server.fetchCapabilities(model.id);
  const slots = overrides.slots ?? reported.slots ?? 1;
  const loadedModelIds = reported.loadedModelIds ?? [];
  // The residentModels setting disables the check, because a loopback address may be a tunnel to another machine.
  const skipsMemoryCheck = loadedModelIds.includes(model.id) || overrides.residentModels !== undefined;
  return {
    ...reported,
    kind: server.kind,
    equivalentIds: [...new Set(reported.equivalentIds)].filter((id) => id !== model.id),
    supportsToolCalls: reported.supportsToolCalls,
    supportsThinking: reported.supportsThinking,
    supportsJsonSchema: reported.supportsJsonSchema ?? false,
    reasoningEfforts: reported.reasoningEfforts ?? [],
    slots,
    // A server's model limit does not imply enough memory. Only the models that are loaded together are known to fit.
    residentModels: overrides.residentModels ?? reported.residentModels ?? Math.max(1, loadedModelIds.length),
    cachedConversations: overrides.cachedConversations ?? Math.max(slots, reported.cachedConversations ?? 0),
    contextTokens: overrides.contextTokens ?? reported.contextTokens,
    sharesContext: slots === 1 || overrides.contextTokens !== undefined ? false : reported.sharesContext,
    loadedModelIds,
    unavailableReason:
      reported.unavailableReason ?? (skipsMemoryCheck ? undefined : await checkModelFitsMemory(model, server)),
  };
}

/** Detects the server's kind and models. Rejects if it is unreachable, and with UnauthorizedError on HTTP 401. */
export async function identifyServer(baseUrl: string, headers?: RequestHeaders): Promise<DetectedServer> {
  const endpoint = new Endpoint(baseUrl, headers);
  const [listResponse, list, ...servers] = await Promise.all([
    endpoint.fetchCached("/v1/models"),
    endpoint.fetchParsed("/v1/models", ModelList),
    ...SERVER_ADAPTERS.map((detectServer) => detectServer(endpoint)),
  ]);
  const server = servers.find(Boolean);
  // Older llama.cpp builds require the key for /props, but not for the list.
  const needsProps = server === undefined && list?.data[0]?.owner === "llamacpp";
  const { status } = needsProps ? await endpoint.fetchCached("/props") : listResponse;
  if (status === 401) throw new UnauthorizedError(`The server at ${baseUrl} requires a valid API key (HTTP 401).`);
  return server ?? createGenericServer(list?.data ?? []);
}

/** Also true for a model that a local server relays. False if the local server is unreachable. */
export function isRemoteModel(model: Model): Promise<boolean> {
  return identifyModelServer(model).then(
    (server) => server === REMOTE_SERVER,
    () => false,
  );
}

/** Returns "up" for a remote server, without sending a request. */
export async function fetchServerHealth(model: Model): Promise<ServerHealth> {
  if (!isLocalModel(model)) return "up";
  const response = await new Endpoint(model.baseUrl).sendRequest("/health").catch(() => undefined);
  if (response === undefined || response.status === 502 || response.status === 504) return "down";
  return response.status === 503 ? "loading" : "up";
}

/** Resolves when the server reports the model as loaded. Probe again afterwards for its context window and slots. */
export async function loadModel(model: Model, signal: AbortSignal): Promise<void> {
  while ((await fetchServerHealth(model)) === "loading") await sleep(LOAD_POLL_INTERVAL_MS, undefined, { signal });
  const server = await identifyModelServer(model);
  const request = server.buildLoadRequest?.(model.id);
  if (request === undefined || (await server.fetchCapabilities(model.id)).loadedModelIds?.includes(model.id)) return;
  const endpoint = new Endpoint(model.baseUrl, await resolveHeaders(model));
  const response = await endpoint.sendRequest(request.path, { ...request, signal }).catch((error: unknown) => {
    signal.throwIfAborted();
    throw createUnreachableError(model, error);
  });
  if (response.status === 200) return;
  const cause = toSingleLine(ErrorBody.safeParse(response.body).data?.error ?? `HTTP ${response.status}`, 300);
  throw new UserError(
    `${server.kind} could not load ${formatModelName(model)}: ${cause}. See the server's log, or choose a smaller model.`,
  );
}

/** Throws a UserError if `tokens` is below `MIN_CONTEXT_TOKENS`. */
export function assertMinContextWindow(model: Model, tokens: number, kind: ServerKind): void {
  const problem = checkMinContextWindow(model, tokens, kind);
  if (problem !== undefined) throw new UserError(problem);
}

export function checkMinContextWindow(model: ModelAddress, tokens: number, kind: ServerKind): string | undefined {
  if (tokens >= MIN_CONTEXT_TOKENS) return undefined;
  return (
    `${formatModelName(model)} has a context window of ${formatCount(tokens, "token")}, and a child needs at least ` +
    `${formatCount(MIN_CONTEXT_TOKENS, "token")}. ${CONTEXT_WINDOW_HINTS[kind]}`
  );
}

async function checkModelFitsMemory(model: ModelAddress, server: DetectedServer): Promise<string | undefined> {
  const sizeBytes = server.models.find(({ id }) => id === model.id || id === `${model.id}:latest`)?.sizeBytes ?? 0;
  if (!isLoopbackUrl(model.baseUrl) || !(await exceedsTotalMemory(sizeBytes))) return undefined;
  return (
    `its ${bytes(sizeBytes, { decimalPlaces: 0 })} exceed this machine's memory. ` +
    `Choose a smaller model, or set servers.${model.provider}.residentModels if it does fit`
  );
}

async function identifyModelServer(model: Model): Promise<DetectedServer> {
  if (!isLocalModel(model)) return REMOTE_SERVER;
  const headers = await resolveHeaders(model);
  const server = await identifyServer(model.baseUrl, headers).catch((error: unknown) => {
    if (!(error instanceof UnauthorizedError)) throw createUnreachableError(model, error);
    // Pi lists no model without credentials, so this model's credentials are in a source that only Pi reads, such as OAuth.
    if (Object.keys(headers).length === 0) return createGenericServer([]);
    throw new UnauthorizedError(
      `${error.message} Correct providers.${model.provider}.apiKey in Pi's models.json, or that provider's key in auth.json.`,
    );
  });
  return server.isRelayed?.(model.id) ? REMOTE_SERVER : server;
}

function createUnreachableError(model: Model, error: unknown): UserError {
  let cause = getErrorMessage(error);
  if (hasErrorCode(error, "ECONNREFUSED")) cause = "connection refused";
  if (hasErrorCode(error, "ABORT_ERR")) cause = "timed out";
  const startHint = /ollama/i.test(model.provider) ? " with `ollama serve`" : "";
  return new UserError(
    `The server of ${formatModelName(model)} is unreachable at ${model.baseUrl} (${toSingleLine(cause)}). ` +
      `Start it${startHint}, or correct the provider's baseUrl in Pi's models.json.`,
  );
}
