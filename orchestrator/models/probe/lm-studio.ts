/** The adapter for LM Studio, which can load several instances of one model. */
import * as z from "zod";
import { buildOneTokenRequest, checkModelListed, type ServerAdapter } from "./server-adapter.ts";

const Instance = z.object({
  id: z.string(),
  config: z.object({ context_length: z.int().positive(), parallel: z.int().positive().optional() }),
});
const Capabilities = z.object({
  trained_for_tool_use: z.boolean().optional(),
  reasoning: z.object({ allowed_options: z.array(z.string()) }).optional(),
});
const Models = z.object({
  models: z.array(
    z.object({
      type: z.string(),
      key: z.string(),
      size_bytes: z.number().optional(),
      loaded_instances: z.array(Instance),
      capabilities: Capabilities.optional().catch(undefined),
    }),
  ),
});

export const detectLmStudio: ServerAdapter = async (endpoint) => {
  const models = (await endpoint.fetchParsed("/api/v1/models", Models))?.models.filter(({ type }) => type === "llm");
  if (models === undefined) return undefined;
  const instances = models.flatMap(({ key, loaded_instances }) => loaded_instances.map((entry) => ({ key, ...entry })));
  const listedIds = new Set([...models.map(({ key }) => key), ...instances.map(({ id }) => id)]);
  return {
    kind: "lm studio",
    models: models.map(({ key, size_bytes }) => ({ id: key, sizeBytes: size_bytes })),
    fetchCapabilities: async (id) => {
      const instance = instances.find((entry) => entry.id === id) ?? instances.find((entry) => entry.key === id);
      const key = instance?.key ?? id;
      const capabilities = models.find((model) => model.key === key)?.capabilities;
      const reasoningOptions = capabilities?.reasoning?.allowed_options;
      return {
        // LM Studio gives a default tool format to a model that was not trained for tool use.
        supportsToolCalls: capabilities?.trained_for_tool_use || undefined,
        supportsThinking: reasoningOptions?.some((option) => option !== "off"),
        supportsJsonSchema: true,
        reasoningEfforts: reasoningOptions?.map((option) => (option === "off" ? "none" : option)),
        equivalentIds: [key, ...instances.filter((entry) => entry.key === key).map((entry) => entry.id)],
        slots: instance?.config.parallel,
        contextTokens: instance?.config.context_length,
        loadedModelIds: instances.map((entry) => (entry === instance ? id : entry.id)),
        unavailableReason: checkModelListed(id, [...listedIds]),
      };
    },
    // The load endpoint would add a second instance. A chat request loads on demand, like the children's requests.
    buildLoadRequest: buildOneTokenRequest,
  };
};
