import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { getNextStatus, INITIAL_STATUS, isActive } from "../../../orchestrator/run/scheduler/todo-status.ts";

const INPUTS = { todo: { title: "Title", body: "Body", verify: "make", tags: ["tag"] }, branchTip: undefined };
const EDITED_INPUTS = { ...INPUTS, todo: { ...INPUTS.todo, body: "Edited" } };
const FAILED_STATUS = { kind: "failed", inputs: INPUTS };
const KINDS = ["waiting", "claimed", "ready", "closed", "working", "verifying", "cancelling", "closing", "failed"];
const ACTIVE_KINDS = ["working", "verifying", "cancelling", "closing"];

const createStatus = (kind) => (kind === "failed" ? FAILED_STATUS : { kind });
const createFileEvent = (kind, fields) => ({ type: "file_read", file: { kind, ...fields } });
const createReadyEvent = (inputs, isLeaf = true) => createFileEvent("ready", { isLeaf, inputs });

const EVENTS = {
  "file waiting": createFileEvent("waiting"),
  "file claimed": createFileEvent("claimed"),
  "file closed": createFileEvent("closed"),
  "file ready": createReadyEvent(structuredClone(INPUTS)),
  "file edited": createReadyEvent(EDITED_INPUTS),
  "file is parent": createReadyEvent(INPUTS, false),
  "leaf started": { type: "started", isLeaf: true },
  "parent started": { type: "started", isLeaf: false },
  suspended: { type: "session_changed", isSuspended: true },
  resumed: { type: "session_changed", isSuspended: false },
  cancelled: { type: "cancelled" },
  finished: { type: "finished", failedInputs: undefined },
  "gave up": { type: "finished", failedInputs: INPUTS },
  retried: { type: "retried" },
};

/** One row for each event, and one column for each of `KINDS`. A dash means that the status does not change. */
const TRANSITION_TABLE = `
                 | waiting  claimed  ready    closed   working     verifying   cancelling  closing  failed
  file waiting   | -        waiting  waiting  waiting  cancelling  cancelling  -           -        -
  file claimed   | claimed  -        claimed  claimed  cancelling  cancelling  -           -        -
  file closed    | closed   closed   closed   -        cancelling  cancelling  -           -        closed
  file ready     | ready    ready    -        ready    -           -           -           -        -
  file edited    | ready    ready    -        ready    -           -           -           -        ready
  file is parent | ready    ready    -        ready    cancelling  cancelling  -           -        -
  leaf started   | -        -        working  -        -           -           -           -        -
  parent started | -        -        closing  -        -           -           -           -        -
  suspended      | -        -        -        -        verifying   -           -           -        -
  resumed        | -        -        -        -        -           working     -           -        -
  cancelled      | -        -        -        -        cancelling  cancelling  -           -        -
  finished       | -        -        -        -        waiting     waiting     waiting     waiting  -
  gave up        | -        -        -        -        failed      failed      failed      failed   -
  retried        | -        -        -        -        -           -           -           -        waiting`;

test.for(Object.keys(EVENTS))("the transitions for the event %j match the table", (eventName) => {
  const row = TRANSITION_TABLE.split("\n").find((line) => line.split("|")[0].trim() === eventName);
  const cells = row.split("|")[1].trim().split(/ +/);
  for (const [index, kind] of KINDS.entries()) {
    const expectedStatus = createStatus(cells[index] === "-" ? kind : cells[index]);
    expect(getNextStatus(createStatus(kind), EVENTS[eventName]), `from ${kind}`).toEqual(expectedStatus);
  }
});

test("isActive is true exactly for the statuses that await a finished event", () => {
  expect(KINDS.filter((kind) => isActive(createStatus(kind)))).toEqual(ACTIVE_KINDS);
});

describe("a failed todo", () => {
  const getKindAfterEdit = (fields) =>
    getNextStatus(FAILED_STATUS, createReadyEvent({ ...INPUTS, todo: { ...INPUTS.todo, ...fields } })).kind;

  test.for([{ title: "Other" }, { body: "Other" }, { verify: undefined }, { tags: ["other"] }])(
    "becomes ready after the edit %o",
    (fields) => {
      expect(getKindAfterEdit(fields)).toBe("ready");
    },
  );

  test("stays failed after an edit of a field that is not an input", () => {
    expect(getKindAfterEdit({ claimedBy: "session", dependsOn: ["other"] })).toBe("failed");
  });

  test("that is a parent becomes ready when the branch tip changes", () => {
    const status = { kind: "failed", inputs: { ...INPUTS, branchTip: "old" } };
    expect(getNextStatus(status, createReadyEvent({ ...INPUTS, branchTip: "old" }, false))).toBe(status);
    expect(getNextStatus(status, createReadyEvent({ ...INPUTS, branchTip: "new" }, false)).kind).toBe("ready");
  });
});

describe("in any sequence of events", () => {
  /** Asserts that the transitions which satisfy `predicate` are caused by exactly `expectedEventNames`. */
  async function expectCauses(predicate, expectedEventNames) {
    const sequences = fc.array(fc.constantFrom(...Object.keys(EVENTS)), { minLength: 60, maxLength: 60 });
    const causes = new Set();
    for (const eventNames of await fc.sample(sequences, { seed: 1, numRuns: 300 })) {
      let status = INITIAL_STATUS;
      for (const eventName of eventNames) {
        const nextStatus = getNextStatus(status, EVENTS[eventName]);
        if (predicate(status, nextStatus)) causes.add(eventName);
        status = nextStatus;
      }
    }
    expect(causes).toEqual(new Set(expectedEventNames));
  }

  test("a todo becomes active only by a started event", () =>
    expectCauses((from, to) => !isActive(from) && isActive(to), ["leaf started", "parent started"]));

  test("a todo becomes inactive only by a finished event", () =>
    expectCauses((from, to) => isActive(from) && !isActive(to), ["finished", "gave up"]));

  test("a cancellation is not reverted before the executor finishes", () =>
    expectCauses((from, to) => from.kind === "cancelling" && to.kind !== "cancelling", ["finished", "gave up"]));

  test("a failed todo restarts only on changed inputs or a retry", () =>
    expectCauses(
      (from, to) => from.kind === "failed" && !["failed", "closed"].includes(to.kind),
      ["file edited", "retried"],
    ));
});
