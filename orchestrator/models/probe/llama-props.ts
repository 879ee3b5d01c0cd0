/** Derives a model's capabilities from llama-server's /props and, where a proxy reports them, its command-line arguments. */
import * as z from "zod";
import type { ServerCapabilities } from "../model.ts";

/** Idle prompts move to host memory, 8 GiB by default. One conversation of a mid-sized model uses about 2 GiB. */
export const CONVERSATIONS_IN_HOST_MEMORY = 4;
/** With no `-np`, the server starts this many slots on a shared KV cache. An explicit `-np` divides it, unless `-kvu` is set. */
const AUTOMATIC_SLOTS = 4;
/** The oldest build that is known to report `cached_tokens`. */
const MIN_CACHED_TOKENS_BUILD = 9222;
const THINKING_TEMPLATE = /think|reasoning_(effort|strength|content)|<\|channel/i;

type Args = readonly string[];

export const Props = z.object({
  total_slots: z.int().positive(),
  default_generation_settings: z.object({ n_ctx: z.int().positive() }),
  model_alias: z.string().optional(),
  build_info: z.string().catch(""),
  chat_template: z.string().catch(""),
  chat_template_tool_use: z.string().catch(""),
  chat_template_caps: z
    .object({
      supports_tools: z.boolean().optional(),
      supports_tool_calls: z.boolean().optional(),
      reasoning_effort_levels: z.array(z.string()).optional(),
    })
    .catch({}),
});

export function parseProps(props: z.output<typeof Props>, args?: Args): Partial<ServerCapabilities> {
  const { total_slots: slots, chat_template_caps: capabilities } = props;
  const contextTokens = props.default_generation_settings.n_ctx;
  const buildNumber = Number(/^b(\d+)/.exec(props.build_info)?.[1]);
  return {
    slots,
    cachedConversations: slots + CONVERSATIONS_IN_HOST_MEMORY,
    contextTokens,
    ...parsePoolArgs(args, slots, contextTokens),
    // The server switches to a separate tool template, where there is one, for a request with tools.
    supportsToolCalls:
      props.chat_template_tool_use !== "" || (capabilities.supports_tools && capabilities.supports_tool_calls),
    supportsThinking: props.chat_template === "" ? undefined : THINKING_TEMPLATE.test(props.chat_template),
    supportsJsonSchema: true,
    reasoningEfforts: capabilities.reasoning_effort_levels,
    // A build from a source archive has no number, but only newer builds list effort levels.
    reportsCachedTokens: buildNumber >= MIN_CACHED_TOKENS_BUILD || capabilities.reasoning_effort_levels !== undefined,
  };
}

/** /props is the same for a shared and a divided KV cache. Its n_ctx is one slot's limit, which can be below the cache size. */
function parsePoolArgs(args: Args | undefined, slots: number, contextTokens: number): Partial<ServerCapabilities> {
  if (args === undefined) return { sharesContext: slots === AUTOMATIC_SLOTS ? undefined : false };
  const getNumber = (...flags: string[]): number => {
    const index = args.findLastIndex((arg) => flags.includes(arg));
    return index === -1 ? 0 : Math.max(0, Number(args[index + 1]) || 0);
  };
  const unifiedFlag = args.findLast((arg) => /^(-(no-)?kvu|--(no-)?kv-unified)$/.test(arg));
  const isAutomatic = getNumber("-np", "--parallel") === 0;
  const isUnified = isAutomatic || unifiedFlag === "-kvu" || unifiedFlag === "--kv-unified";
  const configuredTokens = getNumber("-c", "--ctx-size") || slots * getNumber("--kv-unified-per-slot");
  const sharedKvCacheTokens = Math.max(configuredTokens, contextTokens);
  const sharesContext = isUnified && sharedKvCacheTokens < slots * contextTokens;
  return sharesContext ? { sharesContext, sharedKvCacheTokens } : { sharesContext };
}
