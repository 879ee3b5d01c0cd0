// Measures the board's CPU usage and key-to-redraw latency during a busy run,
// and the time to open each of its screens for a stopped run.
import { on } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import pidusage from "pidusage";
import { EPIC_ID, startRun, writeTodo } from "../support/epic.ts";
import { createLlamaCppRoute } from "../support/servers.ts";
import { CLI_PATH, TestFixture } from "../support/test-fixture.ts";
import { measureAtBothScales } from "./history.ts";
import { createStopwatch } from "./measure.ts";
import { atMost, formatMilliseconds } from "./table.ts";

const CHILD_COUNT = 16;
const WORD_INTERVAL_MS = 50;
const CPU_SAMPLE_MS = 15_000;
const KEY_PRESS_COUNT = 100;

export async function benchmarkBoard({ todos = 1000 }) {
  const fixture = new TestFixture();
  try {
    await startBusyRun(fixture, todos);
    const terminal = openBoard(fixture);
    await terminal.waitForText("generating");
    const pid = Number(await terminal.runTmux("display", "-p", "#{pane_pid}"));

    const overviewCpuPercent = await measureCpuPercent(pid);
    const keyLatenciesMs = [];
    // Opening and closing the help redraws every row, which is the worst case for a key press.
    for (let index = 0; index < KEY_PRESS_COUNT; index++) {
      const startMs = performance.now();
      await terminal.pressKeys("?", index % 2 === 0 ? "Marks" : "Events");
      keyLatenciesMs.push(performance.now() - startMs);
      await sleep(30);
    }
    await terminal.pressKeys("Enter", "Transcript");
    const transcriptCpuPercent = await measureCpuPercent(pid);

    const { children } = JSON.parse((await fixture.runCli(["status", "--json"])).stdout);
    const streamingCount = children.filter(({ doing }) => doing.kind === "generating").length;
    if (streamingCount !== CHILD_COUNT)
      throw new Error(`Expected ${CHILD_COUNT} streaming children, got ${streamingCount}.`);
    const formatCpuPercent = (value) => `${value.toFixed(1)}%`;
    keyLatenciesMs.sort((a, b) => a - b);
    return {
      targets: [
        atMost(
          `Board at 200x60, ${CHILD_COUNT} children streaming, ${todos} todos: share of a core`,
          overviewCpuPercent,
          5,
          formatCpuPercent,
        ),
        atMost("The same with a child's transcript open", transcriptCpuPercent, 5, formatCpuPercent),
        atMost("From a key to the redrawn board: median", keyLatenciesMs[KEY_PRESS_COUNT / 2], 50, formatMilliseconds),
        atMost("The same: 95th percentile", keyLatenciesMs[KEY_PRESS_COUNT * 0.95 - 1], 50, formatMilliseconds),
      ],
    };
  } finally {
    pidusage.clear();
    await fixture.dispose();
  }
}

export async function benchmarkBoardScreens() {
  const measure = async (fixture) => {
    const { timings, measureAction } = createStopwatch("Board");
    // Without the delay, consecutive keys are drawn in one frame, or parsed as one escape sequence.
    const measureStep = (name, action) => measureAction(name, action).then(() => sleep(100));
    // The first start fills Node's compile cache.
    const warmUpTerminal = openBoard(fixture);
    await warmUpTerminal.waitForText("STOPPED");
    await warmUpTerminal.pressKeys("q", "%exit");
    const { waitForText, pressKeys } = openBoard(fixture);
    await measureStep("start", () => waitForText("STOPPED"));
    await measureStep("moving to a todo", () => pressKeys("j", "▸"));
    await measureStep("transcript", () => pressKeys("Enter", "transcript/diff"));
    await measureStep("scrolling it", () => pressKeys("g", "1-"));
    await measureStep("searching it", () => pressKeys("/", "Search").then(() => pressKeys("Step Enter", "Match")));
    await measureStep("diff", () => pressKeys("d", "Diff, landed"));
    await pressKeys("q", "Events");
    await measureStep("filter", () => pressKeys("/", "Filter").then(() => pressKeys("landed Enter", "matching")));
    await measureStep("a step back in the replay", () => pressKeys("Left", "REPLAY"));
    return timings;
  };
  return { targets: await measureAtBothScales(measure, 100, { "Board: start": 500 }) };
}

async function startBusyRun(fixture, todos) {
  const formatTodoId = (index) => (0x10000000 + index).toString(16);
  writeTodo(fixture, EPIC_ID, { title: "The epic" });
  for (let index = 0; index < todos; index++) {
    const dependencyIds = index < 100 ? [] : [formatTodoId(index - 100)];
    const title = `Change module ${index} and its tests`;
    writeTodo(fixture, formatTodoId(index), { title, parent: EPIC_ID, depends_on: dependencyIds });
  }
  const allStreaming = Promise.withResolvers();
  const script = () => {
    if (server.requests.length === CHILD_COUNT) allStreaming.resolve();
    return { text: generateEndlessText() };
  };
  const server = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: CHILD_COUNT }) });
  const run = startRun(fixture, ["--jobs", `${CHILD_COUNT}`]);
  fixture.onDispose(async () => {
    if (run.subprocess.kill()) await run.exited;
  });
  const rejectStartup = () =>
    allStreaming.reject(new Error(`${CHILD_COUNT} children did not start. They need about 3 GB of memory.`));
  void run.exited.then(rejectStartup);
  setTimeout(rejectStartup, 180_000).unref();
  await allStreaming.promise;
}

/** Yields distinct words, because the run aborts a reply with repetitive output. */
async function* generateEndlessText() {
  for (let index = 0; ; index++) yield await sleep(WORD_INTERVAL_MS, ` word${index}`);
}

/** Uses tmux's control mode, which sends keys and reports output without a process for each key. */
function openBoard(fixture) {
  const flags = ["-u", "-S", `${fixture.root}/tmux`, "-f", "/dev/null"];
  const options = { cwd: fixture.repo, env: fixture.env, extendEnv: false, reject: false };
  const runTmux = async (...args) => (await execa("tmux", [...flags, ...args], options)).stdout;
  const sessionArgs = ["new-session", "-x", "200", "-y", "60", "--", process.execPath, CLI_PATH, "board"];
  const client = execa("tmux", [...flags, "-C", ...sessionArgs], { ...options, buffer: false });
  fixture.onDispose(() => runTmux("kill-server"));
  const waitForText = async (expectedText) => {
    let output = "";
    for await (const [chunk] of on(client.stdout, "data", { signal: AbortSignal.timeout(60_000) })) {
      output += chunk;
      if (output.includes(expectedText)) return;
    }
  };
  const pressKeys = (keys, expectedText) => {
    client.stdin.write(`send-keys ${keys}\n`);
    return waitForText(expectedText);
  };
  return { runTmux, waitForText, pressKeys };
}

async function measureCpuPercent(pid) {
  await pidusage(pid);
  await sleep(CPU_SAMPLE_MS);
  return (await pidusage(pid)).cpu;
}
