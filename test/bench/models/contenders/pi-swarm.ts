// pi-swarm with default settings, configured only by `pi-swarm init`.
import { delimiter, join } from "node:path";
import { PACKAGE_ROOT } from "../../../support/test-fixture.ts";

const SHUTDOWN_TIMEOUT_MS = 20_000;

export const piSwarm = {
  async setUp(context, suite) {
    await initializeSwarm(context);
    const addTodo = async (...args) => (await runJsonCommand(context, "todo", "add", ...args)).id;
    const epicId = await addTodo(suite.title);
    const todoIds = new Map();
    for (const { name, title, body, check, dependencies } of suite.todos) {
      const links = dependencies.flatMap((dependency) => ["--depends-on", todoIds.get(dependency)]);
      todoIds.set(name, await addTodo(title, "--body", body, "--verify", check, "--parent", epicId, ...links));
    }
    return { epicId, todoIds };
  },

  async run(context, suite, { epicId, todoIds }) {
    const { ref, todos } = await runEpic(context, epicId, suite.todoTimeoutMs * suite.todos.length);
    const closedIds = new Set(todos.filter((todo) => todo.status === "closed").map((todo) => todo.id));
    return { ref, closedNames: new Set(todoIds.keys().filter((name) => closedIds.has(todoIds.get(name)))) };
  },
};

export async function initializeSwarm({ fixture, server, appendLog }) {
  fixture.env.PATH += `${delimiter}${join(PACKAGE_ROOT, "node_modules/.bin")}`;
  const result = await fixture.runCli(["init", "--server", server.baseUrl, "--coder", server.modelId, "--yes"]);
  appendLog(result.all);
  if (result.failed) throw new Error(result.message);
}

/** Returns the ref to score, and every todo in its final state. */
export async function runEpic(context, epicId, timeoutMs) {
  const result = await runWithProgress(context, ["run", epicId], timeoutMs);
  if (result.exitCode === 2) throw new Error(result.message);
  const todos = await runJsonCommand(context, "todo", "list", "--all");
  return {
    ref: context.fixture.runGit("for-each-ref", "--format=%(refname)", "refs/heads/swarm/") || "main",
    todos,
  };
}

/** Runs a pi-swarm command, reports each line of its output, and sends it SIGINT after `timeoutMs`. */
export async function runWithProgress({ fixture, reportProgress, appendLog }, args, timeoutMs) {
  const options = { timeout: timeoutMs, killSignal: "SIGINT", forceKillAfterDelay: SHUTDOWN_TIMEOUT_MS };
  const subprocess = fixture.runCli(args, options);
  for await (const line of subprocess.iterable({ from: "all" })) {
    reportProgress(line);
    appendLog(line);
  }
  return subprocess;
}

async function runJsonCommand({ fixture }, ...args) {
  const result = await fixture.runCli([...args, "--json"]);
  if (result.failed) throw new Error(result.message);
  return JSON.parse(result.stdout);
}
