/** Creates the children's agent directory, which has the user's models and keys but none of their packages. */
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { readJsonFile } from "../../system/json-file.ts";
import { getAgentDirectory } from "../../system/paths.ts";
import { readText } from "../../system/text-file.ts";

const SYMLINKED_ENTRIES = ["auth.json", "models.json", "models-store.json", "bin"];

/** The user's settings that select the model and configure the connection to it. */
const InheritedSettings = z.object({
  defaultProvider: z.string().optional(),
  defaultModel: z.string().optional(),
  defaultThinkingLevel: z.unknown().optional(),
  modelThinkingLevels: z.unknown().optional(),
  thinkingBudgets: z.unknown().optional(),
  httpProxy: z.unknown().optional(),
  transport: z.unknown().optional(),
});

/** Disables Pi's timeouts, retries and compaction, which the orchestrator implements itself, and cache warming. */
const SETTINGS_OVERRIDES = {
  httpIdleTimeoutMs: 0,
  retry: { enabled: false, provider: { maxRetries: 0 } },
  compaction: { enabled: false },
  cacheWarming: "off",
};

/** Returns the name of the user's default model, if one is set. */
export function createAgentDirectory(directory: string): string | undefined {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  for (const name of SYMLINKED_ENTRIES) {
    const source = join(getAgentDirectory(), name);
    if (existsSync(source)) symlinkSync(source, join(directory, name));
  }
  const userSettings = readJsonFile(join(getAgentDirectory(), "settings.json"), InheritedSettings);
  writeFileSync(join(directory, "settings.json"), JSON.stringify({ ...userSettings, ...SETTINGS_OVERRIDES }));
  return (
    userSettings.defaultModel && [userSettings.defaultProvider, userSettings.defaultModel].filter(Boolean).join("/")
  );
}

/** Pi's llama.cpp provider is an extension that slows every session switch, so it is loaded only if configured. */
export function detectProviderExtensions(directory: string): string[] {
  const isUsed = process.env.LLAMA_BASE_URL || readText(join(directory, "auth.json")).includes('"llama.cpp"');
  return isUsed ? ["builtin:llama.cpp"] : [];
}
