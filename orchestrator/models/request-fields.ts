/** Builds the server-specific fields of a chat-completions request. Pure: no clock, disk or process. */
import { type ServerCapabilities, THINKING_LEVELS, type ThinkingLevel } from "./model.ts";

export interface RequestOptions {
  /** Undefined means the chat template's default. The budget still applies. */
  readonly thinkingLevel: ThinkingLevel | undefined;
  readonly thinkingBudgetTokens: number;
  readonly maxOutputTokens: number;
  readonly temperature?: number;
  readonly jsonSchema?: object;
}

type RequestFields = Record<string, unknown>;

/** The result is spread over Pi's payload. A `null` value deletes that key from the payload. */
export function buildRequestFields(capabilities: ServerCapabilities, options: RequestOptions): RequestFields {
  if (capabilities.kind === "remote") return {};
  const { maxOutputTokens, temperature, jsonSchema } = options;
  const fields: RequestFields = {
    // Ollama before 0.40.23 ignores max_completion_tokens, and LM Studio documents only max_tokens.
    max_tokens: maxOutputTokens,
    max_completion_tokens: null,
    ...capabilities.defaultRequestFields,
    ...buildThinkingFields(capabilities, options),
  };
  if (temperature !== undefined) fields.temperature = temperature;
  if (jsonSchema && capabilities.supportsJsonSchema)
    fields.response_format = { type: "json_schema", json_schema: { name: "response", schema: jsonSchema } };
  return fields;
}

function buildThinkingFields(capabilities: ServerCapabilities, options: RequestOptions): RequestFields {
  const { thinkingLevel, thinkingBudgetTokens } = options;
  // Ollama responds with HTTP 400 to `reasoning_effort` for a model without the thinking capability.
  if (capabilities.supportsThinking === false) return { reasoning_effort: null };
  const kind = capabilities.upstreamKind ?? capabilities.kind;
  if (thinkingLevel === undefined)
    return kind.startsWith("llama.cpp") ? { thinking_budget_tokens: thinkingBudgetTokens } : {};
  const isEnabled = thinkingLevel !== "off";
  const effort = selectEffort(thinkingLevel, capabilities.reasoningEfforts);
  const templateFields = { reasoning_effort: effort ?? null, chat_template_kwargs: { enable_thinking: isEnabled } };
  switch (kind) {
    case "llama.cpp":
    case "llama.cpp router":
      // Every build reads enable_thinking and thinking_budget_tokens; older ones ignore reasoning_effort.
      // A budget of 0 also disables thinking for a template without enable_thinking.
      return { ...templateFields, thinking_budget_tokens: isEnabled ? thinkingBudgetTokens : 0 };
    case "vllm":
      // No thinking_token_budget: vLLM rejects it unless reasoning is configured, which no endpoint reports.
      return capabilities.supportsThinking ? templateFields : {};
    case "ollama":
    case "lm studio":
      // Any effort but "none" enables thinking for a model without named levels.
      return capabilities.supportsThinking ? { reasoning_effort: effort ?? (isEnabled ? "medium" : "none") } : {};
    default:
      return {};
  }
}

/** The member of `efforts` nearest to `level`, the lower one on a tie. "none" is selected only for "off". */
function selectEffort(level: ThinkingLevel, efforts: readonly string[]): string | undefined {
  if (level === "off" && efforts.includes("none")) return "none";
  const getDistance = (candidate: ThinkingLevel): number =>
    Math.abs(THINKING_LEVELS.indexOf(candidate) - THINKING_LEVELS.indexOf(level));
  const candidates = THINKING_LEVELS.filter((candidate) => candidate !== "off" && efforts.includes(candidate));
  return candidates.sort((a, b) => getDistance(a) - getDistance(b))[0];
}
