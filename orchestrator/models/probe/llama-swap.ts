/** llama-swap, a proxy that starts one upstream server for each model and forwards its peers' models. */
import * as z from "zod";
import { Props, parseProps } from "./llama-props.ts";
import { OptionalCount } from "./model-list.ts";
import type { ServerAdapter } from "./server-adapter.ts";

const OptionalString = z.string().optional().catch(undefined);
const RunningProcesses = z.object({
  running: z.array(z.object({ model: z.string(), state: z.string(), cmd: OptionalString })),
});
const Metadata = z.object({
  type: OptionalString,
  peerID: OptionalString,
  modelID: OptionalString,
  aliases: z.array(z.string()).catch([]),
});
const ModelEntry = z
  .object({
    id: z.string(),
    context_length: OptionalCount,
    meta: z.object({ llamaswap: Metadata }).catch({ llamaswap: { aliases: [] } }),
  })
  .transform(({ id, context_length, meta }) => ({ id, maxContextTokens: context_length, ...meta.llamaswap }));
const ModelEntries = z.object({ data: z.array(ModelEntry) });

export const detectLlamaSwap: ServerAdapter = async (endpoint) => {
  const [state, list] = await Promise.all([
    endpoint.fetchParsed("/running", RunningProcesses),
    endpoint.fetchParsed("/v1/models", ModelEntries),
  ]);
  if (state === undefined) return undefined;
  const entries = list?.data ?? [];
  const readyProcesses = state.running.filter((upstream) => upstream.state === "ready");
  const findEntry = (id: string): z.output<typeof ModelEntry> | undefined =>
    entries.find((entry) => entry.aliases.includes(id)) ?? entries.find((entry) => entry.id === id);
  /** /running lists only real ids, and no aliases. */
  const resolveAlias = (id: string): string => findEntry(id)?.modelID ?? findEntry(id)?.id ?? id;
  const getUpstreamPath = (id: string): string => `/upstream/${encodeURI(resolveAlias(id))}`;
  return {
    kind: "llama-swap",
    models: entries,
    isRelayed: (id) => {
      // A peer's model is addressed with or without the prefix `peerID/`.
      const entry =
        entries.find((model) => model.id === id && model.peerID !== undefined) ??
        findEntry(id) ??
        entries.find((model) => model.id === `${model.peerID}/${id}` || id === `${model.peerID}/${model.id}`);
      return entry?.type === "peer" || entry?.peerID !== undefined;
    },
    // Any request for a model loads it. Unlisted models exist, so a model that is not listed may still be available.
    fetchCapabilities: async (id) => {
      const entry = findEntry(id);
      const realId = resolveAlias(id);
      const loadedModelIds = readyProcesses.map(({ model }) => (model === realId ? id : model));
      if (entry?.type === "selector") {
        const unavailableReason = `${id} is a selector, which may send each request to another model or host. Name one of its targets`;
        return { loadedModelIds, unavailableReason };
      }
      const upstream = readyProcesses.find(({ model }) => model === realId);
      const props = upstream && (await endpoint.fetchParsed(`${getUpstreamPath(id)}/props`, Props));
      // A wrapper script hides the server's arguments.
      const args = upstream?.cmd?.includes("llama-server") ? upstream.cmd.split(/\s+/) : undefined;
      return {
        ...(props && { ...parseProps(props, args), upstreamKind: "llama.cpp" }),
        maxContextTokens: entry?.maxContextTokens,
        equivalentIds: [realId, entry?.aliases ?? [], props?.model_alias ?? []].flat(),
        loadedModelIds,
      };
    },
    buildLoadRequest: (id) => ({ path: `${getUpstreamPath(id)}/health` }),
  };
};
