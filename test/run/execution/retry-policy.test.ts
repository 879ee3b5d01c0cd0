import * as fc from "fast-check";
import { expect, test } from "vitest";
import { canRepair, getNextRetryAction, getRepairLimit } from "../../../orchestrator/run/execution/retry-policy.ts";

test.for([
  [[], "attempt"],
  [["check"], "attempt"],
  [["check", "derailed"], "escalate"],
  [["too_big"], "escalate"],
  [["check", "check", "check"], "give up"],
  [["too_big", "check"], "give up"],
  [["blocked"], "give up"],
  [["unproven"], "give up"],
  [["killed"], "give up"],
])("with maxAttempts=2, the failures %j are followed by %j", ([failures, expectedAction]) => {
  expect(getNextRetryAction(failures, 2)).toBe(expectedAction);
});

test.for([
  ["tools", 0, 2],
  ["tools", 1, 2],
  ["text", 0, 1],
  ["text", 1, 0],
])("the %s protocol after %i failed attempts allows %i repairs", ([protocol, failedAttemptCount, expectedLimit]) => {
  expect(getRepairLimit(protocol, failedAttemptCount)).toBe(expectedLimit);
});

test("conflicts and steers do not count toward the repair limit", () => {
  expect(canRepair("check", ["conflict", "steered", "unfit"], 2)).toBe(true);
  expect(canRepair("check", ["review", "unfit"], 2)).toBe(false);
});

test("any sequence of failures ends after at most maxAttempts attempts and one escalation", async () => {
  const kind = fc.constantFrom("unfit", "check", "review", "conflict", "derailed", "too_big", "blocked", "unproven");
  const sequences = fc.array(kind, { minLength: 60, maxLength: 60 });
  const property = fc.property(sequences, fc.integer({ min: 1, max: 4 }), (sequence, maxAttempts) => {
    const remaining = [...sequence];
    const failures = [];
    const actions = [];
    while (getNextRetryAction(failures, maxAttempts) !== "give up" && remaining.length > 0) {
      actions.push(getNextRetryAction(failures, maxAttempts));
      const repairs = [];
      while (canRepair(remaining[0], repairs, getRepairLimit("tools", failures.length)))
        repairs.push(remaining.shift());
      expect(repairs.length).toBeLessThanOrEqual(8);
      failures.push(remaining.shift());
    }
    expect(actions.join(" ")).toMatch(new RegExp(`^attempt( attempt){0,${maxAttempts - 1}}( escalate)?$`));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
