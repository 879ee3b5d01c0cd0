/** Resolves a provider's API key and headers from Pi's auth.json and models.json, with Pi's syntax and precedence. */
import { join } from "node:path";
import * as z from "zod";
import { readJsonFile } from "../system/json-file.ts";
import { getAgentDirectory } from "../system/paths.ts";
import type { Model } from "./model.ts";
import { readProviders } from "./setup/models-file.ts";

/** Keyed by lower-case header name. */
export type RequestHeaders = Readonly<Record<string, string>>;
type Variables = Readonly<Record<string, string>>;

const COMMAND_TIMEOUT_MS = 10_000;
const VARIABLE_OR_ESCAPE = /\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))/g;

const StringRecord = z.record(z.string(), z.string()).catch({});
const StoredKey = z.object({ type: z.literal("api_key"), key: z.string().optional(), env: StringRecord });
const HeadersEntry = z.object({ headers: StringRecord }).catch({ headers: {} });
const ProviderAuth = z.object({
  apiKey: z.string().optional().catch(undefined),
  headers: StringRecord,
  modelOverrides: z.record(z.string(), HeadersEntry).catch({}),
});

/** Returns the headers that Pi sends for `model`. Send them only to that provider's `baseUrl`. */
export async function resolveHeaders({ provider, id }: Pick<Model, "provider" | "id">): Promise<RequestHeaders> {
  const entry = readProviders()[provider] ?? {};
  const { apiKey, headers, modelOverrides } = ProviderAuth.parse(entry);
  const storedKey = readStoredKey(provider);
  // Pi's built-in llama.cpp provider has no models.json entry.
  const keyValue = storedKey?.key ?? apiKey ?? (provider === "llama.cpp" ? "$LLAMA_API_KEY" : "");
  const key = await resolveConfigValue(keyValue, storedKey?.env);
  const resolvedHeaders: Record<string, string> = {};
  if (key) resolvedHeaders.authorization = `Bearer ${key}`;
  if (key && entry.api === "anthropic-messages") resolvedHeaders["x-api-key"] = key;
  const modelHeaders = HeadersEntry.parse(entry.models?.findLast((model) => model.id === id)).headers;
  for (const [name, value] of Object.entries({ ...headers, ...modelHeaders, ...modelOverrides[id]?.headers })) {
    const resolvedValue = await resolveConfigValue(value, storedKey?.env);
    if (resolvedValue) resolvedHeaders[name.toLowerCase()] = resolvedValue;
  }
  return resolvedHeaders;
}

export function hasStoredKey(provider: string): boolean {
  return readStoredKey(provider)?.key !== undefined;
}

/**
 * `value` is `!command`, or text in which `$NAME` and `${NAME}` are variables and `$$` and `$!` are escapes.
 * Returns undefined if the command fails or a variable is unset.
 */
export async function resolveConfigValue(value: string, variables: Variables = {}): Promise<string | undefined> {
  if (value.startsWith("!")) {
    const { execa } = await import("execa");
    const options = {
      shell: true,
      stdin: "ignore",
      stderr: "ignore",
      reject: false,
      timeout: COMMAND_TIMEOUT_MS,
    } as const;
    const { failed, stdout } = await execa(value.slice(1), options);
    return failed ? undefined : stdout.trim();
  }
  let isComplete = true;
  const expanded = value.replace(VARIABLE_OR_ESCAPE, (_, escaped?: string, bracedName?: string, bareName?: string) => {
    const name = bracedName ?? bareName ?? "";
    const replacement = escaped ?? (variables[name] || process.env[name]);
    if (!replacement) isComplete = false;
    return replacement ?? "";
  });
  return isComplete ? expanded : undefined;
}

function readStoredKey(provider: string): z.output<typeof StoredKey> | undefined {
  return StoredKey.safeParse(readJsonFile(join(getAgentDirectory(), "auth.json"), z.looseObject({}))[provider]).data;
}
