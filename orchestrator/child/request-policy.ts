/** Selects the settings of each request of a conversation: thinking, output limit, sampling and constraints. Pure. */

import type { Placement } from "../inference/interface.ts";
import type { ThinkingLevel } from "../models/model.ts";
import { buildRequestFields } from "../models/request-fields.ts";
import { type BlockFormat, buildBlockGrammar } from "./prompts/block-grammar.ts";
import type { Protocol, RequestOverrides } from "./protocol.ts";

/** Constraints on a reply in the text protocol. */
export interface ReplyFormat {
  readonly jsonSchema?: object | undefined;
  /** Set if the reply is exactly one fenced block. */
  readonly singleBlock?: BlockFormat | undefined;
  /** Applies if the role sets no thinking level. The default is `off`. */
  readonly thinkingLevel?: ThinkingLevel | undefined;
  /** The output limit, excluding the thinking budget. */
  readonly maxTokens: number;
  /** If undefined, the server's default applies. */
  readonly temperature?: number | undefined;
}

export interface RequestSettings {
  readonly placement: Placement;
  readonly protocol: Protocol;
  /** Estimated from the size of the payload. */
  readonly promptTokens: number;
  readonly forcesToolCall: boolean;
  readonly format: ReplyFormat;
}

const THINKING_BUDGET_TOKENS: Readonly<Record<ThinkingLevel, number>> = {
  off: 0,
  minimal: 1024,
  low: 2048,
  medium: 8192,
  high: 16_384,
  xhigh: 32_768,
  max: 65_536,
};
/** If no level is set, the tools protocol uses the chat template's default, with the budget of this level. */
const DEFAULT_BUDGET_LEVEL = "low";
/** vLLM and SGLang reject a request whose prompt and output limit together exceed the context window. */
const CONTEXT_MARGIN_TOKENS = 256;
const MIN_OUTPUT_TOKENS = 512;

export class RequestPolicy {
  #isThinkingDisabled = false;
  #outputLimitTokens = Number.POSITIVE_INFINITY;
  #lastOutputTokens = 0;

  /** Disables thinking for all later requests. Called after a reply that stalled, was aborted or was truncated. */
  disableThinking(): void {
    this.#isThinkingDisabled = true;
  }

  /** Halves the output limit. Returns false if the latest request already had `MIN_OUTPUT_TOKENS` or less. */
  reduceOutputLimit(): boolean {
    this.#outputLimitTokens = Math.floor(this.#lastOutputTokens / 2);
    return this.#lastOutputTokens > MIN_OUTPUT_TOKENS;
  }

  buildOverrides({ placement, protocol, promptTokens, forcesToolCall, format }: RequestSettings): RequestOverrides {
    const { route, contextTokens } = placement;
    const isText = protocol === "text";
    const thinkingLevel = this.#isThinkingDisabled
      ? "off"
      : (route.thinkingLevel ?? (isText ? (format.thinkingLevel ?? "off") : undefined));
    const budgetTokens = THINKING_BUDGET_TOKENS[thinkingLevel ?? DEFAULT_BUDGET_LEVEL];
    const availableTokens = contextTokens - promptTokens - CONTEXT_MARGIN_TOKENS;
    const limitTokens = Math.min(route.model.maxTokens, availableTokens, this.#outputLimitTokens);
    const requestedTokens = isText ? format.maxTokens + budgetTokens : route.model.maxTokens;
    const maxOutputTokens = Math.min(Math.max(MIN_OUTPUT_TOKENS, limitTokens), requestedTokens);
    this.#lastOutputTokens = maxOutputTokens;
    const fields = buildRequestFields(route.capabilities, {
      thinkingLevel,
      thinkingBudgetTokens: Math.min(budgetTokens, Math.floor(maxOutputTokens * 0.75)),
      maxOutputTokens,
      ...(isText && { jsonSchema: format.jsonSchema, temperature: format.temperature }),
    });
    if (!isText) return forcesToolCall ? { ...fields, tool_choice: "required" } : fields;
    // A grammar or a stop sequence would also apply to the thinking.
    if (!format.singleBlock || thinkingLevel !== "off") return fields;
    const isLlamaCpp = (route.capabilities.upstreamKind ?? route.capabilities.kind).startsWith("llama.cpp");
    if (isLlamaCpp) return { ...fields, grammar: buildBlockGrammar(format.singleBlock) };
    return { ...fields, stop: ["\n```\n\n"] };
  }
}
