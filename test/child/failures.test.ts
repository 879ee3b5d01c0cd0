import { expect, test } from "vitest";
import { classifyFailure } from "../../orchestrator/child/failures.ts";

const formatJsonError = (status, message) => `${status}: ${JSON.stringify({ code: status, message })}`;

test.each([
  ["unparsable call", `500 error parsing tool call: raw='{"content": "Invalid API key"}', err=unexpected end`],
  ["unparsable call", formatJsonError(500, "Failed to parse input at pos 12: <tool_call>rate limit, context length")],
  ["other", `400 bad request: {"content": "Invalid API key, rate limit, context length exceeded"}`],
  ["server error", "500 llama runner process has terminated"],
  ["server error", "502 Bad gateway"],
  ["server error", "Stream ended without finish_reason"],
  ["unavailable", formatJsonError(503, "Loading model")],
  ["unavailable", "429 Too many requests"],
  ["unavailable", "Connection error.: connect ECONNREFUSED 127.0.0.1:1"],
  ["unauthorized", formatJsonError(401, "Invalid API Key")],
  ["not found", formatJsonError(400, "model 'coder' not found")],
  ["not found", "404 Not found"],
  ["tools unsupported", "400 registry.ollama.ai/library/small:latest does not support tools"],
  ["tools unsupported", formatJsonError(400, '"auto" tool choice requires --enable-auto-tool-choice to be set')],
  ["overflow", "400 Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."],
  ["overflow", formatJsonError(400, "request (9000 tokens) exceeds the available context size (8192 tokens)")],
  [
    "output limit",
    "400 'max_tokens' or 'max_completion_tokens' is too large: 16384. This model's maximum context length is 8192",
  ],
  ["shared overflow", "Context size has been exceeded."],
  ["disk full", "ENOSPC: no space left on device"],
])("%s: %s", (expected, message) => {
  expect(classifyFailure(message)).toBe(expected);
});
