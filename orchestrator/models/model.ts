/** The types that describe models and their servers, and pure functions over them. */

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type ThinkingLevel = (typeof THINKING_LEVELS)[number];

const MIN_SHARED_TOKENS_PER_SLOT = 16_384;

/** A model as Pi lists it. */
export interface Model {
  readonly provider: string;
  readonly id: string;
  readonly baseUrl: string;
  /** Pi's configured value. For a local model it is often a default, and not the server's actual size. */
  readonly contextWindow: number;
  readonly maxTokens: number;
}

export type ModelAddress = Pick<Model, "provider" | "id" | "baseUrl">;

export type ServerKind =
  "llama.cpp" | "llama.cpp router" | "ollama" | "lm studio" | "vllm" | "llama-swap" | "unknown" | "remote";

/** The probed properties of a server and one of its models, with the user's overrides applied. */
export interface ServerCapabilities {
  readonly kind: ServerKind;
  /** The maximum number of concurrent requests. */
  readonly slots: number;
  /** The maximum number of models in memory. */
  readonly residentModels: number;
  /** The maximum number of conversations in the prompt cache. */
  readonly cachedConversations: number;
  /** The context window of one request. Undefined until the model is loaded, or if the server does not report it. */
  readonly contextTokens: number | undefined;
  /** An upper bound on `contextTokens`, such as the trained length. */
  readonly maxContextTokens?: number;
  /** The size of the shared KV cache, if known. The default is `contextTokens`. */
  readonly sharedKvCacheTokens?: number;
  /** Whether all slots share one KV cache. Undefined when unknown. */
  readonly sharesContext: boolean | undefined;
  /** The ids of the models in memory. */
  readonly loadedModelIds: readonly string[];
  /** The other model ids that the server's responses may report for this model. */
  readonly equivalentIds: readonly string[];
  /** Whether the chat template renders tools and tool calls. Undefined when unknown, as before the model is loaded. */
  readonly supportsToolCalls: boolean | undefined;
  /** Undefined when unknown. */
  readonly supportsThinking: boolean | undefined;
  /** Whether the server constrains its output to the schema in `response_format`. */
  readonly supportsJsonSchema: boolean;
  /** The values of `reasoning_effort` that the model is known to accept. */
  readonly reasoningEfforts: readonly string[];
  /** Whether replies are known to count cached tokens, so that a count of 0 means a cache miss. */
  readonly reportsCachedTokens?: boolean;
  /** Fields that every chat request needs on this server, such as `keep_alive`. */
  readonly defaultRequestFields?: Readonly<Record<string, unknown>>;
  /** The kind of the server behind a proxy, where it is known. */
  readonly upstreamKind?: ServerKind;
  /** Set if the server is known to be unable to run the model. */
  readonly unavailableReason: string | undefined;
}

export function formatModelName(model: Pick<Model, "provider" | "id">): string {
  return `${model.provider}/${model.id}`;
}

/** Two providers with the same host, port and path are one server. So are all /upstream paths of a llama-swap. */
export function getServerKey({ baseUrl, provider }: Model): string {
  const url = URL.parse(baseUrl);
  if (url === null) return provider;
  const host = url.host.replace(/^(localhost|\[::1\]|0\.0\.0\.0)\b/, "127.0.0.1");
  return host + url.pathname.replace(/\/upstream\/.*|(\/v1)?\/*$/, "");
}

/** Returns one conversation's share of a context window of `totalTokens`. */
export function computeContextTokensPerSlot(capabilities: ServerCapabilities, totalTokens: number): number {
  if (!capabilities.sharesContext) return totalTokens;
  return Math.min(
    totalTokens,
    Math.floor((capabilities.sharedKvCacheTokens ?? totalTokens) / countUsableSlots(capabilities)),
  );
}

/** With a shared KV cache, limits the slot count so that each slot has at least `MIN_SHARED_TOKENS_PER_SLOT`. */
export function countUsableSlots(capabilities: ServerCapabilities): number {
  const { slots, sharesContext, contextTokens, sharedKvCacheTokens = contextTokens } = capabilities;
  if (!sharesContext || !contextTokens || !sharedKvCacheTokens) return slots;
  return Math.max(
    1,
    Math.min(slots, Math.floor(sharedKvCacheTokens / Math.min(contextTokens, MIN_SHARED_TOKENS_PER_SLOT))),
  );
}
