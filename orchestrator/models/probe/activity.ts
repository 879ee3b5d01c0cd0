/** Checks whether a local server is still generating, after a request has stalled or failed. */
import * as z from "zod";
import type { Model } from "../model.ts";
import type { Route } from "../route-pool.ts";
import { Endpoint } from "./endpoint.ts";
import { fetchServerHealth } from "./index.ts";
import { buildOneTokenRequest } from "./server-adapter.ts";

const GENERATION_TIMEOUT_MS = 5 * 60_000;

const Slots = z.array(z.object({ is_processing: z.boolean() }));

/** Ollama and LM Studio buffer a tool call until it is complete and have no slots endpoint, so any healthy one is busy. */
export async function isProcessingRequest({ model, capabilities: { kind } }: Route): Promise<boolean> {
  if (kind === "ollama" || kind === "lm studio") return (await fetchServerHealth(model)) === "up";
  if (!kind.startsWith("llama")) return false;
  const path =
    kind === "llama-swap" ? `/upstream/${encodeURI(model.id)}/slots` : `/slots?model=${encodeURIComponent(model.id)}`;
  const slots = await new Endpoint(model.baseUrl).fetchParsed(path, Slots);
  return slots?.some((slot) => slot.is_processing) ?? false;
}

/** Whether the server completes a one-token chat request. */
export async function canGenerate(model: Model, signal: AbortSignal): Promise<boolean> {
  const { path, body } = buildOneTokenRequest(model.id);
  const options = { body, signal: AbortSignal.any([signal, AbortSignal.timeout(GENERATION_TIMEOUT_MS)]) };
  const response = await new Endpoint(model.baseUrl).sendRequest(path, options).catch(() => undefined);
  signal.throwIfAborted();
  return response !== undefined && response.status < 500 && response.status !== 404;
}
