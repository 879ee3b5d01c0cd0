// Helpers for end-to-end tests of the CLI: todo files, scripted model replies, and a run whose events can be awaited.
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { listProcesses, readProcFile } from "../../orchestrator/process/processes.ts";
import { TodoStore } from "../../orchestrator/todos/store.ts";

export const EPIC_ID = "e91c0000";
export const EPIC_BRANCH = `swarm/${EPIC_ID}`;

/** Returns the todo id for `key`: its hex encoding, padded or truncated to 8 digits. */
export const getTodoId = (key) => Buffer.from(key).toString("hex").padEnd(8, "0").slice(0, 8);

/**
 * `todos` maps keys of up to four characters to `{ dependsOn, parent, body, ...frontMatter }`. Each key is also the
 * todo's default title. `dependsOn` and `parent` refer to other todos by key.
 */
export function writeEpic(fixture, todos, epic = {}) {
  writeTodo(fixture, epic.id ?? EPIC_ID, { title: "The epic", ...epic });
  for (const [key, { dependsOn = [], parent, ...fields }] of Object.entries(todos)) {
    const links = { parent: parent ? getTodoId(parent) : (epic.id ?? EPIC_ID), depends_on: dependsOn.map(getTodoId) };
    writeTodo(fixture, getTodoId(key), { title: key, ...links, ...fields });
  }
}

export function writeTodo(fixture, id, { body = "", ...fields }) {
  const frontMatter = { id, tags: [], status: "open", created_at: "2026-01-01T00:00:00.000Z", ...fields };
  fixture.writeFile(`.pi/todos/${id}.md`, `${JSON.stringify(frontMatter, null, 2)}\n\n${body}\n`);
}

export function readTodo(fixture, key) {
  return TodoStore.open(fixture.repo)
    .load()
    .graph.get(key.length === 8 ? key : getTodoId(key));
}

/** Returns the todo title from the task prompt of `request`. */
export const getTodoTitle = (request) => /^# Your todo: (.*)$/m.exec(request.messages[1]?.text ?? "")?.[1];
/** Returns the text of the last message in `request`: a tool result or an orchestrator prompt. */
export const getLastMessage = (request) => request.messages.at(-1).text;

export const callTool = (name, args) => ({ name, args });
export const callWrite = (path, content) => callTool("write", { path, content });
export const callBash = (command) => callTool("bash", { command });
export const callReport = (status = "done", summary = "Did it.") => callTool("report", { status, summary });
export const createReply = (...calls) => ({ calls });
/** Completes any todo in one reply: writes `<title>.txt` and reports status `done`. */
export const replyWithCompletedTodo = (request) =>
  createReply(callWrite(`${getTodoTitle(request)}.txt`, `${getTodoTitle(request)}\n`), callReport());
/** Sends no reply. Resolves only when the request's `signal` is aborted. */
export const hangUntilAborted = ({ signal }) =>
  new Promise((resolve) => signal.addEventListener("abort", () => resolve({})));

/**
 * Starts `run --json`. `exited` resolves to the subprocess result and its events. `waitForEvent(fields)` resolves to the
 * first event that matches `fields`, and rejects if the run exits without one.
 */
export function startRun(fixture, flags = [], { epic = EPIC_ID, ...options } = {}) {
  const subprocess = fixture.runCli(["run", `TODO-${epic}`, "--json", ...flags], options);
  const events = [];
  const lines = createInterface({ input: subprocess.stdout }).on("line", (line) => events.push(JSON.parse(line)));
  const filterEvents = (fields) =>
    events.filter((event) => Object.entries(fields).every(([key, value]) => event[key] === value));
  const exited = subprocess.then((result) => ({ ...result, events, filterEvents }));
  const waitForEvent = (fields) =>
    new Promise((resolve, reject) => {
      const resolveIfMatched = () => filterEvents(fields)[0] && resolve(filterEvents(fields)[0]);
      lines.on("line", resolveIfMatched);
      resolveIfMatched();
      void exited.then(({ all }) =>
        reject(new Error(`The run exited without an event matching ${JSON.stringify(fields)}:\n${all}`)),
      );
    });
  return { subprocess, events, filterEvents, waitForEvent, exited, waitForNextEvent: () => once(lines, "line") };
}

export const runEpic = (fixture, flags, options) => startRun(fixture, flags, options).exited;

/** Returns the ids in the `Todo:` commit trailers on `branch`, oldest first. */
export function listLandedIds(fixture, branch = EPIC_BRANCH) {
  return fixture.runGit("log", "--reverse", "--format=%B", branch).match(/(?<=^Todo: TODO-)\w+$/gm) ?? [];
}

export function findRunDirectory(fixture, epic = EPIC_ID) {
  return join(
    fixture.stateDir,
    readdirSync(fixture.stateDir).find((name) => name.startsWith("repo-")),
    epic,
  );
}

/** Returns the `pid` and `command` line of each running process whose HOME is `fixture.home`. */
export function listFixtureProcesses(fixture) {
  return listProcesses()
    .filter(({ pid }) => readProcFile(pid, "environ").split("\0").includes(`HOME=${fixture.home}`))
    .map(({ pid }) => ({ pid, command: readProcFile(pid, "cmdline").replaceAll("\0", " ").trim() }));
}
