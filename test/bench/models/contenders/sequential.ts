// The loop for every benchmarked tool but pi-swarm: one todo at a time, committed if its visible check passes.
import { discardChanges, runCheck } from "../repository.ts";

/** The output token limit of one reply from Aider or `pi -p`. */
export const MAX_PEER_REPLY_TOKENS = 1024;

export function formatTask(todo) {
  return `${todo.title}\n\n${todo.body}`;
}

/**
 * Calls `attemptTodo(todo, signal)` for each todo whose dependencies are closed. `signal` aborts after
 * `suite.todoTimeoutMs`. Edits made before the timeout still count. `attemptTodo` may return the result of `runCheck`
 * on its final edits, which avoids running the check twice.
 */
export async function runTodosInOrder({ fixture, reportProgress }, suite, attemptTodo) {
  const closedNames = new Set();
  for (const todo of suite.todos) {
    if (!todo.dependencies.every((name) => closedNames.has(name))) {
      reportProgress(`${todo.name}: blocked by an open dependency`);
      continue;
    }
    const startTime = performance.now();
    const signal = AbortSignal.timeout(suite.todoTimeoutMs);
    const { hasPassed } = (await attemptTodo(todo, signal)) ?? (await runCheck(fixture, todo.check));
    if (hasPassed) {
      fixture.runGit("add", "--all");
      fixture.runGit("commit", "-q", "--allow-empty", "-m", todo.title);
      closedNames.add(todo.name);
    }
    discardChanges(fixture);
    const status = hasPassed ? "closed" : signal.aborted ? "timed out" : "failed";
    reportProgress(`${todo.name}: ${status} after ${Math.round((performance.now() - startTime) / 1000)} s`);
  }
  return { ref: fixture.runGit("rev-parse", "HEAD"), closedNames };
}
