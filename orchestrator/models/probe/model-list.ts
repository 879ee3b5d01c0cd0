/** The OpenAI model list at /v1/models, with the size and context window fields that servers add to it. */
import * as z from "zod";
import type { DetectedServer } from "./server-adapter.ts";

/** A positive integer. Any other value reads as undefined, so that it does not invalidate the whole response. */
export const OptionalCount = z.int().positive().optional().catch(undefined);

const ListedModel = z
  .object({
    id: z.string(),
    owned_by: z.unknown().optional(),
    aliases: z.array(z.string()).catch([]),
    max_model_len: OptionalCount,
    context_length: OptionalCount,
    meta: z
      .object({ size: OptionalCount, n_ctx: OptionalCount, n_ctx_train: OptionalCount })
      .optional()
      .catch(undefined),
  })
  .transform((entry) => ({
    id: entry.id,
    owner: entry.owned_by,
    aliases: entry.aliases,
    sizeBytes: entry.meta?.size,
    contextTokens: entry.max_model_len ?? entry.meta?.n_ctx,
    // Often the trained length, which the server may not have allocated.
    maxContextTokens: entry.context_length ?? entry.meta?.n_ctx_train,
  }));

export const ModelList = z.object({ data: z.array(ListedModel) });

/** A server of which only the model list is known, such as SGLang, mlx-lm, TabbyAPI or KoboldCpp. */
export function createGenericServer(models: readonly z.output<typeof ListedModel>[]): DetectedServer {
  return {
    kind: "unknown",
    models,
    fetchCapabilities: async (id) => {
      const { contextTokens, maxContextTokens } = models.find((model) => model.id === id) ?? {};
      return { contextTokens, maxContextTokens };
    },
  };
}
