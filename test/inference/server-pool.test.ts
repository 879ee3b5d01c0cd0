import { expect, onTestFinished, test, vi } from "vitest";
import { ServerPool } from "../../orchestrator/inference/server-pool.ts";
import { getServerKey } from "../../orchestrator/models/model.ts";
import { probeServer } from "../../orchestrator/models/probe/index.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute, createLlamaRouterRoute, createOllamaRoute } from "../support/servers.ts";

const { signal } = new AbortController();

/** Creates one role for each of `modelIds`, all on one server. */
async function createPool(route, { modelIds = ["coder"], overrides } = {}) {
  const fixture = createFixture();
  vi.stubEnv("PI_CODING_AGENT_DIR", fixture.agentDir);
  vi.stubEnv("XDG_STATE_HOME", fixture.root);
  onTestFinished(() => vi.unstubAllEnvs());
  const { baseUrl } = await fixture.startServer(() => ({}), { route });
  const roles = await Array.fromAsync(modelIds, async (id) => {
    const model = { provider: "local", id, baseUrl, contextWindow: 128_000 };
    return { routes: [{ model, capabilities: await probeServer(model, overrides) }], unavailableRoutes: [] };
  });
  const changes = [];
  const pool = new ServerPool(roles, { local: overrides }, ({ change }) => changes.push(change));
  onTestFinished(() => pool[Symbol.dispose]());
  return { pool, role: roles[0], changes };
}

const createMetrics = (promptTokens) => ({
  promptTokens,
  cachedTokens: 0,
  outputTokens: 10,
  firstTokenMs: 1,
  durationMs: 2,
});

test.each([undefined, { contextTokens: 9000 }])(
  "a placement has the capabilities of the loaded model (overrides %j)",
  async (overrides) => {
    const template = { chat_template_caps: { supports_tools: false, supports_tool_calls: false } };
    const { pool, role } = await createPool(createLlamaRouterRoute({ template }), { overrides });
    expect(role.routes[0].capabilities.supportsToolCalls).toBeUndefined();
    const placement = await pool.openSession(role).waitForPlacement(signal);
    expect(placement.route.capabilities.supportsToolCalls).toBe(false);
    expect(placement.contextTokens).toBe(overrides?.contextTokens ?? 32_768);
  },
);

test("a relayed model does not share the slots of the local server that relays it", async () => {
  const modelIds = ["hosted", "coder"];
  const route = createOllamaRoute({ models: modelIds, remoteHosts: { hosted: "https://example.com" } });
  const { pool } = await createPool(route, { modelIds });
  expect(pool.getSnapshot().map(({ slots }) => slots)).toEqual([4, 1]);
});

test.each([
  ["", ""],
  ["/v1/", ""],
  ["/upstream/coder/v1", ""],
  ["/gpu1/v1", "/gpu1"],
  ["/gpu2/", "/gpu2"],
])("the base URL path %j appends %j to the server key", (path, expectedSuffix) => {
  const model = { provider: "local", baseUrl: `http://localhost:8080${path}` };
  expect(getServerKey(model)).toBe(`127.0.0.1:8080${expectedSuffix}`);
});

test.each([
  [undefined, 1],
  [{ contextTokens: 32_768 }, 2],
])(
  "long requests are serialized only if the KV cache may be shared (overrides %j: %i active)",
  async (overrides, expectedActiveCount) => {
    const { pool, role } = await createPool(createLlamaCppRoute({ slots: 4 }), { overrides });
    const sessions = [pool.openSession(role), pool.openSession(role)];
    const firstLeases = await Promise.all(sessions.map((session) => session.acquireLease(signal)));
    for (const lease of firstLeases) lease.release(createMetrics(20_000));

    const pendingLeases = sessions.map((session) => session.acquireLease(signal));
    expect(pool.getSnapshot()[0].active).toBe(expectedActiveCount);
    for (const pendingLease of pendingLeases) (await pendingLease).release();
  },
);

test("a llama.cpp server that never reuses its prompt cache is reported once", async () => {
  const { pool, role, changes } = await createPool(createLlamaCppRoute({ template: { build_info: "b9222-abc" } }));
  const sessions = [pool.openSession(role), pool.openSession(role)];
  for (const promptTokens of [1000, 1100, 1200]) {
    for (const session of sessions) (await session.acquireLease(signal)).release(createMetrics(promptTokens));
  }
  expect(changes).toEqual(["forgetful"]);
});
