import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { selectNextRequest } from "../../../orchestrator/inference/policy/slot-policy.ts";

const createSession = (fields) => ({
  modelId: "a",
  priority: 1,
  status: "waiting",
  statusChangedAtMs: 0,
  expectsImmediateRequest: false,
  allowsSwap: false,
  isCached: false,
  isNearEviction: false,
  hasSlot: false,
  cacheRetentionMs: 100,
  expectedTokens: 2048,
  ...fields,
});
const createServer = (sessions, fields) => ({
  slots: 1,
  residentModels: 1,
  cacheCapacity: 2,
  evictsOnSlotReuse: false,
  loadedModelIds: ["a"],
  swapMs: 1000,
  lastSwapAtMs: 0,
  sessions,
  ...fields,
});

describe("the order of waiting sessions", () => {
  const uncached = createSession();
  const cached = createSession({ isCached: true });

  test("of sessions with equal priority, the oldest is first", () => {
    expect(selectNextRequest(createServer([uncached, cached]), 0)).toBe(uncached);
  });

  test("a higher priority precedes an older session", () => {
    const highPriority = createSession({ priority: 2 });
    expect(selectNextRequest(createServer([uncached, cached, highPriority]), 0)).toBe(highPriority);
  });

  test("a session near eviction precedes a higher priority", () => {
    const nearEviction = createSession({ isCached: true, isNearEviction: true });
    expect(selectNextRequest(createServer([createSession({ priority: 9 }), nearEviction]), 0)).toBe(nearEviction);
  });
});

describe("the slot reservation for expectsImmediateRequest", () => {
  const reserving = createSession({ status: "idle", isCached: true, expectsImmediateRequest: true });
  const waiting = createSession();

  test("blocks a session of equal priority until it expires", () => {
    expect(selectNextRequest(createServer([reserving, waiting]), 10)).toBeUndefined();
    expect(selectNextRequest(createServer([reserving, waiting]), 200)).toBe(waiting);
  });

  test("does not block a second slot", () => {
    expect(selectNextRequest(createServer([reserving, waiting], { slots: 2 }), 10)).toBe(waiting);
  });

  test("does not block a higher priority", () => {
    const highPriority = createSession({ priority: 2 });
    expect(selectNextRequest(createServer([reserving, highPriority]), 10)).toBe(highPriority);
  });
});

describe("cache protection", () => {
  const uncached = createSession();

  test("an idle session's cache entry is not evicted within cacheRetentionMs", () => {
    const server = createServer([createSession({ status: "idle", isCached: true }), uncached], { cacheCapacity: 1 });
    expect(selectNextRequest(server, 50)).toBeUndefined();
    expect(selectNextRequest(server, 150)).toBe(uncached);
  });

  test("with evictsOnSlotReuse, an uncached session waits while a cached session is idle", () => {
    const selectWithCachedSession = (status) => {
      const sessions = [createSession({ status, isCached: true }), uncached];
      return selectNextRequest(createServer(sessions, { slots: 2, evictsOnSlotReuse: true }), 50);
    };
    expect(selectWithCachedSession("idle")).toBeUndefined();
    expect(selectWithCachedSession("active")).toBe(uncached);
  });
});

describe("model swaps", () => {
  const unloaded = createSession({ modelId: "b", priority: 9 });

  test("the loaded model has precedence until another has waited 40 times swapMs", () => {
    const loaded = createSession();
    expect(selectNextRequest(createServer([loaded, unloaded]), 39_000)).toBe(loaded);
    expect(selectNextRequest(createServer([loaded, unloaded]), 41_000)).toBe(unloaded);
  });

  test("a suspended session delays a swap by twice swapMs", () => {
    const server = createServer([createSession({ status: "suspended" }), unloaded]);
    expect(selectNextRequest(server, 1900)).toBeUndefined();
    expect(selectNextRequest(server, 2100)).toBe(unloaded);
  });

  test("a suspended session with allowsSwap does not delay a swap", () => {
    const server = createServer([createSession({ status: "suspended", allowsSwap: true }), unloaded]);
    expect(selectNextRequest(server, 0)).toBe(unloaded);
  });
});

describe("for any sessions", () => {
  const sessionFields = fc.record({
    modelId: fc.constantFrom("a", "b"),
    priority: fc.nat(3),
    status: fc.constantFrom("waiting", "active", "idle", "suspended"),
    isCached: fc.boolean(),
    expectsImmediateRequest: fc.boolean(),
    isNearEviction: fc.boolean(),
    hasSlot: fc.boolean(),
  });
  const servers = fc
    .tuple(fc.array(sessionFields), fc.integer({ min: 1, max: 3 }))
    .map(([fieldList, slots]) => createServer(fieldList.map(createSession), { slots }));
  const filterSessions = (server, status) => server.sessions.filter((session) => session.status === status);
  const assertProperty = (predicate) =>
    fc.assert(fc.property(servers, fc.nat(60_000), predicate), { seed: 1, numRuns: 300 });

  test("only a waiting session is selected, and only for a free slot", () =>
    assertProperty((server, nowMs) => {
      const selected = selectNextRequest(server, nowMs);
      fc.pre(selected !== undefined);
      expect(selected.status).toBe("waiting");
      expect(filterSessions(server, "active").length).toBeLessThan(server.slots);
    }));

  test("a model with an active request is not unloaded", () =>
    assertProperty((server, nowMs) => {
      fc.pre(filterSessions(server, "active").some(({ modelId }) => modelId === "a"));
      expect(selectNextRequest(server, nowMs)?.modelId).not.toBe("b");
    }));

  test("an idle server eventually selects a waiting session", () =>
    assertProperty((server) => {
      fc.pre(filterSessions(server, "active").length === 0 && filterSessions(server, "waiting").length > 0);
      expect(selectNextRequest(server, 1e6)).toBeDefined();
    }));
});
