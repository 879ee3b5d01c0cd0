import { expect, test } from "vitest";
import { PromptCacheTracker } from "../../../orchestrator/inference/policy/prompt-cache-tracker.ts";

const SERVER = { slots: 2, cacheCapacity: 2, loadedModelIds: ["model"] };

/** Returns a tracker whose two slots contain the prompts of an idle session and a suspended session. */
function createFullTracker() {
  const tracker = new PromptCacheTracker();
  const sessions = [];
  const addSession = () => {
    sessions.push({ modelId: "model", status: "idle", slotAffinityKey: tracker.selectAffinityKey(sessions) });
    return sessions.at(-1);
  };
  const idle = addSession();
  const suspended = addSession();
  for (const session of sessions) tracker.recordRequest(session, SERVER);
  suspended.status = "suspended";
  return { tracker, idle, suspended, addSession };
}

test("a new session reuses the affinity key of a suspended session, and no key that is in use", () => {
  const { idle, suspended, addSession } = createFullTracker();
  const keys = [idle, suspended, addSession(), addSession()].map(({ slotAffinityKey }) => slotAffinityKey);
  expect(keys).toEqual(["A", "B", "B", "C"]);
});

test("a session that reuses a key gets its slot, with no eviction risk for other sessions", () => {
  const { tracker, idle, addSession } = createFullTracker();
  const successor = addSession();
  const riskCount = tracker.countEvictionRisks(idle);
  expect(tracker.hasSlot(successor)).toBe(true);
  tracker.recordRequest(successor, SERVER);
  expect(tracker.countEvictionRisks(idle)).toBe(riskCount);
});

test("a resumed session has no slot if another session has reused it", () => {
  const { tracker, idle, suspended, addSession } = createFullTracker();
  const successor = addSession();
  tracker.recordRequest(successor, SERVER);
  suspended.status = "waiting";
  expect([idle, suspended, successor].map((session) => tracker.hasSlot(session))).toEqual([true, false, true]);
});
