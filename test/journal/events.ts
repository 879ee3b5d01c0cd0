// Valid journal events for tests.
export const createSummary = (id, fields) => ({
  id,
  title: id,
  parent: "epic",
  dependsOn: [],
  isClosed: false,
  ...fields,
});

const DEFAULT_FIELDS = {
  run_started: {
    version: 1,
    epic: "epic",
    branch: "swarm/epic",
    base: "base",
    checkout: "/checkout",
    flags: [],
    process: "1.1.0",
    socket: "/control.sock",
    terms: [],
    todos: [createSummary("epic", { parent: undefined }), createSummary("a"), createSummary("b", { dependsOn: ["a"] })],
  },
  todos_changed: { todos: [], removed: [] },
  attempt_started: {
    todo: "a",
    attempt: 1,
    role: "coder",
    model: "local/coder",
    isRescue: false,
    isResumed: false,
    lane: "/workspace",
    base: "base",
    session: "/a-1.jsonl",
  },
  request: {
    todo: "a",
    role: "coder",
    model: "local/coder",
    server: "local",
    promptTokens: 100,
    cachedTokens: 60,
    outputTokens: 10,
    firstTokenMs: 5,
    durationMs: 20,
  },
  reported: { todo: "a", status: "done", summary: "Done." },
  work_kept: { todo: "a", ref: "refs/a-1", commit: "snapshot" },
  sent_back: { todo: "a", kind: "check", why: "it failed", message: "Fix it.", base: "base", prompts: 1 },
  landing: { todo: "a", commit: "landed", summary: "Done.", concerns: [], passed: ["make"] },
  closed: { todo: "a", commit: "landed", summary: "Done.", concerns: [] },
  attempt_failed: { todo: "a", kind: "check", why: "it failed", evidence: "" },
  split: { todo: "a", into: [] },
  gave_up: { todo: "a", kind: "check", why: "it failed" },
  withdrawn: { todo: "a", why: "you retried it" },
  paused: { isPaused: true },
  merged: { target: "main", commit: "merged" },
  run_ended: { outcome: "interrupted" },
};

/** By default the epic has the todos `a` and `b`, `b` depends on `a`, and an event refers to `a`. */
export const createEvent = (type, fields) => ({ type, ...DEFAULT_FIELDS[type], at: 0, ...fields });
