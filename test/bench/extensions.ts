// Measures the extensions' tools, commands and screens in real Pi, at 1x and 10x input size.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { addSettings, createToolCallReply, getLastMessageText, startRpc } from "../extensions/pi.ts";
import { startHub, writeSession } from "../hub/hub.ts";
import { callReport, writeTodo } from "../support/epic.ts";
import { PACKAGE_ROOT, PI_CLI_PATH, TestFixture } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";
import { buildScalingTargets, computeMedian } from "./measure.ts";

/** `lines` is the size of the edited file, and the total of the changed files. `messages` is for the open conversation. */
const BASE_SIZES = {
  todos: 200,
  lines: 2000,
  edits: 10,
  files: 10,
  sessions: 200,
  messages: 200,
  modes: 5,
  questions: 5,
};
const ROUND_COUNT = 3;
const DEFAULT_LIMIT_MS = 250;
/** These start processes, or read every session. */
const LIMITS_MS = { "subagent, one task": 3000, "/review, until its request": 500, "/session-breakdown opens": 500 };
const HOUR_MS = 3_600_000;

const createArray = (length, createItem) => Array.from({ length }, (_, index) => createItem(index));
const formatTodoId = (index) => (0xa0000000 + index).toString(16);
const formatCodeLine = (index) => `  const value${index} = compute(input, ${index}); // as the caller expects`;

export async function benchmarkExtensions() {
  const baseTimings = await measureExtensions(1);
  const largeTimings = await measureExtensions(10);
  return { targets: buildScalingTargets(baseTimings, largeTimings, DEFAULT_LIMIT_MS, LIMITS_MS) };
}

async function measureExtensions(scale) {
  const size = Object.fromEntries(Object.entries(BASE_SIZES).map(([name, count]) => [name, count * scale]));
  const fixture = new TestFixture();
  const medians = {};
  const replies = [];
  /** `measureOnce` returns its own duration, so that it can exclude its setup and teardown. */
  const recordMedian = async (name, measureOnce) => {
    const durationsMs = [];
    for (let round = 0; round < ROUND_COUNT; round++) durationsMs.push(await measureOnce(round));
    medians[name] = computeMedian(durationsMs);
  };
  try {
    const script = (request) =>
      request.tools.includes("report")
        ? { calls: [callReport("no_change")] }
        : (replies.shift()?.(request) ?? { text: "ok" });
    await fixture.startServer(script, { contextWindow: 10_000_000 });
    const writeLongSession = writeProject(fixture, size);
    await measureRpcOperations({ fixture, size, recordMedian, replies, writeLongSession });
    await measureScreens({ fixture, size, recordMedian, replies });
    return medians;
  } finally {
    await fixture.dispose();
  }
}

async function measureRpcOperations({ fixture, size, recordMedian, replies, writeLongSession }) {
  await startHub(fixture);
  const pi = startRpc(fixture, ["--tools", "+overseer"]);
  const sendPrompt = async (message) => {
    await pi.sendCommand("prompt", { message });
    while ((await pi.sendCommand("get_state")).isStreaming) await sleep(2);
  };
  /** Queues `reply` for the next model request. Resolves with that request's last message and arrival time. */
  const enqueueReply = (reply) =>
    new Promise((resolve) => {
      replies.push((request) => {
        resolve({ text: getLastMessageText(request), arrivalMs: performance.now() });
        return reply;
      });
    });
  /** Returns the time from the model's reply to the next request, whose last message must match `expected`. */
  const measureTurn = async (reply, expected, message = "Go") => {
    const [firstRequest, nextRequest] = await Promise.all([
      enqueueReply(reply),
      enqueueReply({ text: "ok" }),
      sendPrompt(message),
    ]);
    assertMatches(nextRequest.text, expected);
    return nextRequest.arrivalMs - firstRequest.arrivalMs;
  };
  const measureTool = (name, args, expected) => measureTurn(createToolCallReply(name, args), expected);

  await recordMedian("Pi's own bash, for comparison", () => measureTool("bash", { command: "true" }, /no output/));
  await recordMedian("todo list", () => measureTool("todo", { action: "list" }, /"open":\[\{/));
  await recordMedian("todo update", (round) =>
    measureTool("todo", { action: "update", id: formatTodoId(1), title: `${round}` }, /"id"/),
  );

  const measureEdit = (args, expected = /Edited/) => {
    fixture.writeFile("big.js", `${createArray(size.lines, formatCodeLine).join("\n")}\n`);
    return measureTool("edit", args, expected);
  };
  const targetLines = createArray(size.edits, (index) => formatCodeLine((index * size.lines) / size.edits));
  const buildEditArgs = (transformLine) => ({
    path: "big.js",
    edits: targetLines.map((line) => ({
      oldText: transformLine(line),
      newText: transformLine(line.replace("const", "let")),
    })),
  });
  const hunks = targetLines.map((line) => `@@\n-${line}\n+${line.replace("const", "let")}\n`).join("");
  await recordMedian("edit", () => measureEdit(buildEditArgs(String)));
  await recordMedian("edit, wrongly indented", () => measureEdit(buildEditArgs((line) => `  ${line}`)));
  await recordMedian("edit, a miss", () =>
    measureEdit(
      buildEditArgs((line) => line.replace("input", "data")),
      /closest text/,
    ),
  );
  await recordMedian("edit, a patch", () =>
    measureEdit({ patch: `*** Begin Patch\n*** Update File: big.js\n${hunks}*** End Patch` }),
  );
  fixture.runGit("checkout", "big.js");

  await recordMedian("overseer list", () => measureTool("overseer", { action: "list" }, /agent/));
  await recordMedian("subagent, one task", () =>
    measureTool("subagent", { tasks: [{ task: "Look" }], wait: true }, /\(done\)/),
  );
  for (const [name, command] of [
    ["/goal", "/goal --turns 2 Finish"],
    ["/loop tests", "/loop --turns 2 tests false"],
  ]) {
    await recordMedian(`${name}, from one turn to the next`, async (round) => {
      await pi.sendCommand("switch_session", { sessionPath: writeLongSession(`${name.slice(1, 5)}${round}`) });
      return measureTurn({ text: "Next" }, /goal until|still fails/, command);
    });
  }
  await pi.sendCommand("new_session");
  await recordMedian("/review, until its request", async () => {
    const startMs = performance.now();
    const approval = createToolCallReply("review", { verdict: "correct", findings: [] });
    const [{ text, arrivalMs }] = await Promise.all([enqueueReply(approval), sendPrompt("/review uncommitted")]);
    assertMatches(text, /<diff>/);
    await sendPrompt("/end-review return");
    return arrivalMs - startMs;
  });
  pi.kill();
}

async function measureScreens({ fixture, size, recordMedian, replies }) {
  const terminal = openTerminal(fixture, [process.execPath, PI_CLI_PATH], { rows: 40 });
  const measureInput = async (text, expected) => {
    const startMs = performance.now();
    terminal.typeText(text);
    while (!expected.test(terminal.captureScreen())) {
      if (performance.now() - startMs > 30_000) assertMatches(terminal.captureScreen(), expected);
      await sleep(2);
    }
    return performance.now() - startMs;
  };
  const measureCommand = (text, expected) => measureInput(`\x1b[200~${text}\x1b[201~\r`, expected);
  /** Returns a function that opens the screen of `command`, and measures `measureAction` or, without it, the opening. */
  const createScreenMeasurement = (command, openPattern, measureAction) => async () => {
    const openingMs = await measureCommand(command, openPattern);
    const durationMs = measureAction ? await measureAction() : openingMs;
    await measureInput("\x1b[27u", new RegExp(`^(?![^]*${openPattern.source})`));
    return durationMs;
  };

  await measureInput("", / default ──/);
  await recordMedian("Pi's own echo of a key, for comparison", (round) =>
    measureInput(`\x15word${round}`, new RegExp(`word${round}`)),
  );
  terminal.pressKeys("C-u");
  await recordMedian("/todos opens", createScreenMeasurement("/todos", /Enter actions/));
  await recordMedian(
    "/todos, typing a word",
    createScreenMeasurement("/todos", /Enter actions/, () => measureInput("handler", /> handler/)),
  );
  await recordMedian(
    "/todos, Tab",
    createScreenMeasurement("/todos", /Enter actions/, () => measureInput("\t", /├─/)),
  );
  await recordMedian("/session-breakdown opens", createScreenMeasurement("/session-breakdown 90", /q close/));
  await recordMedian(
    "/session-breakdown, a key",
    createScreenMeasurement("/session-breakdown 90", /q close/, () => measureInput("\t", /time by day/)),
  );
  await recordMedian("/mode opens", createScreenMeasurement("/mode", /mode1 /));
  await recordMedian("/review opens", createScreenMeasurement("/review", /A pull request/));
  await recordMedian("/swarm run opens", createScreenMeasurement("/swarm run", /Epic \d+/));
  await recordMedian("/answer opens", async (round) => {
    const questions = createArray(size.questions, (index) => `Which option for part ${index}?`);
    replies.push(
      () => ({ text: `Reply ${round}` }),
      () => ({ text: JSON.stringify(questions) }),
    );
    await measureCommand("Ask", new RegExp(`^(?![^]*Working)[^]*Reply ${round}`));
    return createScreenMeasurement("/answer", /Question 1 of/)();
  });
}

/** Returns a function that writes a new copy of a long session. */
function writeProject(fixture, { todos, lines, files, sessions, messages, modes }) {
  addSettings(fixture, { packages: [PACKAGE_ROOT] });
  const createModeEntry = (index) => [`mode${index}`, { provider: "scripted", modelId: `model${index}` }];
  fixture.writeFile(join(fixture.agentDir, "modes.json"), {
    modes: Object.fromEntries(createArray(modes, createModeEntry)),
  });

  const code = createArray(lines / files, formatCodeLine).join("\n");
  fixture.commitFiles(
    {
      "big.js": "",
      ".gitignore": ".pi\n",
      ...Object.fromEntries(createArray(files, (index) => [`src/${index}.js`, code])),
    },
    "Add code",
  );
  for (let index = 0; index < files; index++) fixture.writeFile(`src/${index}.js`, code.replaceAll("const", "let"));

  for (let index = 0; index < todos; index++) {
    const epicIndex = index - (index % 20);
    const leaf = {
      title: `Write the handler of request ${index}`,
      parent: formatTodoId(epicIndex),
      body: formatCodeLine(index).repeat(10),
    };
    writeTodo(fixture, formatTodoId(index), index === epicIndex ? { title: `Epic ${index}` } : leaf);
  }

  // Ten hours of work in each session, over the last 85 days.
  for (let index = 0; index < sessions; index++) {
    const usageEntries = createArray(40, (quarter) => ({
      type: "usage",
      timestamp: new Date(Date.now() - HOUR_MS * ((85 * 24 * index) / sessions + quarter / 4)).toISOString(),
      usage: { input: 100, output: 100 },
    }));
    writeSession(fixture, `s${index}`, ["Question", "Reply"], { cwd: `/projects/p${index % 20}`, more: usageEntries });
  }
  return (name) => writeSession(fixture, name, createArray(messages, formatCodeLine));
}

function assertMatches(text, expected) {
  if (!expected.test(text)) throw new Error(`Expected ${expected} in: ${text}`);
}
