// Creates the isolated home directory and git repository of one run, and runs checks in it.
import { execaSync } from "execa";
import { TestFixture } from "../../support/test-fixture.ts";

export const CHECK_TIMEOUT_MS = 20_000;

/**
 * PATH has the real directory of the caller's `python3`, since a version manager's shim needs the caller's HOME.
 * The repositories have no virtual environment or Python pin, so pi-swarm's uv shims run that same interpreter.
 */
export function createRepository(files) {
  const pythonDirectory = execaSync("python3", ["-c", "import os, sys; print(os.path.dirname(sys.executable))"]).stdout;
  const fixture = new TestFixture({ ".gitignore": "__pycache__/\n", ...files });
  fixture.env.PATH = fixture.env.PATH.replace(":", `:${pythonDirectory}:`);
  return fixture;
}

/** Returns the files of the first commit of `suite`. */
export function getStartingFiles(suite) {
  return Object.assign({}, suite.files, ...suite.todos.map((todo) => todo.files));
}

export async function runCheck(fixture, command) {
  const result = await fixture.spawn("sh", ["-c", command], { timeout: CHECK_TIMEOUT_MS, killDescendants: true });
  const timeoutMessage = result.timedOut ? `\nThe check exceeded its timeout of ${CHECK_TIMEOUT_MS} ms.` : "";
  return { hasPassed: !result.failed, output: `${result.all}${timeoutMessage}` };
}

export function discardChanges(fixture) {
  fixture.runGit("reset", "-q", "--hard");
  fixture.runGit("clean", "-qfdx", "--exclude=.pi");
}
