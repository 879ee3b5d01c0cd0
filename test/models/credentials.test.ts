import { expect, test, vi } from "vitest";
import { measureThroughput } from "../../orchestrator/inference/throughput-probe.ts";
import { resolveConfigValue } from "../../orchestrator/models/credentials.ts";
import { loadModel, probeServer } from "../../orchestrator/models/probe/index.ts";
import { asUser } from "../settings/user.ts";
import { createLlamaCppRoute, createLlamaRouterRoute, startServerWithKey } from "../support/servers.ts";

const signal = new AbortController().signal;

test.each([
  ["literal", "literal"],
  [`a-$KEY-\${KEY}`, "a-secret-secret"],
  ["$!$$KEY$1", "!$KEY$1"],
  ["$UNSET_KEY", undefined],
  ["!echo ' secret '", "secret"],
  ["!echo secret; false", undefined],
])("the value %s resolves to %s", async (value, expectedValue) => {
  expect(await resolveConfigValue(value, { KEY: "secret" })).toBe(expectedValue);
});

test("probe, load and throughput requests include the provider's key and headers", async () => {
  const fixture = asUser();
  const router = createLlamaRouterRoute({ slots: 2 });
  const route = (url, body) => (body ? { usage: { completion_tokens: body.max_tokens } } : router(url));
  await using server = await startServerWithKey(route, "secret");
  vi.stubEnv("SERVER_KEY", "secret");
  const models = [{ id: "coder", headers: { "X-Tier": "model" } }];
  fixture.writeUser("models.json", {
    providers: { p: { apiKey: "$SERVER_KEY", headers: { "X-Team": "a", "X-Tier": "provider" }, models } },
  });
  const model = { provider: "p", id: "coder", baseUrl: server.baseUrl };

  await loadModel(model, signal);
  expect(await probeServer(model)).toMatchObject({ kind: "llama.cpp router", slots: 2 });
  expect((await measureThroughput(model, signal)).outputTokens).toBe(16);
  expect(server.receivedHeaders.at(-1)).toMatchObject({ "x-team": "a", "x-tier": "model" });
});

test.each([[["/health"]], [["/health", "/v1/models"]]])(
  "a rejected key is reported, and auth.json takes precedence (public paths %j)",
  async (publicPaths) => {
    const fixture = asUser();
    await using server = await startServerWithKey(createLlamaCppRoute(), "secret", publicPaths);
    fixture.writeUser("models.json", { providers: { p: { apiKey: "stale" } } });
    const model = { provider: "p", id: "coder", baseUrl: server.baseUrl };
    await expect(probeServer(model)).rejects.toThrow("(HTTP 401). Correct providers.p.apiKey");

    fixture.writeUser("auth.json", { p: { type: "api_key", key: "secret" } });
    expect((await probeServer(model)).kind).toBe("llama.cpp");
    expect((await probeServer({ ...model, provider: "other" })).kind).toBe("unknown");
  },
);
