/** The adapter for vLLM, which queues requests that exceed its KV cache, so each may use the full context window. */
import * as z from "zod";
import type { ServerCapabilities } from "../model.ts";
import type { Endpoint } from "./endpoint.ts";
import { checkModelListed, PROBE_MESSAGES, type ServerAdapter } from "./server-adapter.ts";

/** No endpoint reports `--max-num-seqs`. Its default is in the hundreds, which exceeds any number of children. */
const ASSUMED_SLOTS = 8;
const CANDIDATE_EFFORTS = ["low", "medium", "high"];

const Models = z.object({
  data: z
    .array(
      z.object({
        id: z.string(),
        owned_by: z.literal("vllm"),
        max_model_len: z.int().nullish(),
        parent: z.string().nullish(),
      }),
    )
    .min(1),
});
const Tokenization = z.object({ tokens: z.array(z.number()) });

export const detectVllm: ServerAdapter = async (endpoint) => {
  const models = (await endpoint.fetchParsed("/v1/models", Models))?.data;
  if (models === undefined) return undefined;
  const listedIds = models.map(({ id }) => id);
  // Each --served-model-name is listed, and responses report the first. A LoRA adapter has a parent, and reports its own id.
  const baseModelIds = models.filter(({ parent }) => !parent).map(({ id }) => id);
  return {
    kind: "vllm",
    models,
    fetchCapabilities: async (id) => ({
      ...(await probeThinking(endpoint, id)),
      supportsJsonSchema: true,
      equivalentIds: baseModelIds.includes(id) ? baseModelIds : [],
      slots: ASSUMED_SLOTS,
      cachedConversations: 2 * ASSUMED_SLOTS,
      // A LoRA adapter has no max_model_len. Its base model is first in the list.
      contextTokens: models.find((model) => model.id === id)?.max_model_len ?? models[0]?.max_model_len ?? undefined,
      sharesContext: false,
      loadedModelIds: listedIds,
      unavailableReason: checkModelListed(id, listedIds),
    }),
  };
};

/** No endpoint describes the chat template, so this compares the prompts that /tokenize renders. It runs no inference. */
async function probeThinking(endpoint: Endpoint, id: string): Promise<Partial<ServerCapabilities>> {
  const renderPrompt = async (templateArgs: object): Promise<string | undefined> => {
    const body = { model: id, messages: PROBE_MESSAGES, chat_template_kwargs: templateArgs };
    return (await endpoint.fetchParsed("/tokenize", Tokenization, body))?.tokens.join();
  };
  const [disabledPrompt, enabledPrompt, ...effortPrompts] = await Promise.all([
    renderPrompt({ enable_thinking: false }),
    renderPrompt({ enable_thinking: true }),
    ...CANDIDATE_EFFORTS.map((effort) => renderPrompt({ enable_thinking: true, reasoning_effort: effort })),
  ]);
  const hasSwitch = Boolean(disabledPrompt && enabledPrompt) && disabledPrompt !== enabledPrompt;
  const hasEfforts = new Set(effortPrompts.filter(Boolean)).size > 1;
  return {
    // A model without either control may still always think.
    supportsThinking: hasSwitch || hasEfforts || undefined,
    reasoningEfforts: CANDIDATE_EFFORTS.filter((_, index) => hasEfforts && effortPrompts[index]),
  };
}
