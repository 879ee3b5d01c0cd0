// Scores a commit with assertions that no contender has seen.
import { discardChanges, runCheck } from "./repository.ts";

/** Checks out `ref` and runs `check` after writing `scoringFiles`, which also replace any edited test file. */
export async function passesHiddenCheck(fixture, ref, { scoringFiles, check }) {
  discardChanges(fixture);
  fixture.runGit("checkout", "-q", "--detach", ref);
  for (const [path, content] of Object.entries(scoringFiles)) fixture.writeFile(path, content);
  return (await runCheck(fixture, check)).hasPassed;
}

/** Returns `{ name, outcome }` for each todo. `outcome` is `correct`, `false_close` or `open`. */
export async function scoreTodos(fixture, todos, { ref, closedNames }) {
  const scores = [];
  for (const todo of todos) {
    let outcome = "open";
    if (closedNames.has(todo.name)) outcome = (await passesHiddenCheck(fixture, ref, todo)) ? "correct" : "false_close";
    scores.push({ name: todo.name, outcome });
  }
  return scores;
}
