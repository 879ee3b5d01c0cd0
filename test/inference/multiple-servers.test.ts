// End-to-end tests of a role that has several model servers.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { sendCommandToRun } from "../../orchestrator/control/client.ts";
import {
  callTool,
  createReply,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { shareScenario } from "../support/scenario.ts";
import { createLlamaCppRoute } from "../support/servers.ts";

/** Assigns `providers`, which must be in models.json, to the coder role. */
function configureCoderPool(fixture, providers) {
  const modes = Object.fromEntries(providers.map((provider) => [provider, { provider, modelId: "coder" }]));
  fixture.writeFile(join(fixture.agentDir, "modes.json"), { version: 1, modes });
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), { roles: { coder: providers } });
}

/** Returns the server of each completed request of the todo `key`. */
const listRequestServers = ({ filterEvents }, key) =>
  filterEvents({ type: "request", todo: getTodoId(key) }).map(({ server }) => server);

async function fetchServerSnapshots(run) {
  const startEvent = await run.waitForEvent({ type: "run_started" });
  return (await sendCommandToRun(startEvent, { type: "activity" })).activity.servers;
}

describe("three todos on servers with two slots and one slot", () => {
  const keys = ["a", "b", "c"];
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { a: {}, b: {}, c: {} });
    // One barrier for each turn: no request is answered until all three todos have sent theirs.
    const barriers = Array.from({ length: 3 }, () => ({ requestCount: 0, ...Promise.withResolvers() }));
    const replyAllowed = Promise.withResolvers();
    const script = async (request) => {
      const barrier = barriers[request.turn];
      if (++barrier.requestCount === keys.length) barrier.resolve();
      await Promise.all([barrier.promise, replyAllowed.promise]);
      const reply =
        request.turn < 2 ? createReply(callTool("read", { path: "README.md" })) : replyWithCompletedTodo(request);
      // With zero tokens, the wait at the barrier does not affect the measured throughput.
      return { ...reply, usage: { prompt: 0, cached: 0, output: 0 } };
    };
    await fixture.startServer(script, { provider: "big", route: createLlamaCppRoute({ slots: 2 }) });
    await fixture.startServer(script, { provider: "small", route: createLlamaCppRoute({ slots: 1 }) });
    configureCoderPool(fixture, ["big", "small"]);
    const run = startRun(fixture);
    await barriers[0].promise;
    const serverSnapshots = await fetchServerSnapshots(run);
    replyAllowed.resolve();
    return { ...(await run.exited), serverSnapshots };
  });

  test("use every slot of each server", () => {
    expect(scenario.serverSnapshots).toMatchObject([
      { server: "big", slots: 2, active: 2 },
      { server: "small", slots: 1, active: 1 },
    ]);
  });

  test("each stay on the server that caches their prompt", () => {
    const serverLists = keys.map((key) => listRequestServers(scenario, key).join());
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(serverLists.toSorted()).toEqual(["big,big,big", "big,big,big", "small,small,small"]);
  });
});

test("the throughput probe at startup sends a dependency chain to the fastest server", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  const startServer = (provider, probeDelay) => {
    const route = async (url, body) => {
      if (url.pathname !== "/v1/completions") return createLlamaCppRoute()(url);
      await probeDelay;
      return { usage: { completion_tokens: body.max_tokens } };
    };
    return fixture.startServer(replyWithCompletedTodo, { provider, route });
  };
  const slowServer = await startServer("slow", new Promise(() => {}));
  const fastServer = await startServer("fast", Promise.resolve());
  configureCoderPool(fixture, ["slow", "fast"]);

  expect((await runEpic(fixture)).exitCode).toBe(0);
  expect(slowServer.requests).toHaveLength(0);
  expect(fastServer.requests).toHaveLength(2);
});

describe("an outage of the fastest server during the todo c", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, {
      a: {},
      b: {},
      c: { dependsOn: ["a", "b"] },
      d: { dependsOn: ["c"] },
      e: { dependsOn: ["d"] },
    });
    const requestedC = Promise.withResolvers();
    const requestedD = Promise.withResolvers();
    const fastServerRecovered = Promise.withResolvers();
    // With constant usage, the measured throughput depends only on a server's latency.
    const usage = { prompt: 1000, cached: 900, output: 50 };
    const replyWithUsage = (request) => ({ ...replyWithCompletedTodo(request), usage });
    const fastScript = (request) => {
      if (getTodoTitle(request) !== "c") return replyWithUsage(request);
      requestedC.resolve();
      return hangUntilAborted(request);
    };
    const slowScript = async (request) => {
      if (slowServer.requests.length === 1) await sleep(4000);
      if (getTodoTitle(request) === "d") {
        requestedD.resolve();
        await fastServerRecovered.promise;
      }
      return replyWithUsage(request);
    };
    const route = createLlamaCppRoute();
    const fastServer = await fixture.startServer(fastScript, { provider: "fast", route });
    const slowServer = await fixture.startServer(slowScript, { provider: "slow", route });
    configureCoderPool(fixture, ["slow", "fast"]);
    const run = startRun(fixture);

    await requestedC.promise;
    await fastServer.close();
    await requestedD.promise;
    await fixture.startServer(replyWithUsage, { provider: "fast", route, port: fastServer.port });
    await vi.waitUntil(async () => (await fetchServerSnapshots(run))[1].isDown === false, { timeout: 60_000 });
    fastServerRecovered.resolve();
    return run.exited;
  });

  test("moves the requests to the slow server until the fast server recovers", () => {
    expect(["c", "d", "e"].map((key) => listRequestServers(scenario, key))).toEqual([["slow"], ["slow"], ["fast"]]);
  });

  test("costs no attempt", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.filterEvents({ type: "attempt_started" })).toHaveLength(5);
  });

  test("is journalled as down, with isSpare set, and then as up", () => {
    expect(scenario.filterEvents({ type: "server", server: "fast" }).map(({ change }) => change)).toEqual([
      "down",
      "up",
    ]);
    expect(scenario.filterEvents({ type: "server", change: "down" })).toMatchObject([{ isSpare: true }]);
  });
});

describe("a server that is down at startup", () => {
  const scenario = shareScenario(async (fixture) => {
    writeEpic(fixture, { a: {}, b: {} });
    const replyAllowed = Promise.withResolvers();
    const delayedScript = (request) => replyAllowed.promise.then(() => replyWithCompletedTodo(request));
    await fixture.startServer(delayedScript, { provider: "early", route: createLlamaCppRoute() });
    const ports = {};
    for (const provider of ["late", "small"]) {
      const server = await fixture.startServer(replyWithCompletedTodo, { provider });
      ports[provider] = server.port;
      await server.close();
    }
    const restartServer = (provider, contextTokens) => {
      const route = createLlamaCppRoute({ contextTokens });
      return fixture.startServer(replyWithCompletedTodo, { provider, port: ports[provider], route });
    };
    configureCoderPool(fixture, ["late", "small", "early"]);
    const run = startRun(fixture);
    await run.waitForEvent({ type: "attempt_started" });

    const smallServer = await restartServer("small", 2048);
    const notice = await run.waitForEvent({ type: "notice" });
    const lateServer = await restartServer("late", 32_768);
    await run.waitForEvent({ type: "request", server: "late" });
    replyAllowed.resolve();
    return { ...(await run.exited), notice, smallServer, lateServer };
  });

  test("joins the pool when it responds", () => {
    expect(scenario.exitCode, scenario.all).toBe(0);
    expect(scenario.filterEvents({ type: "server" })).toMatchObject([{ server: "late", change: "up" }]);
    expect(scenario.lateServer.requests).not.toEqual([]);
  });

  test("is excluded with a notice if its context window is too small", () => {
    expect(scenario.notice.text).toMatch(/^small\/coder has a context window of 2,048 .* without it\.$/);
    expect(scenario.smallServer.requests).toEqual([]);
  });
});
