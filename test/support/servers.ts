// Routes that emulate each type of model server: `fixture.startServer(script, { route: createLlamaCppRoute() })`.
// The `loaded` option is a mutable array: the route reads it on each request, and loading a model replaces its elements.
// The llama.cpp and Ollama responses match the real servers in test/llama. The others follow their documentation.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** `template` adds fields such as `chat_template` and `chat_template_caps`. */
const buildProps = (slots, contextTokens, template) => ({
  total_slots: slots,
  default_generation_settings: { n_ctx: contextTokens },
  ...template,
});
const buildModelList = (models, describeModel) => ({
  object: "list",
  data: models.map((id) => ({ id, ...describeModel(id) })),
});

function loadModel(loaded, id, response) {
  if (!loaded.includes(id)) loaded.splice(0, loaded.length, id);
  return response;
}

/** `slots: 4` emulates the real server's default: four slots that share one KV cache. */
export function createLlamaCppRoute({ model = "coder", slots = 1, contextTokens = 32_768, template } = {}) {
  return ({ pathname }) =>
    ({
      "/health": { status: "ok" },
      "/props": { ...buildProps(slots, contextTokens, template), model_alias: model },
      "/v1/models": buildModelList([model], () => ({ owned_by: "llamacpp" })),
    })[pathname];
}

/** `aliases` maps each model id to its aliases. */
export function createLlamaRouterRoute({
  models = ["coder"],
  loaded = [],
  sleeping = [],
  aliases = {},
  slots = 1,
  contextTokens = 32_768,
  args,
  template,
} = {}) {
  const getState = (id) => (loaded.includes(id) ? "loaded" : sleeping.includes(id) ? "sleeping" : "unloaded");
  const describeModel = (id) => ({
    owned_by: "llamacpp",
    aliases: aliases[id] ?? [],
    context_length: 262_144,
    status: { value: getState(id), args: args ?? ["--parallel", `${slots}`] },
  });
  return ({ pathname, searchParams }) => {
    if (pathname === "/health") return { status: "ok" };
    if (pathname === "/v1/models" || pathname === "/models") return buildModelList(models, describeModel);
    if (pathname !== "/props") return undefined;
    const name = searchParams.get("model");
    if (name === null) return { role: "router", default_generation_settings: { n_ctx: 0 } };
    const id = models.find((model) => model === name || aliases[model]?.includes(name));
    if (id === undefined) return undefined;
    if (getState(id) !== "unloaded") return buildProps(slots, contextTokens, template);
    return searchParams.get("autoload") === "false"
      ? undefined
      : loadModel(loaded, id, buildProps(slots, contextTokens, template));
  };
}

/**
 * `onLoad` is awaited whenever a request needs a model that is not loaded, and must update `loaded`.
 * `metadata` maps each model id to its `meta.llamaswap` value.
 */
export function createLlamaSwapRoute({
  models = ["coder"],
  loaded = [],
  slots = 1,
  contextTokens = 32_768,
  onLoad,
  metadata = {},
  cmd,
  template,
} = {}) {
  const describeModel = (id) => ({
    owned_by: "llama-swap",
    status: { value: "unloaded" },
    meta: metadata[id] && { llamaswap: metadata[id] },
  });
  return async ({ pathname }) => {
    if (pathname === "/health") return "OK";
    if (pathname === "/running") return { running: loaded.map((model) => ({ model, state: "ready", cmd })) };
    if (pathname === "/v1/models") return buildModelList(models, describeModel);
    const [, id, upstreamPath] = /^\/upstream\/(.+)(\/\w+)$/.exec(decodeURI(pathname)) ?? [];
    if (!models.includes(id)) return undefined;
    if (!loaded.includes(id)) await (onLoad ? onLoad(id) : loadModel(loaded, id));
    return createLlamaCppRoute({ model: id, slots, contextTokens, template })({ pathname: upstreamPath });
  };
}

/** `sizes`, `capabilities` and `remoteHosts` are keyed by model id. `details` adds fields to /api/show. */
export function createOllamaRoute({
  models = ["coder"],
  loaded = [],
  contextTokens = 32_768,
  sizes = {},
  capabilities = {},
  remoteHosts = {},
  version = "0.24.0",
  details,
  expiresAt,
} = {}) {
  const describeModel = (id) => ({
    name: id.includes(":") ? id : `${id}:latest`,
    size: sizes[id] ?? 2 ** 28,
    remote_host: remoteHosts[id],
  });
  return ({ pathname }, body) => {
    const id = models.find((model) => model === body?.model || describeModel(model).name === body?.model);
    if (pathname === "/api/generate" && id) return loadModel(loaded, id, { done: true, done_reason: "load" });
    return {
      "/api/version": { version },
      "/api/tags": { models: models.map(describeModel) },
      "/api/ps": {
        models: loaded.map((model) => ({
          ...describeModel(model),
          context_length: contextTokens,
          expires_at: expiresAt,
        })),
      },
      "/api/show": id && { capabilities: capabilities[id] ?? ["completion", "tools"], ...details },
      "/v1/models": buildModelList(
        models.map((model) => describeModel(model).name),
        () => ({ owned_by: "library" }),
      ),
    }[pathname];
  };
}

/** LM Studio loads a model on a chat request, so the script must emulate loading. */
export function createLmStudioRoute({
  models = ["coder"],
  loaded = models,
  slots = 4,
  contextTokens = 32_768,
  types = {},
  capabilities,
} = {}) {
  const describeModel = (key) => ({
    type: types[key] ?? "llm",
    capabilities,
    key,
    size_bytes: 2 ** 28,
    loaded_instances: loaded.includes(key)
      ? [{ id: key, config: { context_length: contextTokens, parallel: slots } }]
      : [],
  });
  return ({ pathname }) =>
    ({
      "/api/v1/models": { models: models.map(describeModel) },
      "/v1/models": buildModelList(models, () => ({ owned_by: "organization_owner" })),
    })[pathname] ?? { error: `Unexpected endpoint or method. (GET ${pathname}). Returning 200 anyway` };
}

/** `renderPrompt` maps `chat_template_kwargs` to the prompt's tokens, or to undefined where the template raises. */
export function createVllmRoute({
  model = "coder",
  aliases = [],
  adapters = [],
  contextTokens = 32_768,
  renderPrompt = () => [1],
} = {}) {
  const describeModel = (id) => ({
    owned_by: "vllm",
    ...(adapters.includes(id) ? { parent: model } : { parent: null, max_model_len: contextTokens }),
  });
  return ({ pathname }, body) => {
    if (pathname !== "/tokenize")
      return { "/health": {}, "/v1/models": buildModelList([model, ...aliases, ...adapters], describeModel) }[pathname];
    const tokens = renderPrompt(body.chat_template_kwargs);
    return tokens && { tokens };
  };
}

/** Serves `route` on loopback, with status 401 unless the key is `apiKey`. `receivedHeaders` records request headers. */
export async function startServerWithKey(route, apiKey, publicPaths = ["/health"]) {
  const receivedHeaders = [];
  const server = createServer(async (request, response) => {
    receivedHeaders.push(request.headers);
    const url = new URL(request.url, "http://127.0.0.1");
    const isAuthorized = publicPaths.includes(url.pathname) || request.headers.authorization === `Bearer ${apiKey}`;
    const body = isAuthorized && (await route(url, request.method === "POST" ? await json(request) : undefined));
    response.writeHead(isAuthorized ? (body ? 200 : 404) : 401).end(JSON.stringify(body || { error: {} }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  return { baseUrl, receivedHeaders, [Symbol.asyncDispose]: () => server[Symbol.asyncDispose]() };
}
