/** Returns a schema-valid `run_started` event for the epic "e". */
export function createRunStartedEvent(overrides = {}) {
  return {
    type: "run_started",
    at: 1,
    version: 1,
    epic: "e",
    branch: "swarm/e",
    base: "0",
    checkout: "/checkout",
    flags: [],
    process: "0.0.0",
    socket: "",
    terms: [],
    todos: [],
    ...overrides,
  };
}
