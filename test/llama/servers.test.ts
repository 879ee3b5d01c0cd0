// Checks the probes, and what pi-swarm assumes about overflow and the prompt cache, against the real servers.
import { join } from "node:path";
import { expect, test } from "vitest";
import { measureThroughput } from "../../orchestrator/inference/throughput-probe.ts";
import {
  assertMinContextWindow,
  fetchServerHealth,
  loadModel,
  probeServer,
} from "../../orchestrator/models/probe/index.ts";
import { buildRequestFields } from "../../orchestrator/models/request-fields.ts";
import { createFixture } from "../support/fixtures.ts";
import { startLlama, startOllama } from "./real-servers.ts";

const signal = new AbortController().signal;
/** Each repetition of `word` is one token. */
const repeatWord = (word, count) => `${word} `.repeat(count);

async function sendChatRequest({ baseUrl, model }, content, fields = {}) {
  const body = { model: model.id, messages: [{ role: "user", content }], max_tokens: 1, temperature: 0, ...fields };
  const response = await fetch(`${baseUrl}/chat/completions`, { method: "POST", body: JSON.stringify(body) });
  return { status: response.status, ...(await response.json()) };
}

test("llama.cpp's four default slots share one KV cache, which concurrent requests can overflow", async () => {
  await using server = await startLlama({ contextTokens: 512 });
  expect(await probeServer(server.model)).toMatchObject({
    kind: "llama.cpp",
    slots: 4,
    contextTokens: 512,
    sharesContext: undefined,
  });
  const oversizedResponse = await sendChatRequest(server, repeatWord("word", 600));
  expect(oversizedResponse).toMatchObject({ status: 400, error: { type: "exceed_context_size_error", n_ctx: 512 } });
  const concurrentResponses = await Promise.all(
    ["cat", "dog"].map((word) => sendChatRequest(server, repeatWord(word, 300), { max_tokens: 50, ignore_eos: true })),
  );
  expect(concurrentResponses.map(({ error }) => error?.message)).toContain("Context size has been exceeded.");
  await server.stop();
  expect(await fetchServerHealth(server.model)).toBe("down");
});

test("-np divides llama.cpp's context window, and a request for any model id returns the served id", async () => {
  await using server = await startLlama({ contextTokens: 1024, slots: 2 });
  expect(await probeServer(server.model)).toMatchObject({ slots: 2, contextTokens: 512, sharesContext: false });
  expect(await sendChatRequest(server, "Hi", { model: "other" })).toMatchObject({
    status: 200,
    model: server.model.id,
  });
});

test("llama.cpp keeps a prompt cached across another conversation only if they share less than half, or with -sps 0", async () => {
  await using defaultServer = await startLlama({ contextTokens: 1024, slots: 1 });
  await using noSimilarityServer = await startLlama({ contextTokens: 1024, slots: 1, args: ["-sps", "0"] });
  const measureResumePrefill = async (prefix, uniqueTokens, server = defaultServer) => {
    for (const word of ["cat", "dog"]) await sendChatRequest(server, prefix + repeatWord(word, uniqueTokens));
    const { usage } = await sendChatRequest(server, `${prefix}${repeatWord("cat", uniqueTokens)}more`);
    return usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens;
  };
  const prefillAfterSimilarPrompt = await measureResumePrefill(repeatWord("red", 140), 60);
  expect(prefillAfterSimilarPrompt).toBeGreaterThanOrEqual(60);
  expect(prefillAfterSimilarPrompt).toBeLessThan(75);
  expect(await measureResumePrefill(repeatWord("blue", 40), 160)).toBeLessThan(15);
  expect(await measureResumePrefill(repeatWord("red", 140), 60, noSimilarityServer)).toBeLessThan(15);
});

test("a slot affinity key routes a new conversation to that key's slot, and the other slot stays cached", async () => {
  await using server = await startLlama({ contextTokens: 1024, slots: 2 });
  const buildPrompt = (affinityKey, word) =>
    `${repeatWord("red", 140)}\n\nYou are worker ${affinityKey}.\n\n${repeatWord(word, 60)}`;
  for (const [finishedKey, idleKey] of ["AB", "BA"]) {
    const fillSlot = (affinityKey, id_slot) =>
      sendChatRequest(server, buildPrompt(affinityKey, affinityKey === idleKey ? "cat" : "dog"), { id_slot });
    await Promise.all(["A", "B"].map(fillSlot));
    await sendChatRequest(server, buildPrompt(finishedKey, "cow"));
    const { usage } = await sendChatRequest(server, `${buildPrompt(idleKey, "cat")}more`);
    expect(usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens).toBeLessThan(15);
  }
});

test.each([
  ["llama.cpp", startLlama],
  ["Ollama", startOllama],
])("%s supports the throughput probe", async (_, startServer) => {
  await using server = await startServer({ contextTokens: 512, slots: 1 });
  expect((await measureThroughput(server.model, signal)).outputTokens).toBe(16);
});

test("the model can call a tool, and Pi reaches it after init", async () => {
  await using server = await startLlama({ slots: 1 });
  const parameters = {
    type: "object",
    properties: { path: { type: "string" }, content: { type: "string" } },
    required: ["path", "content"],
  };
  const tools = [{ type: "function", function: { name: "write", description: "Write a file", parameters } }];
  const { choices } = await sendChatRequest(server, "Create the file hello.txt with the text hi.", {
    tools,
    tool_choice: "required",
    max_tokens: 80,
  });
  expect(JSON.parse(choices[0].message.tool_calls[0].function.arguments).path).toBe("hello.txt");

  const fixture = createFixture();
  expect((await fixture.runCli(["init", "--server", server.baseUrl])).stdout).toContain("loaded, 1 slot, 8,192 tokens");
  const promptArgs = ["--no-tools", "--system-prompt", "Be brief.", "What is the capital of France?"];
  expect((await fixture.runPi(["-p", "--model", `llama-cpp/${server.model.id}`, ...promptArgs])).all).toContain(
    "Paris",
  );
});

test.each([
  [undefined, { slots: 4, contextTokens: 1024, sharesContext: true }],
  [4, { slots: 4, contextTokens: 256, sharesContext: false }],
])("a router with -np %s loads a model only on a load request", async (slots, expectedCapabilities) => {
  await using server = await startLlama({
    contextTokens: 1024,
    slots,
    routerModels: ["a", "b"],
    args: ["--models-max", "1"],
  });
  const [modelA, modelB] = server.models;
  await probeServer(modelA);
  expect(await probeServer(modelA)).toMatchObject({
    kind: "llama.cpp router",
    loadedModelIds: [],
    contextTokens: undefined,
  });
  await loadModel(modelA, signal);
  expect(await probeServer(modelA)).toMatchObject({ ...expectedCapabilities, loadedModelIds: ["a"] });
  await loadModel(modelB, signal);
  expect((await probeServer(modelA)).loadedModelIds).toEqual(["b"]);
  expect((await probeServer({ ...modelA, id: "c" })).unavailableReason).toBe("it does not serve c, only a, b");
});

test("Ollama reports the context window of a loaded model, and silently truncates a longer prompt", async () => {
  await using server = await startOllama({ contextTokens: 512, slots: 2 });
  const { model } = server;
  await probeServer(model);
  expect(await probeServer(model)).toMatchObject({
    kind: "ollama",
    loadedModelIds: [],
    contextTokens: undefined,
    unavailableReason: undefined,
  });
  await loadModel(model, signal);
  const capabilities = await probeServer(model);
  expect(capabilities).toMatchObject({ slots: 1, contextTokens: 512, loadedModelIds: [model.id] });
  expect(() => assertMinContextWindow(model, capabilities.contextTokens, capabilities.kind)).toThrow(
    "OLLAMA_CONTEXT_LENGTH",
  );
  expect(await sendChatRequest(server, repeatWord("word", 600))).toMatchObject({
    status: 200,
    usage: { prompt_tokens: 512 },
  });

  await server.createModel("plain", `FROM ${model.id}\nTEMPLATE "{{ .Prompt }}"\n`);
  expect((await probeServer({ ...model, id: "plain" })).supportsToolCalls).toBe(false);
  await expect(loadModel({ ...model, id: "absent" }, signal)).rejects.toThrow("model 'absent' not found");
});

/** The request fields for the server's model, without the keys that they delete. */
async function buildFields({ model }, options) {
  const defaults = { thinkingLevel: "off", thinkingBudgetTokens: 4, maxOutputTokens: 40 };
  const fields = buildRequestFields(await probeServer(model), { ...defaults, ...options });
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
}

test.each([
  ["llama.cpp", startLlama],
  ["Ollama", startOllama],
])("%s applies the output limit and the JSON schema of the request fields", async (_, startServer) => {
  await using server = await startServer({ contextTokens: 512, slots: 1 });
  expect(await probeServer(server.model)).toMatchObject({ supportsToolCalls: true, supportsThinking: false });
  const limitFields = await buildFields(server, { thinkingLevel: "high", maxOutputTokens: 5, temperature: 0 });
  expect((await sendChatRequest(server, "Write a long story.", limitFields)).usage.completion_tokens).toBe(5);

  const jsonSchema = {
    type: "object",
    properties: { answer: { enum: ["zebra"] } },
    required: ["answer"],
    additionalProperties: false,
  };
  const { choices } = await sendChatRequest(
    server,
    "What is the capital of France?",
    await buildFields(server, { jsonSchema }),
  );
  expect(JSON.parse(choices[0].message.content)).toEqual({ answer: "zebra" });
});

test("the thinking level and budget reach llama.cpp's template and sampler", async () => {
  await using server = await startLlama({
    contextTokens: 512,
    slots: 1,
    templateFile: join(import.meta.dirname, "thinking.jinja"),
  });
  expect(await probeServer(server.model)).toMatchObject({
    supportsToolCalls: false,
    supportsThinking: true,
    reasoningEfforts: ["low", "medium"],
  });
  const generateMessage = async (thinkingLevel) =>
    (await sendChatRequest(server, "Write a long story.", await buildFields(server, { thinkingLevel, temperature: 0 })))
      .choices[0].message;
  expect((await generateMessage("off")).reasoning_content).toBeUndefined();
  expect((await sendChatRequest(server, "Hi", { reasoning_effort: "high" })).status).not.toBe(200);
  const { reasoning_content: reasoning, content } = await generateMessage("high");
  expect(reasoning.trim().split(/\s+/).length).toBeLessThanOrEqual(5);
  expect(content).toBeTruthy();
});

test("llama.cpp with --api-key is found once init has the key", async () => {
  await using server = await startLlama({ slots: 1, templateFile: null, args: ["--api-key", "secret"] });
  const fixture = createFixture();
  const args = ["init", "--server", server.baseUrl];
  expect((await fixture.runCli(args)).stderr).toContain("HTTP 401");
  expect((await fixture.runCli([...args, "--api-key", "secret"])).stdout).toContain("8,192 tokens, no tool calls");
});
