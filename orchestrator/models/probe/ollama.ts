/** The adapter for Ollama, which does not report its slots, and reports a context window only for a loaded model. */
import * as z from "zod";
import type { ServerCapabilities } from "../model.ts";
import { CONVERSATIONS_IN_HOST_MEMORY } from "./llama-props.ts";
import { OptionalCount } from "./model-list.ts";
import type { ServerAdapter } from "./server-adapter.ts";

/** The first version with each feature. */
const MIN_VERSIONS = { hostCache: "0.30.0", cachedTokens: "0.33.3", keepAlive: "0.35.0", modelSampling: "0.40.14" };
/** Ollama's values for a Modelfile that sets none. */
const DEFAULT_SAMPLING = { temperature: 0.8, top_p: 0.9 };
/** The default of 300 s would unload the model, and its prompt cache, during a long check. */
const KEEP_ALIVE_SECONDS = 3600;

/** Versions that omit `thinking` from /api/show accept these for every thinking model. */
const DEFAULT_EFFORTS = ["none", "low", "medium", "high"];

const Version = z.object({ version: z.string() });
const Tags = z.object({
  models: z.array(z.object({ name: z.string(), size: z.number().optional(), remote_host: z.string().optional() })),
});
const ModelDetails = z.object({
  capabilities: z.array(z.string()).optional(),
  parameters: z.string().catch(""),
  thinking: z
    .object({ values: z.array(z.union([z.string(), z.boolean()])) })
    .optional()
    .catch(undefined),
});
const RunningModels = z.object({
  models: z.array(z.object({ name: z.string(), context_length: OptionalCount, expires_at: z.string().catch("") })),
});

export const detectOllama: ServerAdapter = async (endpoint) => {
  const [tags, running] = await Promise.all([
    endpoint.fetchParsed("/api/tags", Tags),
    endpoint.fetchParsed("/api/ps", RunningModels),
  ]);
  if (tags === undefined || running === undefined) return undefined;
  const version = (await endpoint.fetchParsed("/api/version", Version))?.version ?? "0";
  const hasFeature = (feature: keyof typeof MIN_VERSIONS): boolean =>
    version.localeCompare(MIN_VERSIONS[feature], "en", { numeric: true }) >= 0;
  return {
    kind: "ollama",
    models: tags.models.map(({ name, size }) => ({ id: name, sizeBytes: size })),
    isRelayed: (id) => tags.models.some((tag) => tag.remote_host && normalizeName(tag.name) === normalizeName(id)),
    fetchCapabilities: async (id) => {
      const matchesId = ({ name }: { name: string }): boolean => normalizeName(name) === normalizeName(id);
      const loadedModelIds = running.models.map((model) => (matchesId(model) ? id : model.name));
      const tag = tags.models.find(matchesId);
      if (tag === undefined)
        return { loadedModelIds, unavailableReason: `it does not have the model. Run \`ollama pull ${id}\`` };
      const details = await endpoint.fetchParsed("/api/show", ModelDetails, { model: id });
      const instance = running.models.find(matchesId);
      // A request's keep_alive would replace a longer OLLAMA_KEEP_ALIVE.
      const staysLoaded = Date.parse(instance?.expires_at ?? "") > Date.now() + KEEP_ALIVE_SECONDS * 1000;
      const defaultRequestFields: Record<string, unknown> =
        details && !hasFeature("modelSampling") ? parseSampling(details.parameters) : {};
      if (hasFeature("keepAlive") && !staysLoaded) defaultRequestFields.keep_alive = `${KEEP_ALIVE_SECONDS}s`;
      return {
        ...(details && parseCapabilities(details)),
        contextTokens: instance?.context_length,
        sharesContext: false,
        cachedConversations: hasFeature("hostCache") ? 1 + CONVERSATIONS_IN_HOST_MEMORY : undefined,
        reportsCachedTokens: hasFeature("cachedTokens"),
        supportsJsonSchema: true,
        defaultRequestFields,
        equivalentIds: [tag.name],
        loadedModelIds,
      };
    },
    buildLoadRequest: (id) => ({ path: "/api/generate", body: { model: id, stream: false } }),
  };
};

function parseCapabilities({ capabilities, thinking }: z.output<typeof ModelDetails>): Partial<ServerCapabilities> {
  return {
    supportsToolCalls: capabilities?.includes("tools"),
    supportsThinking: capabilities?.includes("thinking"),
    reasoningEfforts: thinking?.values.flatMap((value) => (value === true ? [] : value || "none")) ?? DEFAULT_EFFORTS,
    unavailableReason: capabilities?.includes("completion") === false ? "the model does not generate text" : undefined,
  };
}

/** Older versions use 1 for a sampling field that a /v1 request omits. `parameters` has one `name value` pair per line. */
function parseSampling(parameters: string): Record<string, number> {
  const entries = Object.entries(DEFAULT_SAMPLING).map(([name, defaultValue]) => {
    const value = Number(new RegExp(`^${name} +(\\S+)`, "m").exec(parameters)?.[1]);
    return [name, Number.isFinite(value) ? value : defaultValue];
  });
  return Object.fromEntries(entries);
}

function normalizeName(name: string): string {
  return (/:[^/]*$/.test(name) ? name : `${name}:latest`).toLowerCase();
}
