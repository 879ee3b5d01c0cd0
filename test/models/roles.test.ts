import { expect, test } from "vitest";
import { formatModelName } from "../../orchestrator/models/model.ts";
import { resolveRoles } from "../../orchestrator/models/roles.ts";
import { loadSettings } from "../../orchestrator/settings/settings.ts";
import { asUser } from "../settings/user.ts";
import { createLlamaCppRoute, createLlamaSwapRoute, createOllamaRoute } from "../support/servers.ts";

const createMode = (name, thinkingLevel) => ({
  provider: name.split("/")[0],
  modelId: name.split("/")[1],
  thinkingLevel,
});
const formatRoutes = (role) =>
  role.routes.map((route) => `${formatModelName(route.model)} ${route.thinkingLevel ?? "-"}`).join();

/** Pi lists a/small, a/big, a/huge (too big to load), b/small, b/other (not served) and the remote a/paid:cloud. */
async function createRolesFixture(modes) {
  const fixture = asUser();
  const ollamaServer = await fixture.startServer(() => ({}), {
    route: createOllamaRoute({ models: ["small", "big", "huge"], sizes: { huge: 2 ** 50 } }),
  });
  const llamaServer = await fixture.startServer(() => ({}), {
    route: createLlamaCppRoute({ model: "small", slots: 2 }),
  });
  const catalog = [
    ...["small", "big", "huge", "paid:cloud"].map((id) => ({ provider: "a", id, baseUrl: ollamaServer.baseUrl })),
    ...["small", "other"].map((id) => ({ provider: "b", id, baseUrl: llamaServer.baseUrl })),
  ];
  if (modes) fixture.writeUser("modes.json", { modes });
  const loadRoles = ({ flags, ...overrides } = {}) =>
    resolveRoles({
      checkout: fixture.repo,
      settings: loadSettings(fixture.repo, flags),
      catalog,
      taggedRoleNames: [],
      ...overrides,
    });
  return { fixture, ollamaServer, llamaServer, catalog, loadRoles };
}

test("each role gets its mode's model, level and tools", async () => {
  const { fixture, loadRoles } = await createRolesFixture({
    coder: createMode("b/small"),
    planner: createMode("a/big", "high"),
    reviewer: { thinkingLevel: "low" },
    docs: createMode("a/small"),
  });
  fixture.writeUser("swarm.json", {
    roles: { docs: { tools: ["read"] }, lean: { tools: [] } },
    servers: { a: { slots: 3 } },
  });
  const roles = await loadRoles({ taggedRoleNames: ["docs", "lean"] });
  expect(Object.fromEntries(roles.all.map((role) => [role.name, formatRoutes(role)]))).toEqual({
    coder: "b/small -",
    planner: "a/big high",
    reviewer: "b/small low",
    docs: "a/small -",
    lean: "b/small -",
  });
  expect(roles.getRole("docs")).toMatchObject({ tools: ["read"], routes: [{ capabilities: { slots: 3 } }] });
  expect([roles.singleModelNotice, roles.reviewer.name]).toEqual([undefined, "reviewer"]);
});

test("with no modes, Pi's default model is used only if it is local", async () => {
  const { catalog, loadRoles } = await createRolesFixture();
  const roles = await loadRoles({ defaultModel: catalog[0] });
  expect([roles.singleModelNotice, roles.reviewer]).toEqual([
    "Every role uses a/small, because there is no planner mode.",
    undefined,
  ]);
  await expect(loadRoles({ defaultModel: catalog[3] })).rejects.toThrow("a/paid:cloud, is remote");
  await expect(loadRoles()).rejects.toThrow("run `pi-swarm init`");
  expect(formatRoutes((await loadRoles({ flags: { singleModel: "a/paid:cloud" } })).getRole("coder"))).toBe(
    "a/paid:cloud -",
  );
});

test("single-model mode keeps each role's level, and does not resolve the other models", async () => {
  const { loadRoles } = await createRolesFixture({
    coder: createMode("a/small", "off"),
    planner: createMode("missing/model", "high"),
  });
  expect((await loadRoles({ flags: { singleModel: true } })).all.map(formatRoutes)).toEqual([
    "a/small off",
    "a/small high",
  ]);
  const namedRoles = await loadRoles({ flags: { singleModel: "a/big" } });
  expect([...namedRoles.all.map(formatRoutes), namedRoles.singleModelNotice]).toEqual([
    "a/big off",
    "a/big high",
    "Every role uses a/big, as requested.",
  ]);
});

test.each([
  ["a/small", "a/huge", "exceed this machine's memory"],
  ["b/small", "b/other", "serves only the coder's model"],
])(
  "with the coder on %s, an unavailable planner on %s falls back to the coder's model",
  async (coder, planner, expectedReason) => {
    const roles = await (
      await createRolesFixture({ coder: createMode(coder), planner: createMode(planner, "high") })
    ).loadRoles();
    expect(formatRoutes(roles.getRole("planner"))).toBe(`${coder} high`);
    expect(roles.singleModelNotice).toContain(expectedReason);
  },
);

test.each([
  [{ coder: createMode("a/smal") }, [], "names a/smal, which Pi does not list. Did you mean a/small?"],
  [{ coder: { modelId: "small" } }, [], 'needs both "provider" and "modelId"'],
  [{ coder: createMode("a/huge") }, [], "cannot run a/huge"],
  [{ coder: createMode("a/small") }, ["planer"], /tagged role:planer.*Did you mean planner\?/],
  [{ coder: createMode("a/small") }, ["constructor"], "tagged role:constructor"],
  [{ coder: createMode("a/paid:cloud"), planner: createMode("a/huge") }, [], "cannot run a/huge"],
])("%j with tags %j is rejected", async (modes, taggedRoleNames, expectedMessage) => {
  await expect((await createRolesFixture(modes)).loadRoles({ taggedRoleNames })).rejects.toThrow(expectedMessage);
});

test.each([
  ["modes.json", { modes: { coder: createMode("a/paid:cloud") } }, []],
  ["swarm.json", { singleModel: "a/paid:cloud" }, []],
  ["swarm.json", { roles: { coder: "paid" } }, []],
  ["swarm.json", {}, ["paid"]],
])(
  "a project's %s %j with tags %j cannot select a remote model until it is trusted",
  async (name, content, taggedRoleNames) => {
    const { fixture, loadRoles } = await createRolesFixture({
      coder: createMode("a/small"),
      paid: createMode("a/paid:cloud"),
    });
    fixture.writeFile(`.pi/${name}`, content);
    await expect(loadRoles({ taggedRoleNames })).rejects.toThrow("Pi does not trust this project");
    fixture.trust();
    expect((await loadRoles({ taggedRoleNames })).all.map(formatRoutes)).toContain("a/paid:cloud -");
  },
);

test.each([
  [
    "Ollama's remote_host",
    "Hosted",
    createOllamaRoute({ models: ["hosted"], remoteHosts: { hosted: "https://example.com" } }),
  ],
  ["a llama-swap peer", "hosted", createLlamaSwapRoute({ models: ["hosted"], metadata: { hosted: { peerID: "p" } } })],
  [
    "a llama-swap peer without its prefix",
    "hosted",
    createLlamaSwapRoute({ models: ["p/hosted"], metadata: { "p/hosted": { type: "peer", peerID: "p" } } }),
  ],
])("a model relayed through %s has the trust rules of a remote model", async (_, id, route) => {
  const { fixture, catalog, loadRoles } = await createRolesFixture();
  const relayedModel = { provider: "c", id, baseUrl: (await fixture.startServer(() => ({}), { route })).baseUrl };
  catalog.push(relayedModel);
  await expect(loadRoles({ defaultModel: relayedModel })).rejects.toThrow(`c/${id}, is remote`);
  const namedRoles = await loadRoles({ flags: { singleModel: `c/${id}` } });
  expect(namedRoles.getRole("coder").routes[0].capabilities.kind).toBe("remote");

  fixture.writeFile(".pi/modes.json", { modes: { local: createMode("a/small"), relayed: createMode(`c/${id}`) } });
  fixture.writeUser("swarm.json", { roles: { coder: ["local", "relayed"] } });
  await expect(loadRoles()).rejects.toThrow("Pi does not trust this project");
  fixture.trust();
  expect((await loadRoles()).getRole("coder").routes).toHaveLength(2);
});

test("a pool resolves while at least one of its servers is reachable", async () => {
  const { fixture, ollamaServer, llamaServer, loadRoles } = await createRolesFixture({
    first: createMode("a/small"),
    second: createMode("b/small"),
  });
  fixture.writeUser("swarm.json", { roles: { coder: ["first", "second"] } });
  expect(formatRoutes((await loadRoles()).getRole("coder"))).toBe("a/small -,b/small -");
  await ollamaServer.close();
  const roles = await loadRoles();
  expect([formatRoutes(roles.getRole("coder")), roles.warnings]).toEqual([
    "b/small -",
    [expect.stringContaining(ollamaServer.baseUrl)],
  ]);
  await llamaServer.close();
  await expect(loadRoles()).rejects.toThrow("is unreachable");
});
