import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { RunState } from "../../orchestrator/journal/run-state.ts";
import { createEvent, createSummary } from "./events.ts";

const EXECUTION_END_TYPES = ["closed", "split", "gave_up", "withdrawn"];

/** Applies `run_started` and then `events`. A string stands for the default event of that type. */
function reduceEvents(...events) {
  const state = new RunState();
  for (const event of ["run_started", ...events]) state.apply(typeof event === "string" ? createEvent(event) : event);
  return state;
}

const reduceTodo = (...events) => reduceEvents(...events).getTodo("a");
const changeTodos = (...todos) => createEvent("todos_changed", { todos });

describe("attempts", () => {
  test.for(["attempt_failed", ...EXECUTION_END_TYPES])("%s ends the open attempt", (type) => {
    const state = reduceEvents("attempt_started", type);
    expect(state.openAttempts).toEqual([]);
    expect(state.attempts).toMatchObject([{ end: { type } }]);
  });

  test("gave_up does not overwrite the end of a failed attempt", () => {
    expect(reduceTodo("attempt_started", "attempt_failed", "gave_up").attempts[0].end.type).toBe("attempt_failed");
  });

  test("an attempt stays open across runs", () => {
    expect(reduceEvents("attempt_started", "run_ended", "run_started").openAttempts).toHaveLength(1);
  });

  test("a resumed attempt keeps its start, repairs and last handoff", () => {
    const resumeEvent = createEvent("attempt_started", { isResumed: true, at: 9 });
    expect(reduceTodo("attempt_started", "sent_back", "reported", "run_started", resumeEvent).attempts).toMatchObject([
      { start: { at: 0 }, activatedAt: 9, repairs: ["check"], lastHandoff: { type: "reported" }, end: undefined },
    ]);
  });

  test("a new attempt replaces an open attempt that was not resumed", () => {
    const state = reduceEvents("attempt_started", "run_started", createEvent("attempt_started", { attempt: 2 }));
    expect(state.attempts).toHaveLength(2);
    expect(state.openAttempts).toMatchObject([{ start: { attempt: 2 } }]);
  });

  test("the attempt of a todo that was removed from the epic stays open", () => {
    const state = reduceEvents("attempt_started", createEvent("todos_changed", { removed: ["a"] }));
    expect(state.todos.has("a")).toBe(false);
    expect(state.openAttempts).toHaveLength(1);
  });

  test("sent_back updates the base of the workspace, which is undefined during verification", () => {
    const rejection = createEvent("sent_back", { base: "rebased" });
    expect(reduceTodo("attempt_started", "reported").workspace).toBeUndefined();
    expect(reduceTodo("attempt_started", "reported", rejection).workspace).toEqual({
      path: "/workspace",
      base: "rebased",
    });
  });
});

describe("failures", () => {
  test("accumulate across runs", () => {
    const failedAttempt = ["attempt_started", "attempt_failed"];
    expect(reduceTodo(...failedAttempt, "run_started", ...failedAttempt).failures).toHaveLength(2);
  });

  test.for(EXECUTION_END_TYPES)("and recentRef are reset by %s", (type) => {
    const todo = reduceTodo("attempt_started", "work_kept", "attempt_failed", type);
    expect(todo).toMatchObject({ failures: [], recentRef: undefined });
  });
});

describe("landings", () => {
  test.for(["run_started", "gave_up", "withdrawn", "split"])("pendingLanding and recentRef survive %s", (type) => {
    const todo = reduceTodo("attempt_started", "work_kept", "landing", type);
    expect(todo).toMatchObject({ pendingLanding: { commit: "landed" }, recentRef: "refs/a-1" });
  });

  test("closed clears pendingLanding and the snapshot", () => {
    const todo = reduceTodo("attempt_started", "work_kept", "landing", "closed");
    expect(todo).toMatchObject({ pendingLanding: undefined, snapshot: undefined });
  });

  test("landedRefs has only the ref of the attempt that landed", () => {
    const secondAttempt = [
      createEvent("attempt_started", { attempt: 2 }),
      createEvent("work_kept", { ref: "refs/a-2" }),
    ];
    const state = reduceEvents("attempt_started", "work_kept", "attempt_failed", ...secondAttempt, "landing", "closed");
    expect([...state.landedRefs]).toEqual(["refs/a-2"]);
  });

  test("landedRefs omits the ref of a todo that closed without a commit", () => {
    const state = reduceEvents("attempt_started", "work_kept", createEvent("closed", { commit: undefined }));
    expect([...state.landedRefs]).toEqual([]);
  });

  test("lastPassingCommits has the latest commit for each command", () => {
    const state = reduceEvents(
      createEvent("landing", { commit: "first", passed: ["make", "lint"] }),
      createEvent("landing", { commit: "second", passed: ["make"] }),
    );
    expect(Object.fromEntries(state.lastPassingCommits)).toEqual({ make: "second", lint: "first" });
  });
});

describe("run_started", () => {
  test("resets the fields that describe one run", () => {
    const events = ["attempt_started", "request", "landing", "paused", "merged", "run_ended"];
    expect(reduceEvents(...events)).toMatchObject({ isPaused: true, usage: { requests: 1 } });
    const state = reduceEvents(...events, "run_started");
    expect(state).toMatchObject({ end: undefined, merged: undefined, isPaused: false, usage: { requests: 0 } });
    expect(state.lastPassingCommits.size).toBe(0);
  });

  test("keeps the fields that describe the epic", () => {
    const laterAttempt = createEvent("attempt_started", { todo: "b", base: "later" });
    const state = reduceEvents(
      "attempt_started",
      "request",
      "sent_back",
      "landing",
      "run_started",
      laterAttempt,
      "request",
    );
    expect(state).toMatchObject({ firstBase: "base", hasRejectedSubmission: true, lastLanding: { commit: "landed" } });
    expect(state.getTodo("a").usage).toEqual({
      requests: 2,
      promptTokens: 200,
      cachedTokens: 120,
      outputTokens: 20,
      requestMs: 40,
    });
  });
});

describe("getStatus", () => {
  const getStatus = (state, id) => state.getStatus(state.getTodo(id));

  test.for([
    ["ready", "before its first attempt", []],
    ["working", "during an attempt", ["attempt_started"]],
    ["landing", "after a report", ["attempt_started", "reported"]],
    ["working", "after a rejection", ["attempt_started", "reported", "sent_back"]],
    ["closed", "after closed", ["attempt_started", "closed"]],
    ["failed", "after gave_up", ["attempt_started", "gave_up"]],
    ["blocked", "after gave_up with a question", [createEvent("gave_up", { kind: "blocked" })]],
    ["ready", "after a retry", ["gave_up", "withdrawn"]],
    ["ready", "in the run after gave_up", ["gave_up", "run_started"]],
    ["ready", "after an interrupted run", ["attempt_started", "run_ended"]],
    ["ready", "after it is reopened", ["closed", changeTodos(createSummary("a"))]],
    ["held", "if an ancestor is held", [changeTodos(createSummary("epic", { parent: undefined, heldBy: "a claim" }))]],
    ["waiting", "with an open child", [changeTodos(createSummary("child", { parent: "a" }))]],
  ])("a todo is %s %s", ([expectedStatus, , events]) => {
    expect(getStatus(reduceEvents(...events), "a")).toBe(expectedStatus);
  });

  test("a todo is waiting until its dependency closes", () => {
    expect(getStatus(reduceEvents(), "b")).toBe("waiting");
    expect(getStatus(reduceEvents("closed"), "b")).toBe("ready");
  });

  test("a todo is not working after the run's process has exited", () => {
    const state = reduceEvents("attempt_started");
    state.hasExited = true;
    expect(getStatus(state, "a")).toBe("ready");
  });
});

test("tree and getBlockers terminate if the parent links form a cycle", () => {
  const state = reduceEvents(changeTodos(createSummary("epic", { parent: "b" })));
  expect(state.tree.map(({ todo, depth }) => `${depth} ${todo.summary.id}`)).toEqual(["0 epic", "1 a", "1 b"]);
  expect(state.getBlockers(state.getTodo("epic"))).toEqual(["a"]);
});

describe("for any sequence of events", () => {
  const endTypes = ["attempt_failed", ...EXECUTION_END_TYPES];
  const todo = fc.constantFrom("a", "b");
  const otherTypes = ["request", "work_kept", "reported", "sent_back", "landing", ...endTypes];
  const arbitraryEvent = fc.oneof(
    fc.record({ todo, isResumed: fc.boolean() }).map((fields) => createEvent("attempt_started", fields)),
    fc.tuple(fc.constantFrom(...otherTypes), todo).map(([type, todo]) => createEvent(type, { todo })),
    fc.constantFrom("run_started", "run_ended").map((type) => createEvent(type)),
  );
  const assertProperty = (predicate) =>
    fc.assert(fc.property(fc.array(arbitraryEvent, { maxLength: 40, size: "max" }), predicate), {
      seed: 1,
      numRuns: 300,
    });
  /** Returns the type of the last event of todo `id` that has one of `types`. */
  const findLastType = (events, id, types) =>
    events.findLast((event) => event.todo === id && types.includes(event.type))?.type;

  test("a todo has one open attempt if no event has ended its last start, and otherwise none", () =>
    assertProperty((events) => {
      const isOpen = (id) => findLastType(events, id, ["attempt_started", ...endTypes]) === "attempt_started";
      expect(reduceEvents(...events).openAttempts.map(({ start }) => start.todo)).toEqual(["a", "b"].filter(isOpen));
    }));

  test("only closed clears pendingLanding", () =>
    assertProperty((events) => {
      const isPending = findLastType(events, "a", ["landing", "closed"]) === "landing";
      expect(reduceTodo(...events).pendingLanding !== undefined).toBe(isPending);
    }));

  test("the state of a todo does not depend on the events of another", () =>
    assertProperty((events) => {
      expect(reduceTodo(...events)).toEqual(reduceTodo(...events.filter((event) => event.todo !== "b")));
    }));
});
