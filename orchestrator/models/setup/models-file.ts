/** Reads the providers in Pi's models.json, and adds local models to it. */
import { chmodSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { readJsonFile, updateJsonFile } from "../../system/json-file.ts";
import { getAgentDirectory } from "../../system/paths.ts";
import type { ModelAddress } from "../model.ts";

export interface NewModel extends ModelAddress {
  readonly contextTokens: number | undefined;
  readonly isReasoning: boolean;
  /** Replaces the provider's `apiKey`. */
  readonly apiKey?: string;
}

const Provider = z.looseObject({
  baseUrl: z.string().optional(),
  api: z.string().optional(),
  models: z.array(z.looseObject({ id: z.string() })).optional(),
});
const ModelsFile = z.looseObject({ providers: z.record(z.string(), Provider).optional() });

export type Providers = Readonly<Record<string, z.output<typeof Provider>>>;

export function getModelsFilePath(): string {
  return join(getAgentDirectory(), "models.json");
}

export function readProviders(): Providers {
  return readJsonFile(getModelsFilePath(), ModelsFile).providers ?? {};
}

/** Adds the missing `models`. Existing entries belong to the user, and are unchanged except for a new `apiKey`. */
export async function addModels(models: readonly NewModel[]): Promise<void> {
  await updateJsonFile(getModelsFilePath(), ModelsFile, (file) => {
    file.providers ??= {};
    for (const { provider: name, id, baseUrl, contextTokens, isReasoning, apiKey } of models) {
      // Pi lists no model without a key, even if its server requires none.
      const provider = file.providers[name] ?? { baseUrl, api: "openai-completions", apiKey: "none" };
      file.providers[name] = provider;
      if (apiKey !== undefined) provider.apiKey = apiKey;
      provider.models ??= [];
      if (provider.models.some((model) => model.id === id)) continue;
      const entry: { id: string; contextWindow?: number; reasoning?: true } = { id };
      if (contextTokens) entry.contextWindow = contextTokens;
      if (isReasoning) entry.reasoning = true;
      provider.models.push(entry);
    }
  });
  if (models.some(({ apiKey }) => apiKey !== undefined)) chmodSync(getModelsFilePath(), 0o600);
}
