// Generates the state of several past runs without executing them: todos, journals, transcripts, commits and refs.
import { linkSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createRunDirectory } from "../../orchestrator/journal/directories.ts";
import { JOURNAL_VERSION } from "../../orchestrator/journal/events.ts";
import { writeTodo } from "../support/epic.ts";
import { TestFixture } from "../support/test-fixture.ts";
import { buildScalingTargets } from "./measure.ts";

/** The scale multiplies the todo count, the past run count, the diff, and the transcript of one todo. */
const BASE_SIZES = { todos: 50, pastRuns: 5, turns: 20, diffLines: 300 };
const OPEN_TODO_COUNT = 5;
const TURN_MS = 10_000;
const LATEST_RUN_START_MS = Date.UTC(2026, 0, 1);
const SOURCE_LINES = readFileSync(import.meta.filename, "utf8").split("\n");

/**
 * Calls `measure(fixture, history)` at scales 1 and 10. It returns durations in milliseconds, keyed by name.
 * The limits apply to scale 10.
 */
export async function measureAtBothScales(measure, defaultLimitMs, limitsMs = {}) {
  const timings = [];
  for (const scale of [1, 10]) {
    const fixture = new TestFixture();
    try {
      timings.push(await measure(fixture, writeHistory(fixture, scale)));
    } finally {
      await fixture.dispose();
    }
  }
  return buildScalingTargets(timings[0], timings[1], defaultLimitMs, limitsMs);
}

/** The latest run was stopped with `OPEN_TODO_COUNT` left. `longTodoId` is its first todo, which has the long transcript. */
function writeHistory(fixture, scale) {
  const artifacts = writeSharedArtifacts(fixture, scale);
  const pastEpicNumbers = Array.from(
    { length: BASE_SIZES.pastRuns * scale },
    (_, index) => 0xa0000000 + index * 0x10000,
  );
  const pastRuns = pastEpicNumbers.map((epicNumber) => writeRun(fixture, artifacts, epicNumber, BASE_SIZES.todos, 0));
  const { epic, ids, refs } = writeRun(fixture, artifacts, 0xe0000000, BASE_SIZES.todos * scale, OPEN_TODO_COUNT);
  const packedRefs = [...pastRuns.flatMap((run) => run.refs), ...refs].map((ref) => `${artifacts.commit} ${ref}\n`);
  fixture.writeFile(".git/packed-refs", packedRefs.join(""));
  return { epic, ids, longTodoId: ids[0], oldestTodoId: pastRuns[0].ids[0], openTodoIds: ids.slice(-OPEN_TODO_COUNT) };
}

/** Writes the commit and the two transcripts that all todos share. */
function writeSharedArtifacts(fixture, scale) {
  const base = fixture.runGit("rev-parse", "HEAD");
  const content = getSampleCode(BASE_SIZES.diffLines / 3);
  const files = Array.from({ length: 3 * scale }, (_, index) => [`src/part${index}.js`, content]);
  fixture.commitFiles(Object.fromEntries(files), "The work");
  const writeSession = (name, turns) => ({
    turns,
    file: fixture.writeFile(join(fixture.root, name), generateTranscript(turns)),
  });
  return {
    base,
    commit: fixture.runGit("rev-parse", "HEAD"),
    baseSession: writeSession("session0.jsonl", BASE_SIZES.turns),
    longSession: writeSession("session1.jsonl", BASE_SIZES.turns * scale),
  };
}

/** Writes todo files only for the latest epic, because closed todos are deleted after some days. */
function writeRun(fixture, { base, commit, baseSession, longSession }, epicNumber, todoCount, openTodoCount) {
  const isLatest = openTodoCount > 0;
  const [epic, ...ids] = Array.from({ length: todoCount + 1 }, (_, index) => (epicNumber + index).toString(16));
  const todos = [
    { id: epic, title: `Epic ${epic}`, dependsOn: [] },
    ...ids.map((id, index) => ({
      id,
      title: `Change module ${index}`,
      parent: epic,
      dependsOn: index < 10 ? [] : [ids[index - 10]],
    })),
  ];
  const closedIds = ids.slice(0, todoCount - openTodoCount);
  for (const { id, title, parent, dependsOn } of isLatest ? todos : []) {
    const status = closedIds.includes(id) ? "closed" : "open";
    writeTodo(fixture, id, { title, parent, depends_on: dependsOn, status, body: getSampleCode(10) });
  }

  const runDirectory = runWithEnvironment(fixture.env, () => createRunDirectory(fixture.repo, epic));
  mkdirSync(runDirectory.sessions);
  const lines = [];
  const refs = [`refs/heads/swarm/${epic}`];
  let timestamp = isLatest ? LATEST_RUN_START_MS : 0;
  const appendEvent = (type, fields) => lines.push(`${JSON.stringify({ at: timestamp, type, ...fields })}\n`);
  appendEvent("run_started", {
    version: JOURNAL_VERSION,
    epic,
    branch: `swarm/${epic}`,
    base,
    target: "main",
    checkout: fixture.repo,
    flags: [],
    process: "0.0.0",
    socket: "",
    terms: [],
    todos: todos.map((todo) => ({ ...todo, isClosed: false })),
  });
  for (const [index, todo] of closedIds.entries()) {
    const { file, turns } = index === 0 && isLatest ? longSession : baseSession;
    const session = join(runDirectory.sessions, `${todo}-1.jsonl`);
    linkSync(file, session);
    const attemptFields = { todo, role: "coder", model: "scripted/coder" };
    appendEvent("attempt_started", {
      ...attemptFields,
      attempt: 1,
      isRescue: false,
      isResumed: false,
      lane: `lane${index % 4}`,
      base,
      session,
    });
    for (let turn = 0; turn < turns; turn++) {
      timestamp += TURN_MS;
      appendEvent("request", {
        ...attemptFields,
        server: "scripted",
        promptTokens: 9000,
        cachedTokens: 8000,
        outputTokens: 200,
        firstTokenMs: 1000,
        durationMs: 5000,
      });
    }
    if (index % 10 === 0 && isLatest) refs.push(`refs/pi-swarm/${epic}/${todo}-1`);
    appendEvent("reported", { todo, status: "done", summary: "Did it.", commit });
    appendEvent("checked", {
      todo,
      command: "npm test",
      commit,
      passed: true,
      durationMs: 3000,
      output: getSampleCode(20),
    });
    appendEvent("closed", { todo, commit, summary: "Did it.", concerns: [] });
  }
  appendEvent("run_ended", { outcome: isLatest ? "stopped" : "finished" });
  fixture.writeFile(runDirectory.journal, lines.join(""));
  return { epic, ids, refs };
}

/** Each turn is about 5 KB. */
function generateTranscript(turns) {
  const createEntry = (turn, message) => ({
    type: "message",
    timestamp: new Date(LATEST_RUN_START_MS + turn * TURN_MS),
    message,
  });
  const entries = Array.from({ length: turns }, (_, turn) => [
    createEntry(turn, {
      role: "assistant",
      content: [
        { type: "thinking", thinking: `Step ${turn} is to read the next file, and to see what it needs. `.repeat(10) },
        { type: "toolCall", name: "read", arguments: { path: `src/part${turn}.js` } },
      ],
    }),
    createEntry(turn, { role: "toolResult", toolName: "read", content: [{ type: "text", text: getSampleCode(70) }] }),
  ]);
  return [createEntry(0, { role: "user", content: getSampleCode(50) }), ...entries.flat()]
    .map((entry) => `${JSON.stringify(entry)}\n`)
    .join("");
}

function getSampleCode(lineCount) {
  return `${SOURCE_LINES.slice(0, lineCount).join("\n")}\n`;
}

function runWithEnvironment({ HOME }, action) {
  const originalEnv = process.env;
  process.env = { HOME, XDG_STATE_HOME: join(HOME, ".local/state") };
  try {
    return action();
  } finally {
    process.env = originalEnv;
  }
}
