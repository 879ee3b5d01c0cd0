import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { startScriptedServer } from "../../orchestrator/demo/scripted-server.ts";
import { computeContextTokensPerSlot, countUsableSlots } from "../../orchestrator/models/model.ts";
import {
  assertMinContextWindow,
  fetchServerHealth,
  loadModel,
  probeServer,
} from "../../orchestrator/models/probe/index.ts";
import {
  createLlamaCppRoute,
  createLlamaRouterRoute,
  createLlamaSwapRoute,
  createLmStudioRoute,
  createOllamaRoute,
  createVllmRoute,
} from "../support/servers.ts";

const signal = new AbortController().signal;
const createModel = (baseUrl, id = "coder") => ({
  provider: "p",
  id,
  baseUrl,
  contextWindow: 128_000,
  maxTokens: 4096,
});

/** Starts a scripted server, and returns its model with a `close` method. */
async function startModel(route, script = () => ({ text: "Hi" })) {
  const server = await startScriptedServer({ route, script });
  onTestFinished(() => server.close());
  return { ...createModel(server.baseUrl), close: server.close };
}

test.each([
  [
    "llama.cpp",
    createLlamaCppRoute({ slots: 2 }),
    { slots: 2, contextTokens: 32_768, sharesContext: false, loadedModelIds: ["coder"] },
  ],
  ["llama.cpp", createLlamaCppRoute({ slots: 4 }), { slots: 4, sharesContext: undefined }],
  ["llama.cpp router", createLlamaRouterRoute({ loaded: ["coder"], slots: 4 }), { slots: 4, sharesContext: false }],
  ["llama.cpp router", createLlamaRouterRoute({ loaded: ["coder"], slots: 4, args: [] }), { sharesContext: true }],
  [
    "ollama",
    createOllamaRoute({ models: ["coder", "b:7b"], loaded: ["coder", "b:7b"] }),
    { slots: 1, residentModels: 2 },
  ],
  ["lm studio", createLmStudioRoute(), { slots: 4, contextTokens: 32_768, loadedModelIds: ["coder"] }],
  ["vllm", createVllmRoute(), { slots: 8, contextTokens: 32_768 }],
  ["unknown", undefined, { slots: 1, residentModels: 1, cachedConversations: 1, contextTokens: undefined }],
])("%s is detected (%#)", async (kind, route, expectedCapabilities) => {
  expect(await probeServer(await startModel(route))).toMatchObject({
    kind,
    unavailableReason: undefined,
    ...expectedCapabilities,
  });
});

test.each([
  ["llama.cpp router", createLlamaRouterRoute],
  ["llama-swap", createLlamaSwapRoute],
  ["ollama", createOllamaRoute],
  ["lm studio", createLmStudioRoute],
])("probing %s loads nothing, and loadModel does", async (kind, createRoute) => {
  const loaded = [];
  const model = await startModel(createRoute({ loaded, contextTokens: 9000 }), (request) => {
    loaded.push(request.model);
    return { text: "Hi" };
  });
  expect(await probeServer(model)).toMatchObject({ kind, contextTokens: undefined, loadedModelIds: [] });
  expect(loaded).toEqual([]);
  await loadModel(model, signal);
  expect(await probeServer(model)).toMatchObject({ contextTokens: 9000, loadedModelIds: ["coder"] });
});

test.each([
  [createOllamaRoute({ models: ["other"] }), "Run `ollama pull coder`"],
  [createOllamaRoute({ capabilities: { coder: ["embedding"] } }), "does not generate text"],
  [createLlamaSwapRoute({ metadata: { coder: { type: "selector" } } }), "coder is a selector"],
  [createLmStudioRoute({ types: { coder: "decision" } }), "does not serve coder"],
  [createOllamaRoute({ sizes: { coder: 2 ** 50 } }), "exceed this machine's memory"],
  [createLlamaRouterRoute({ models: ["other"] }), "it does not serve coder, only other"],
  [createVllmRoute({ model: "other" }), "only other"],
])("a model that cannot run is unavailable (%#)", async (route, expectedReason) => {
  expect((await probeServer(await startModel(route))).unavailableReason).toContain(expectedReason);
});

const createTemplate = (supports_tools, supports_tool_calls) => ({
  chat_template_caps: { supports_tools, supports_tool_calls },
});

test.each([
  [createLlamaCppRoute({ template: createTemplate(true, true) }), true],
  [createLlamaCppRoute({ template: createTemplate(true, false) }), false],
  [createLlamaCppRoute({ template: { ...createTemplate(false, false), chat_template_tool_use: "{{ tools }}" } }), true],
  [createLlamaCppRoute(), undefined],
  [createLlamaRouterRoute({ loaded: ["coder"], template: createTemplate(false, true) }), false],
  [createLlamaSwapRoute({ loaded: ["coder"], template: createTemplate(true, true) }), true],
  [createOllamaRoute({ capabilities: { coder: ["completion"] } }), false],
  [createLmStudioRoute({ capabilities: { trained_for_tool_use: true } }), true],
  [createLmStudioRoute({ capabilities: { trained_for_tool_use: false } }), undefined],
])("tool call support is reported, and a model without it is available (%#)", async (route, supportsToolCalls) => {
  expect(await probeServer(await startModel(route))).toMatchObject({ supportsToolCalls, unavailableReason: undefined });
});

test.each([
  [createVllmRoute({ model: "first", aliases: ["coder"], adapters: ["lora"] }), ["first"]],
  [createVllmRoute({ model: "base", adapters: ["coder"] }), []],
  [createLlamaRouterRoute({ models: ["real", "other"], aliases: { real: ["coder"] } }), ["real"]],
  [createLlamaCppRoute({ model: "file.gguf" }), ["file.gguf"]],
])("equivalentIds has the model's other names, and no other model's (%#)", async (route, expectedIds) => {
  expect((await probeServer(await startModel(route))).equivalentIds).toEqual(expectedIds);
});

test.each([
  [{ real: { type: "model", aliases: ["coder"] } }],
  [{ real: { type: "model" }, coder: { type: "alias", modelID: "real" } }],
])("a llama-swap alias loads and describes its real model (%#)", async (metadata) => {
  const loaded = [];
  const model = await startModel(createLlamaSwapRoute({ models: Object.keys(metadata), metadata, loaded, slots: 2 }));
  await loadModel(model, signal);
  expect(loaded).toEqual(["real"]);
  expect(await probeServer(model)).toMatchObject({ loadedModelIds: ["coder"], slots: 2, equivalentIds: ["real"] });
});

test("a router's sleeping model has its slots and context window, and an unloaded one only an upper bound", async () => {
  const model = await startModel(createLlamaRouterRoute({ models: ["coder", "other"], sleeping: ["coder"], slots: 2 }));
  expect(await probeServer(model)).toMatchObject({ slots: 2, contextTokens: 32_768, loadedModelIds: [] });
  expect(await probeServer({ ...model, id: "other" })).toMatchObject({
    contextTokens: undefined,
    maxContextTokens: 262_144,
  });
});

test.each([
  ["-np 3 -c 98304", 3, 32_768],
  ["-np 3 -c 32768 -kvu", 2, 16_384],
  ["-np 3 -c 98304 -kvu --no-kv-unified", 3, 32_768],
  ["-np 3 -kvu --kv-unified-per-slot 32768", 3, 32_768],
  ["-np 3 -kvu -c 60000 --kv-unified-per-slot 32768", 3, 20_000],
])("llama-server %s has %i usable slots of %i tokens", async (args, expectedSlots, expectedTokens) => {
  const options = { loaded: ["coder"], slots: 3, args: args.split(" "), cmd: `llama-server\n${args}` };
  for (const createRoute of [createLlamaRouterRoute, createLlamaSwapRoute]) {
    const capabilities = await probeServer(await startModel(createRoute(options)));
    expect([
      countUsableSlots(capabilities),
      computeContextTokensPerSlot(capabilities, capabilities.contextTokens),
    ]).toEqual([expectedSlots, expectedTokens]);
  }
});

test.each([
  ["SGLang", { owned_by: "sglang", max_model_len: 40_960 }, undefined],
  [
    "KoboldCpp",
    { owned_by: "koboldcpp", status: { value: "loaded" } },
    { total_slots: 1, default_generation_settings: { n_ctx: 40_960 } },
  ],
])("%s reports its context window, and is not detected as llama.cpp", async (_, entry, props) => {
  const model = await startModel(
    ({ pathname }) => ({ "/v1/models": { data: [{ id: "coder", ...entry }] }, "/props": props })[pathname],
  );
  expect(await probeServer(model)).toMatchObject({ kind: "unknown", contextTokens: 40_960 });
});

test.each([
  ["0.9.6", 1, false],
  ["0.30.0", 5, false],
  ["0.41.0", 5, true],
])("Ollama %s caches %i conversations", async (version, cachedConversations, reportsCachedTokens) => {
  expect(await probeServer(await startModel(createOllamaRoute({ version })))).toMatchObject({
    cachedConversations,
    reportsCachedTokens,
  });
});

test("settings override the probed capabilities", async () => {
  const overrides = { slots: 3, residentModels: 2, contextTokens: 10_000, cachedConversations: 5 };
  expect(await probeServer(await startModel(createLlamaCppRoute({ slots: 4 })), overrides)).toMatchObject({
    ...overrides,
    sharesContext: false,
  });
});

test("a remote model's server receives no request", async () => {
  const requestedUrls = [];
  const model = { ...(await startModel((url) => void requestedUrls.push(url))), id: "big:cloud" };
  expect((await probeServer(model)).kind).toBe("remote");
  await loadModel(model, signal);
  expect([await fetchServerHealth(model), requestedUrls]).toEqual(["up", []]);
});

test("a server that has stopped is down, and the error includes the fix", async () => {
  const model = await startModel();
  expect(await fetchServerHealth(model)).toBe("up");
  await model.close();
  expect(await fetchServerHealth(model)).toBe("down");
  await expect(probeServer(model)).rejects.toThrow(`is unreachable at ${model.baseUrl} (connection refused). Start it`);
});

test("loadModel waits for a server that is starting, and can be cancelled", async () => {
  let remainingLoadingResponses = Infinity;
  const server = createServer((_request, response) => {
    response.writeHead(remainingLoadingResponses-- > 0 ? 503 : 404).end('{"error":{"message":"Loading model"}}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const model = createModel(`http://127.0.0.1:${server.address().port}/v1`);
  expect([await fetchServerHealth(model), (await probeServer(model)).kind]).toEqual(["loading", "llama.cpp"]);
  await expect(loadModel(model, AbortSignal.timeout(20))).rejects.toThrow("aborted");
  remainingLoadingResponses = 2;
  await loadModel(model, signal);
  expect(await fetchServerHealth(model)).toBe("up");
});

test("a failed load reports the server's error message", async () => {
  const model = await startModel(createLmStudioRoute({ loaded: [] }), () => ({
    error: { status: 500, message: "out of memory" },
  }));
  await expect(loadModel(model, signal)).rejects.toThrow("lm studio could not load p/coder: out of memory.");
});

test("a context window below 8192 tokens is rejected with the fix for its server", () => {
  expect(() => assertMinContextWindow(createModel(""), 8192, "ollama")).not.toThrow();
  expect(() => assertMinContextWindow(createModel(""), 4096, "ollama")).toThrow(/4,096 tokens.*OLLAMA_CONTEXT_LENGTH/);
});
