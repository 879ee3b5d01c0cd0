// Parses the response body of an OpenAI-compatible completion request: one JSON object, or a possibly truncated stream.

/**
 * `promptTokens` excludes cached tokens, and is null if the server reported no count. `tokenSource` is the first
 * available of `timings` (llama.cpp), `usage` and `chunks` (one output token per streamed chunk).
 */
export function parseCompletion(responseBody) {
  const documents = responseBody.startsWith("{") ? [responseBody] : (responseBody.match(/(?<=^data: ?)\{.*/gm) ?? []);
  const events = documents.flatMap(parseIfComplete);
  const choices = events.flatMap((event) => event.choices ?? []);
  const deltas = choices.map((choice) => choice.delta ?? choice.message ?? { content: choice.text });
  const toolCalls = [];
  for (const [position, call] of deltas.flatMap((delta) => delta.tool_calls ?? []).entries()) {
    const index = call.index ?? position;
    toolCalls[index] ??= { name: call.function?.name, arguments: "" };
    toolCalls[index].arguments += call.function?.arguments ?? "";
  }
  return {
    ...countTokens(events, deltas),
    finishReason: choices.findLast((choice) => choice.finish_reason)?.finish_reason,
    error: events.find((event) => event.error)?.error,
    reply: deltas.map((delta) => delta.content ?? "").join(""),
    reasoning: deltas.map((delta) => delta.reasoning_content ?? delta.reasoning ?? "").join(""),
    toolCalls,
  };
}

function parseIfComplete(json) {
  try {
    return [JSON.parse(json)];
  } catch {
    return [];
  }
}

function countTokens(events, deltas) {
  const timings = events.findLast((event) => event.timings)?.timings;
  if (timings) return { tokenSource: "timings", promptTokens: timings.prompt_n, outputTokens: timings.predicted_n };
  const usage = events.findLast((event) => event.usage)?.usage;
  if (!usage) return { tokenSource: "chunks", promptTokens: null, outputTokens: deltas.length };
  const promptTokens = usage.prompt_tokens - (usage.prompt_tokens_details?.cached_tokens ?? 0);
  return { tokenSource: "usage", promptTokens, outputTokens: usage.completion_tokens };
}
