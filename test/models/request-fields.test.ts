import { expect, test } from "vitest";
import { startScriptedServer } from "../../orchestrator/demo/scripted-server.ts";
import { probeServer } from "../../orchestrator/models/probe/index.ts";
import { buildRequestFields } from "../../orchestrator/models/request-fields.ts";
import {
  createLlamaCppRoute,
  createLlamaSwapRoute,
  createLmStudioRoute,
  createOllamaRoute,
  createVllmRoute,
} from "../support/servers.ts";

const OUTPUT_LIMIT = { max_tokens: 900, max_completion_tokens: null };

async function buildFieldsForRoute(route, options, id = "coder") {
  const server = await startScriptedServer({ route, script: () => ({}) });
  const capabilities = await probeServer({ provider: "p", id, baseUrl: server.baseUrl }).finally(() => server.close());
  return buildRequestFields(capabilities, {
    thinkingLevel: "off",
    thinkingBudgetTokens: 300,
    maxOutputTokens: 900,
    ...options,
  });
}

const createTemplate = (reasoning_effort_levels) => ({
  chat_template: "{% if enable_thinking %}",
  chat_template_caps: { reasoning_effort_levels },
});
const createTemplateFields = (enable_thinking, reasoning_effort) => ({
  chat_template_kwargs: { enable_thinking },
  reasoning_effort,
});
const createLlamaFields = (isEnabled, effort) => ({
  ...createTemplateFields(isEnabled, effort),
  thinking_budget_tokens: isEnabled ? 300 : 0,
});
const createThinkingOllama = (values) =>
  createOllamaRoute({
    version: "0.41.0",
    loaded: ["coder"],
    expiresAt: "2300-01-01T00:00:00Z",
    capabilities: { coder: ["completion", "thinking"] },
    details: { thinking: values && { values } },
  });
const renderWithoutHigh = ({ reasoning_effort = "" }) =>
  reasoning_effort === "high" ? undefined : [reasoning_effort.length];

test.each([
  ["off", createLlamaCppRoute({ template: createTemplate() }), createLlamaFields(false, null)],
  ["high", createLlamaCppRoute({ template: createTemplate([]) }), createLlamaFields(true, null)],
  [
    "high",
    createLlamaCppRoute({ template: createTemplate(["low", "medium", "xhigh"]) }),
    createLlamaFields(true, "medium"),
  ],
  ["minimal", createLlamaCppRoute({ template: createTemplate(["none", "high"]) }), createLlamaFields(true, "high")],
  ["off", createLlamaCppRoute({ template: createTemplate(["none", "high"]) }), createLlamaFields(false, "none")],
  ["high", createLlamaCppRoute({ template: { chat_template: "{{ messages }}" } }), { reasoning_effort: null }],
  ["low", createLlamaSwapRoute({ loaded: ["coder"], template: createTemplate() }), createLlamaFields(true, null)],
  ["off", createThinkingOllama(), { reasoning_effort: "none" }],
  ["max", createThinkingOllama(), { reasoning_effort: "high" }],
  ["off", createThinkingOllama(["low", "medium", "high"]), { reasoning_effort: "low" }],
  ["max", createThinkingOllama([false, true]), { reasoning_effort: "medium" }],
  [
    "off",
    createLmStudioRoute({ capabilities: { reasoning: { allowed_options: ["off", "on"] } } }),
    { reasoning_effort: "none" },
  ],
  ["high", createLmStudioRoute(), {}],
  [
    "off",
    createVllmRoute({ renderPrompt: (args) => [Number(args.enable_thinking)] }),
    createTemplateFields(false, null),
  ],
  ["high", createVllmRoute({ renderPrompt: renderWithoutHigh }), createTemplateFields(true, "medium")],
  ["high", createVllmRoute(), {}],
  ["off", undefined, {}],
])("the level %s is sent in a form that the model accepts (%#)", async (thinkingLevel, route, expectedFields) => {
  expect(await buildFieldsForRoute(route, { thinkingLevel })).toEqual({ ...OUTPUT_LIMIT, ...expectedFields });
});

test.each([
  ["0.24.0", undefined, { temperature: 0.2, top_p: 0.9 }],
  ["0.40.2", 0, { temperature: 0, top_p: 0.9, keep_alive: "3600s" }],
  ["0.40.14", undefined, { keep_alive: "3600s" }],
])("Ollama %s with temperature %s gets %j", async (version, temperature, expectedFields) => {
  const route = createOllamaRoute({ version, details: { parameters: 'stop     "<|im_end|>"\ntemperature     0.2' } });
  expect(await buildFieldsForRoute(route, { temperature, thinkingLevel: "high" })).toEqual({
    ...OUTPUT_LIMIT,
    reasoning_effort: null,
    ...expectedFields,
  });
});

test("a JSON schema is sent only to a server that enforces it, and a remote model gets no fields", async () => {
  const jsonSchema = { type: "object" };
  expect((await buildFieldsForRoute(createLlamaCppRoute(), { jsonSchema })).response_format.json_schema.schema).toBe(
    jsonSchema,
  );
  expect(await buildFieldsForRoute(undefined, { jsonSchema })).toEqual(OUTPUT_LIMIT);
  expect(await buildFieldsForRoute(createOllamaRoute(), { jsonSchema, temperature: 0 }, "big:cloud")).toEqual({});
});
