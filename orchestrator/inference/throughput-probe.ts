/** Times a short completion, so that the servers of a role can be compared before any todo is placed. */
import * as z from "zod";
import { resolveHeaders } from "../models/credentials.ts";
import type { Model } from "../models/model.ts";
import { Endpoint } from "../models/probe/endpoint.ts";
import type { RequestMetrics } from "./interface.ts";

const REQUESTED_TOKENS = 16;
const MIN_TOKENS = REQUESTED_TOKENS / 2;
const TIMEOUT_MS = 5 * 60_000;

const Completion = z.object({ usage: z.object({ completion_tokens: z.int().positive() }) });

/** Loads the model. Rejects if the server does not implement /v1/completions. */
export async function measureThroughput(model: Model, cancelSignal: AbortSignal): Promise<RequestMetrics> {
  const endpoint = new Endpoint(model.baseUrl, await resolveHeaders(model));
  const signal = AbortSignal.any([cancelSignal, AbortSignal.timeout(TIMEOUT_MS)]);
  const generateTokens = async (maxTokens: number): Promise<number> => {
    const body = { model: model.id, prompt: "Count to 100: 1, 2, 3,", max_tokens: maxTokens, temperature: 0 };
    const response = await endpoint.sendRequest("/v1/completions", { body, signal });
    return Completion.parse(response.body).usage.completion_tokens;
  };
  // The first request after a load is slow on every server.
  await generateTokens(1);
  const startMs = performance.now();
  const outputTokens = await generateTokens(REQUESTED_TOKENS);
  if (outputTokens < MIN_TOKENS) {
    throw new Error(
      `Throughput probe of ${model.id}: expected at least ${MIN_TOKENS} completion_tokens, got ${outputTokens}.`,
    );
  }
  return { promptTokens: 0, cachedTokens: 0, outputTokens, firstTokenMs: 0, durationMs: performance.now() - startMs };
}
