/** The descriptions, default choice and warnings that `init` shows during model selection. */
import bytes from "bytes";
import { formatCount } from "../../system/text.ts";
import { isLoopbackUrl } from "../locality.ts";
import { formatModelName } from "../model.ts";
import { checkMinContextWindow, MIN_CONTEXT_TOKENS } from "../probe/index.ts";
import type { DiscoveredModel } from "./discover.ts";

/** Returns a one-line summary of a model's size and capabilities. */
export function describeModel({ id, sizeBytes, capabilities }: DiscoveredModel): string {
  const isLoaded = capabilities.loadedModelIds.includes(id);
  const parts = [
    capabilities.kind === "unknown" ? "unknown server" : capabilities.kind,
    sizeBytes && formatSize(sizeBytes),
    isLoaded && `loaded, ${formatCount(capabilities.slots, "slot")}`,
    capabilities.contextTokens && formatCount(capabilities.contextTokens, "token"),
    capabilities.supportsToolCalls === false && "no tool calls",
  ];
  return parts.filter(Boolean).join(", ");
}

/** Prefers a coding model by id, then a loaded model, then the first. Models without tool calls are the last resort. */
export function suggestCoder(models: readonly DiscoveredModel[]): DiscoveredModel | undefined {
  const toolModels = models.filter(({ capabilities }) => capabilities.supportsToolCalls !== false);
  const candidates = toolModels.length > 0 ? toolModels : models;
  const codingModel = candidates.find(({ id }) => /code|devstral/i.test(id));
  const loadedModel = candidates.find(({ id, capabilities }) => capabilities.loadedModelIds.includes(id));
  return codingModel ?? loadedModel ?? candidates[0];
}

/** Returns a warning, or undefined if both models fit in `capacityBytes` or their sizes are unknown. */
export function checkModelsFitTogether(
  coder: DiscoveredModel,
  planner: DiscoveredModel,
  capacityBytes: number,
): string | undefined {
  if (coder === planner || ![coder, planner].every(({ baseUrl }) => isLoopbackUrl(baseUrl))) return undefined;
  const requiredBytes = (coder.sizeBytes ?? 0) + (planner.sizeBytes ?? 0);
  if (requiredBytes <= capacityBytes) return undefined;
  return (
    `${formatModelName(coder)} and ${formatModelName(planner)} need ${formatSize(requiredBytes)} together, and this machine has about ` +
    `${formatSize(capacityBytes)} for models, so the server would swap between them. Single-model mode avoids that: ` +
    "give the planner the coder's model, or run with --single-model."
  );
}

export function getContextWindowWarning(model: DiscoveredModel): string | undefined {
  const { kind, contextTokens } = model.capabilities;
  if (contextTokens !== undefined) return checkMinContextWindow(model, contextTokens, kind);
  if (kind !== "ollama") return undefined;
  return (
    `On a GPU below 24 GB, Ollama's default context window is 4,096 tokens, and a child needs at least ` +
    `${formatCount(MIN_CONTEXT_TOKENS, "token")}. Start it with OLLAMA_CONTEXT_LENGTH=32768.`
  );
}

function formatSize(sizeBytes: number): string {
  return bytes(sizeBytes, { decimalPlaces: 1, unitSeparator: " " }) ?? "";
}
