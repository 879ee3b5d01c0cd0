/** Discovers local model servers and the models that they serve. */
import { UserError } from "../../system/errors.ts";
import { resolveHeaders } from "../credentials.ts";
import { isLocalModel, isLoopbackUrl } from "../locality.ts";
import type { ModelAddress, ServerCapabilities, ServerKind } from "../model.ts";
import { identifyServer, resolveCapabilities, UnauthorizedError } from "../probe/index.ts";
import type { DetectedServer } from "../probe/server-adapter.ts";
import type { Providers } from "./models-file.ts";

/** `provider` is the existing name in Pi's models.json, or the name to add there. */
export interface DiscoveredModel extends ModelAddress {
  readonly capabilities: ServerCapabilities;
  readonly sizeBytes: number | undefined;
  readonly isReasoning: boolean;
}

export interface DiscoveryResult {
  readonly candidates: readonly DiscoveredModel[];
  /** One message for each server that responded with HTTP 401. */
  readonly unauthorizedMessages: readonly string[];
}

/** llama.cpp (current, then former, which is also llama-swap's), Ollama, LM Studio, vLLM, SGLang, TabbyAPI, KoboldCpp. */
const DEFAULT_PORTS = [9931, 8080, 11434, 1234, 8000, 30000, 5000, 5001];

/** Not "llama.cpp": that is Pi's built-in provider, which is an extension and works only with a router. */
const PROVIDER_NAMES: Partial<Record<ServerKind, string>> = {
  "llama.cpp": "llama-cpp",
  "llama.cpp router": "llama-cpp",
  "llama-swap": "llama-swap",
  ollama: "ollama",
  "lm studio": "lm-studio",
  vllm: "vllm",
};

/** Returns the addresses to probe without `--server`: Pi's providers, $OLLAMA_HOST and the default ports. */
export function listDefaultAddresses(providers: Providers, ollamaHost: string | undefined): string[] {
  const addresses = Object.values(providers).flatMap(({ baseUrl }) => baseUrl ?? []);
  if (ollamaHost) addresses.push(/:\d+\/?$/.test(ollamaHost) ? ollamaHost : `${ollamaHost}:11434`);
  addresses.push(...DEFAULT_PORTS.map(String));
  return deduplicateAddresses(addresses.flatMap((address) => toBaseUrl(address) ?? []));
}

/** Each input is a port, host:port, or a URL with or without /v1. */
export function parseServerAddresses(inputs: readonly string[]): string[] {
  const addresses = inputs.map((address) => {
    const baseUrl = toBaseUrl(address);
    if (baseUrl !== undefined) return baseUrl;
    throw new UserError(
      `--server ${address} is not an address on this machine or a private network. Pass one such as 192.168.1.20:8080.`,
    );
  });
  return deduplicateAddresses(addresses);
}

/**
 * Loads no model. An unreachable address yields no models. `apiKey` is sent to every address. Without it, an
 * address gets only the credentials of the provider that has it as its baseUrl.
 */
export async function discoverModels(
  addresses: readonly string[],
  providers: Providers,
  apiKey?: string,
): Promise<DiscoveryResult> {
  const providersByName = new Map(Object.entries(providers));
  const unauthorizedMessages: string[] = [];
  const probeAddress = async (address: string): Promise<DetectedServer | undefined> => {
    const provider = findProvider(address, providersByName);
    const baseUrl = (provider && toBaseUrl(providersByName.get(provider)?.baseUrl ?? "")) ?? address;
    const providerHeaders = provider === undefined ? {} : await resolveHeaders({ provider, id: "" });
    const headers = apiKey ? { ...providerHeaders, authorization: `Bearer ${apiKey}` } : providerHeaders;
    return identifyServer(baseUrl, headers).catch((error: unknown) => {
      if (error instanceof UnauthorizedError) unauthorizedMessages.push(error.message);
      return undefined;
    });
  };
  const servers = await Promise.all(addresses.map(probeAddress));
  const candidates = addresses.flatMap((baseUrl, index) => {
    const server = servers[index];
    if (server === undefined || server.models.length === 0) return [];
    const provider = findProvider(baseUrl, providersByName) ?? createProviderName(server.kind, providersByName);
    providersByName.set(provider, { baseUrl });
    const localModels = server.models.filter(({ id }) => isLocalModel({ id, baseUrl }) && !server.isRelayed?.(id));
    return localModels.map(async ({ id, sizeBytes }): Promise<DiscoveredModel> => {
      const model = { provider, id, baseUrl };
      const capabilities = await resolveCapabilities(server, model);
      return { ...model, capabilities, sizeBytes, isReasoning: capabilities.supportsThinking === true };
    });
  });
  return { candidates: await Promise.all(candidates), unauthorizedMessages };
}

function findProvider(baseUrl: string, providersByName: ReadonlyMap<string, Providers[string]>): string | undefined {
  for (const [name, entry] of providersByName) {
    const address = toBaseUrl(entry.baseUrl ?? "");
    // An entry without `api` overrides a built-in provider's URL, and cannot define models.
    if (entry.api && address && getAddressKey(address) === getAddressKey(baseUrl)) return name;
  }
  return undefined;
}

function createProviderName(kind: ServerKind, providersByName: ReadonlyMap<string, unknown>): string {
  const baseName = PROVIDER_NAMES[kind] ?? "local";
  let name = baseName;
  for (let suffix = 2; providersByName.has(name); suffix++) name = `${baseName}-${suffix}`;
  return name;
}

/** Returns undefined unless `address` is a local HTTP address. */
function toBaseUrl(address: string): string | undefined {
  const withHost = address.trim().replace(/^:?(?=\d+$)/, "127.0.0.1:");
  const url = URL.parse(withHost.includes("://") ? withHost : `http://${withHost}`);
  if (url === null || !/^https?:$/.test(url.protocol)) return undefined;
  const baseUrl = url.origin.replace("//0.0.0.0", "//127.0.0.1") + url.pathname.replace(/(\/v1)?\/*$/, "/v1");
  return isLocalModel({ id: "", baseUrl }) ? baseUrl : undefined;
}

function deduplicateAddresses(addresses: readonly string[]): string[] {
  const keys = addresses.map(getAddressKey);
  return addresses.filter((address, index) => keys.indexOf(getAddressKey(address)) === index);
}

/** localhost and 127.0.0.1 are one server. */
function getAddressKey(baseUrl: string): string {
  const { host, port, pathname } = new URL(baseUrl);
  return (isLoopbackUrl(baseUrl) ? `:${port}` : host) + pathname;
}
