// End-to-end tests of a run on one model server: roles, swaps, slots, the context window and the prompt cache.
import { describe, expect, test } from "vitest";
import { sendCommandToRun } from "../../orchestrator/control/client.ts";
import { PromptCache } from "../bench/prompt-cache.ts";
import {
  callBash,
  callTool,
  createReply,
  EPIC_ID,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";
import { createLlamaCppRoute, createLlamaRouterRoute, createOllamaRoute } from "../support/servers.ts";

/** Returns one todo with `fields` for each character of `keys`. */
const createTodos = (keys, fields = {}) => Object.fromEntries([...keys].map((key) => [key, fields]));
const replyInTwoTurns = (request) =>
  request.turn === 0 ? createReply(callBash("true")) : replyWithCompletedTodo(request);

/** Returns the number of unfinished conversations at each request. Every conversation ends in turn `lastTurn`. */
function countOpenConversations(requests, lastTurn) {
  const countTurns = (endIndex, turn) => requests.slice(0, endIndex).filter((request) => request.turn === turn).length;
  return requests.map((_, index) => countTurns(index + 1, 0) - countTurns(index, lastTurn));
}

describe("with different models for the coder and the planner", () => {
  const models = ["small", "large"];
  const plannerTodo = { tags: ["role:planner"] };

  function configureRoles(fixture) {
    const modes = {
      coder: { provider: "scripted", modelId: "small" },
      planner: { provider: "scripted", modelId: "large" },
    };
    fixture.writeFile(`${fixture.agentDir}/modes.json`, { version: 1, modes });
  }

  describe("and alternating todos", () => {
    const scenario = shareScenario(async (fixture) => {
      writeEpic(fixture, { ...createTodos("aceg"), ...createTodos("bdfh", plannerTodo) });
      configureRoles(fixture);
      const route = createLlamaRouterRoute({ models, loaded: ["small"] });
      const { requests } = await fixture.startServer(replyInTwoTurns, { models, route });
      return { ...(await runEpic(fixture)), requests };
    });

    test("each todo uses the model of its role", () => {
      const plannerRequests = scenario.requests.filter(({ model }) => model === "large");
      expect(scenario.exitCode, scenario.all).toBe(0);
      expect(plannerRequests.map(getTodoTitle).toSorted().join("")).toBe("bbddffhh");
    });

    test("the server swaps models once", () => {
      expect(scenario.requests.map(({ model }) => model)).toEqual([
        ...Array(8).fill("small"),
        ...Array(8).fill("large"),
      ]);
    });
  });

  test("a todo that waits for a swap holds no Pi process", async () => {
    const fixture = createFixture();
    writeEpic(fixture, { a: {}, b: plannerTodo });
    configureRoles(fixture);
    fixture.writeFile(`${fixture.agentDir}/swarm.json`, { servers: { scripted: { contextTokens: 32_768 } } });
    const replyAllowed = Promise.withResolvers();
    const script = (request) => replyAllowed.promise.then(() => replyWithCompletedTodo(request));
    await fixture.startServer(script, { models, route: createLlamaRouterRoute({ models, loaded: ["small"] }) });
    const run = startRun(fixture);
    const startEvent = await run.waitForEvent({ type: "run_started" });
    const fetchChildren = async () => (await sendCommandToRun(startEvent, { type: "activity" })).activity.children;

    await expect.poll(fetchChildren).toMatchObject([
      { doing: { kind: "prefill" }, memoryBytes: expect.toSatisfy((bytes) => bytes > 0) },
      { doing: { kind: "queued" }, memoryBytes: 0 },
    ]);
    replyAllowed.resolve();
    expect((await run.exited).exitCode).toBe(0);
  });

  test("--single-model gives the planner the coder's model", async () => {
    const fixture = createFixture();
    writeEpic(fixture, { a: plannerTodo });
    configureRoles(fixture);
    const { requests } = await fixture.startServer(replyWithCompletedTodo, { models });

    expect((await runEpic(fixture, ["--single-model"])).exitCode).toBe(0);
    expect(requests.map(({ model }) => model)).toEqual(["small"]);
  });
});

describe("a model of Pi's built-in llama.cpp provider", () => {
  const args = ["run", EPIC_ID, "--single-model", "llama.cpp/served"];

  async function startProvider(fixture) {
    writeEpic(fixture, { a: {} });
    const route = createLlamaRouterRoute({ models: ["served"], loaded: ["served"] });
    const { baseUrl, requests } = await fixture.startServer(replyWithCompletedTodo, { route });
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const model = { id: "served", provider: "llama.cpp", api: "openai-completions", baseUrl };
    const models = [{ ...model, name: "", input: ["text"], cost, contextWindow: 32_768, maxTokens: 4096 }];
    fixture.writeFile(`${fixture.agentDir}/models-store.json`, { "llama.cpp": { models } });
    return { requests, env: { LLAMA_BASE_URL: baseUrl.replace("/v1", "") } };
  }

  test("is available if LLAMA_BASE_URL is set", async () => {
    const fixture = createFixture();
    const { env } = await startProvider(fixture);
    expect((await fixture.runCli([...args, "--dry-run"], { env })).all).toContain("llama.cpp/served (llama.cpp router");
  });

  test("is available after a login", async () => {
    const fixture = createFixture();
    const { env, requests } = await startProvider(fixture);
    fixture.writeFile(`${fixture.agentDir}/auth.json`, { "llama.cpp": { type: "api_key", env } });

    expect((await fixture.runCli(args)).exitCode).toBe(0);
    expect(requests.map(({ model }) => model)).toEqual(["served"]);
  });
});

describe("six todos on a server with one slot", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, createTodos("abcdef"));
    // Every first command blocks until the server has received a request for `b`.
    const markerPath = `${fixture.home}/.cache/b-requested`;
    let activeCount = 0;
    let maxActiveCount = 0;
    const script = async (request) => {
      maxActiveCount = Math.max(maxActiveCount, ++activeCount);
      await new Promise(setImmediate);
      activeCount--;
      if (getTodoTitle(request) === "b") fixture.writeFile(markerPath, "");
      return request.turn === 0
        ? createReply(callBash(`until test -f ${markerPath}; do sleep 0.05; done`))
        : replyWithCompletedTodo(request);
    };
    const { requests } = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 1 }) });
    const initialSettings = fixture.readFile(`${fixture.agentDir}/settings.json`);
    const result = await runEpic(fixture);
    return { ...result, requests, maxActiveCount, initialSettings };
  });

  test("one child's command overlaps with another child's request", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
  });

  test("the server receives one request at a time", () => {
    expect(scenario.maxActiveCount).toBe(1);
  });

  test("at most three conversations are open", () => {
    expect(Math.max(...countOpenConversations(scenario.requests, 1))).toBeLessThanOrEqual(3);
  });

  test("Pi's settings are not modified", () => {
    const { fixture, initialSettings } = scenario;
    expect(fixture.readFile(`${fixture.agentDir}/settings.json`)).toBe(initialSettings);
  });
});

test("an overflow of a shared KV cache reduces the slot count, and fails no attempt", async () => {
  const fixture = createFixture();
  writeEpic(fixture, createTodos("abcd"));
  const bothRequested = Promise.withResolvers();
  const script = async (request) => {
    if (server.requests.length > 2) return replyWithCompletedTodo(request);
    if (server.requests.length === 2) bothRequested.resolve();
    await bothRequested.promise;
    return { error: { status: 200, message: "Context size has been exceeded." } };
  };
  const server = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 2 }) });

  const { exitCode, all, filterEvents } = await runEpic(fixture);

  expect(exitCode, all).toBe(0);
  expect(filterEvents({ type: "attempt_failed" })).toEqual([]);
  expect(filterEvents({ type: "server" })).toMatchObject([{ change: "fewer slots", slots: 1 }]);
});

test("a context window of 2,048 tokens is rejected before any request", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  const route = createOllamaRoute({ contextTokens: 2048 });
  const { requests } = await fixture.startServer(replyWithCompletedTodo, { contextWindow: 131_072, route });

  const { exitCode, stderr } = await runEpic(fixture);

  expect(exitCode).toBe(2);
  expect(stderr).toMatch(/2,048.*OLLAMA_CONTEXT_LENGTH/s);
  expect(requests).toEqual([]);
});

describe("a long conversation on a server whose context window is smaller than Pi's setting", () => {
  const contextTokens = 8192;
  const paths = Array.from({ length: 20 }, (_, index) => `f${index}`);
  const generateSource = (path) =>
    Array.from({ length: 150 }, (_, index) => `${path} line ${index} of some source`).join("\n");
  const scenario = shareScenario(
    async (fixture) => {
      writeEpic(fixture, { a: { body: "Keep this sentence." } });
      const script = (request) => {
        const path = paths[server.requests.length - 1];
        return path ? createReply(callTool("read", { path })) : replyWithCompletedTodo(request);
      };
      const route = createOllamaRoute({ contextTokens });
      const server = await fixture.startServer(script, { contextWindow: 131_072, route });
      const result = await runEpic(fixture);
      return { ...result, taskPrompts: server.requests.map(({ messages }) => messages[1].text) };
    },
    Object.fromEntries(paths.map((path) => [path, generateSource(path)])),
  );

  test("lands with no extra request", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.taskPrompts).toHaveLength(paths.length + 1);
    expect(listLandedIds(scenario.fixture)).toEqual([getTodoId("a")]);
  });

  test("stays below 80% of the server's context window", () => {
    const promptTokenCounts = scenario.filterEvents({ type: "request" }).map(({ promptTokens }) => promptTokens);
    expect(Math.max(...promptTokenCounts)).toBeLessThan(contextTokens * 0.8);
  });

  test("keeps the todo's body in every prompt", () => {
    for (const prompt of scenario.taskPrompts) expect(prompt).toContain("Keep this sentence.");
  });

  test("is compacted in fewer than half of its requests", () => {
    const compactionCount = new Set(scenario.taskPrompts).size - 1;
    expect(compactionCount).toBeGreaterThan(0);
    expect(compactionCount).toBeLessThan(10);
  });
});

describe("the prompts of sibling todos", () => {
  const getPrefix = ({ body, messages }) =>
    JSON.stringify([body.tools, messages[0], messages[1].text.split(/You are worker [A-Z]\./)[0]]);
  const scenario = shareScenario(
    async (fixture) => {
      const skill = "---\nname: user-skill\ndescription: A skill of the user's\n---\n";
      const tool = `{ name: "user_tool", label: "", description: "", parameters: { type: "object" }, execute() {} }`;
      fixture.writeFile(`${fixture.agentDir}/skills/user-skill/SKILL.md`, skill);
      fixture.writeFile(
        `${fixture.agentDir}/extensions/user-tool.js`,
        `export default (pi) => pi.registerTool(${tool});`,
      );
      writeEpic(fixture, { a: { body: "Change src/a.py." }, b: {}, c: {} }, { body: "The shared goal." });
      const { requests } = await fixture.startServer(replyWithCompletedTodo);
      return { ...(await fixture.runCli(["run", EPIC_ID])), requests };
    },
    { "AGENTS.md": "Use tabs.\n", "src/a.py": "print('a')\n" },
  );

  test("have an identical prefix of fewer than 5,500 characters", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(new Set(scenario.requests.map(getPrefix)).size).toBe(1);
    expect(getPrefix(scenario.requests[0]).length).toBeLessThan(5500);
  });

  test("have AGENTS.md and the epic's body in that prefix", () => {
    expect(getPrefix(scenario.requests[0])).toMatch(/Use tabs.*The shared goal/);
  });

  test("omit the user's extensions and skills", () => {
    const [request] = scenario.requests;
    expect(request.tools.toSorted()).toEqual(["bash", "edit", "read", "report", "write"]);
    expect(getPrefix(request)).not.toContain("A skill of the user's");
  });

  test("include the file that a todo names", () => {
    expect(scenario.requests.find((request) => getTodoTitle(request) === "a").messages[1].text).toContain("print('a')");
  });
});

test("a slot affinity key is reused only after its conversation has finished", async () => {
  const fixture = createFixture();
  writeEpic(fixture, createTodos("abcdefghij"));
  const { requests } = await fixture.startServer(replyInTwoTurns, { route: createLlamaCppRoute({ slots: 1 }) });

  expect((await runEpic(fixture, ["--jobs", "3"])).exitCode).toBe(0);

  const requestsByKey = Map.groupBy(requests, ({ messages }) => /You are worker (\w)/.exec(messages[1].text)[1]);
  expect(requestsByKey.size).toBeLessThanOrEqual(3);
  for (const keyRequests of requestsByKey.values())
    expect(keyRequests.map(({ turn }) => turn).join("")).toMatch(/^(01)+$/);
});

describe("a server that evicts a prompt on slot reuse", () => {
  const scenario = shareScenario(async (fixture) => {
    // The first six todos provide the cache statistics. The last three then become ready together.
    writeEpic(fixture, { ...createTodos("abcdef"), ...createTodos("ghi", { dependsOn: [..."abcdef"] }) });
    const cache = new PromptCache(1);
    const script = (request) => {
      const prompt = `${"shared ".repeat(200)}${getTodoTitle(request).repeat(600)}${"step ".repeat(request.turn)}`;
      const usage = { prompt: prompt.length, cached: cache.take(prompt), output: 1 };
      cache.release(prompt);
      const reply =
        request.turn < 2 ? createReply(callBash(`sleep 0.2${request.turn}`)) : replyWithCompletedTodo(request);
      return { ...reply, usage };
    };
    const { requests } = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 1 }) });
    return { ...(await runEpic(fixture)), requests };
  });

  test("is reported once", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.filterEvents({ type: "server", change: "forgetful" })).toHaveLength(1);
  });

  test("then gets at most two open conversations", () => {
    expect(Math.max(...countOpenConversations(scenario.requests, 2).slice(6 * 3))).toBeLessThanOrEqual(2);
  });
});
