import { describe, expect, test } from "vitest";
import { selectServer } from "../../../orchestrator/inference/policy/placement.ts";

const createLoad = (speed, otherSessionCount = 0, fields = {}) => ({
  speed,
  otherSessionCount,
  slots: 1,
  requestCount: 0,
  needsSwap: false,
  ...fields,
});

/** Returns the index of the selected server. `currentIndex` is that of the session's current server. */
function selectIndex(servers, { currentIndex, ...request } = {}) {
  const defaults = { current: servers[currentIndex], hasCachedFreeSlot: false, priority: 1, backlog: 0 };
  return servers.indexOf(selectServer(servers, { ...defaults, ...request }));
}

describe("a new session", () => {
  test("gets the fastest server with a free slot", () => {
    expect(selectIndex([createLoad(50), createLoad(60), createLoad(70, 1)])).toBe(1);
  });

  test("gets the shortest queue per slot if no slot is free", () => {
    expect(selectIndex([createLoad(60, 2), createLoad(60, 3, { slots: 2 })])).toBe(1);
  });

  test("gets a busy server in preference to one that needs a swap", () => {
    expect(selectIndex([createLoad(60, 0, { needsSwap: true }), createLoad(60, 1)])).toBe(1);
  });

  test("gets no server if all are down", () => {
    expect(selectIndex([])).toBe(-1);
  });
});

test.for([
  ["is selected for a large backlog", { backlog: 10 }, 1],
  ["is not selected for a small backlog", { backlog: 1 }, 0],
  ["is not selected for a long dependency chain", { backlog: 10, priority: 12 }, 0],
  ["keeps its session while the backlog is large", { currentIndex: 1, hasCachedFreeSlot: true, backlog: 10 }, 1],
  ["loses its session when the backlog is empty", { currentIndex: 1, hasCachedFreeSlot: true }, 0],
])("a slow server %s", ([, request, expectedIndex]) => {
  expect(selectIndex([createLoad(60, 1), createLoad(15)], request)).toBe(expectedIndex);
});

test("a session moves from a shared server to a free one unless it has a cached free slot", () => {
  const servers = [createLoad(60, 1), createLoad(70)];
  expect(selectIndex(servers, { currentIndex: 0, hasCachedFreeSlot: true })).toBe(0);
  expect(selectIndex(servers, { currentIndex: 0 })).toBe(1);
});

test("unmeasured servers are selected in the configured order", () => {
  expect(selectIndex([createLoad(undefined), createLoad(undefined)])).toBe(0);
});

test("an unmeasured server is explored only after the pool has served many requests", () => {
  expect(selectIndex([createLoad(15, 0, { requestCount: 5 }), createLoad(undefined)])).toBe(0);
  expect(selectIndex([createLoad(15, 0, { requestCount: 100 }), createLoad(undefined)])).toBe(1);
});
