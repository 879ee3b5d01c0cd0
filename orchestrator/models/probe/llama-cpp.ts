/** llama.cpp's server: with one model, or as a router. */
import * as z from "zod";
import { Props, parseProps } from "./llama-props.ts";
import { ModelList, OptionalCount } from "./model-list.ts";
import { checkModelListed, type ServerAdapter } from "./server-adapter.ts";

const LoadingResponse = z.object({ error: z.object({ message: z.literal("Loading model") }) });
const RouterModel = z.object({
  id: z.string(),
  // KoboldCpp and llama-swap list a status too.
  owned_by: z.literal("llamacpp"),
  aliases: z.array(z.string()).default([]),
  context_length: OptionalCount,
  status: z.object({ value: z.string(), args: z.array(z.string()).optional() }),
});
const RouterModels = z.object({ data: z.array(RouterModel).min(1) });

export const detectLlamaCpp: ServerAdapter = async (endpoint) => {
  const [props, list] = await Promise.all([
    endpoint.fetchParsed("/props", Props),
    endpoint.fetchParsed("/v1/models", ModelList),
  ]);
  if (props === undefined) {
    const isLoading = LoadingResponse.safeParse((await endpoint.fetchCached("/v1/models")).body).success;
    return isLoading ? { kind: "llama.cpp", models: [], fetchCapabilities: async () => ({}) } : undefined;
  }
  const models = list?.data ?? [{ id: props.model_alias ?? "default", aliases: [] }];
  const owner = list?.data[0]?.owner;
  // KoboldCpp and TabbyAPI imitate /props. Its sizes apply to them, but llama.cpp's request fields and cache do not.
  if (owner === "koboldcpp" || owner === "tabbyAPI") {
    const { slots, contextTokens } = parseProps(props);
    return { kind: "unknown", models, fetchCapabilities: async () => ({ slots, contextTokens }) };
  }
  return {
    kind: "llama.cpp",
    models,
    // The server uses its one model for any requested model id.
    fetchCapabilities: async (id) => ({
      ...parseProps(props),
      loadedModelIds: [id],
      equivalentIds: models.flatMap((model) => [model.id, ...model.aliases]),
    }),
  };
};

export const detectLlamaRouter: ServerAdapter = async (endpoint) => {
  const models = (await endpoint.fetchParsed("/v1/models", RouterModels))?.data;
  if (models === undefined) return undefined;
  const listedIds = models.map(({ id }) => id);
  const loadedModels = models.filter(({ status }) => status.value === "loaded");
  const getPropsPath = (id: string): string => `/props?model=${encodeURIComponent(id)}`;
  return {
    kind: "llama.cpp router",
    models,
    fetchCapabilities: async (id) => {
      const entry = models.find((model) => model.id === id || model.aliases.includes(id));
      const loadedModelIds = loadedModels.map((model) => (model === entry ? id : model.id));
      if (entry === undefined) return { loadedModelIds, unavailableReason: checkModelListed(id, listedIds) };
      // A sleeping model's weights are unloaded, but its process serves /props without reloading them.
      const isRunning = ["loaded", "sleeping"].includes(entry.status.value);
      const props = isRunning ? await endpoint.fetchParsed(`${getPropsPath(id)}&autoload=false`, Props) : undefined;
      return {
        ...(props && parseProps(props, entry.status.args)),
        maxContextTokens: entry.context_length,
        supportsJsonSchema: true,
        equivalentIds: [entry.id, ...entry.aliases],
        loadedModelIds,
      };
    },
    buildLoadRequest: (id) => ({ path: `${getPropsPath(id)}&autoload=true` }),
  };
};
