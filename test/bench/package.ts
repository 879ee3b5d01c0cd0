// Measures the package's overhead on Pi's startup and prompt, and /session-breakdown on 2,000 generated sessions (2 GB).
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { addSettings } from "../extensions/pi.ts";
import { PACKAGE_ROOT, TestFixture } from "../support/test-fixture.ts";
import { computeMedian } from "./measure.ts";
import { atMost, formatMilliseconds, formatSeconds } from "./table.ts";

const START_COUNT = 21;
const SESSION_COUNT = 2000;
const TURNS_PER_SESSION = 125;
const DAY_MS = 86_400_000;

export async function benchmarkPackageOverhead() {
  const baselineFixture = new TestFixture();
  const packageFixture = new TestFixture();
  try {
    const servers = await Promise.all(
      [baselineFixture, packageFixture].map((fixture) => fixture.startServer(() => ({ text: "ok" }))),
    );
    addSettings(packageFixture, { packages: [PACKAGE_ROOT] });

    // This also warms Node's and jiti's caches, as a user's first start does.
    for (const fixture of [baselineFixture, packageFixture]) await fixture.runPi(["--no-session", "-p", "hello"]);
    const [baselineBytes, packageBytes] = servers.map(({ requests }) =>
      Buffer.byteLength(JSON.stringify(requests[0].body)),
    );

    // The starts alternate, so that other load on the machine affects both fixtures equally.
    const addedMs = [];
    for (let round = 0; round < START_COUNT; round++)
      addedMs.push((await measureStartupMs(packageFixture)) - (await measureStartupMs(baselineFixture)));

    return {
      targets: [
        atMost("Added to Pi's start, median", computeMedian(addedMs), 100, formatMilliseconds),
        atMost("Added to the prompt", packageBytes - baselineBytes, 4096, (bytes) => `${bytes} bytes`),
      ],
    };
  } finally {
    await Promise.all([baselineFixture.dispose(), packageFixture.dispose()]);
  }
}

export async function benchmarkSessionBreakdown() {
  const fixture = new TestFixture();
  try {
    await fixture.startServer(() => ({ text: "ok" }));
    addSettings(fixture, { packages: [PACKAGE_ROOT] });
    const sizeLabel = `${SESSION_COUNT} sessions, ${(writeSessions(fixture) / 1e9).toFixed(1)} GB`;
    const coldRun = await measureBreakdown(fixture);
    const warmRun = await measureBreakdown(fixture);
    return {
      targets: [
        atMost(`/session-breakdown of ${sizeLabel}, first time`, coldRun.durationMs, 15_000, formatSeconds),
        atMost("Pi's peak memory meanwhile", coldRun.peakMib, 400, (mib) => `${mib.toFixed(0)} MiB`),
        atMost("/session-breakdown in the next Pi", warmRun.durationMs, 500, formatMilliseconds),
      ],
    };
  } finally {
    await fixture.dispose();
  }
}

/** Starts Pi in RPC mode, waits for its first response, and returns the result of `callback`. */
async function runWithPi(fixture, callback) {
  const pi = fixture.runPi(["--mode", "rpc", "--no-session"], { stdin: "pipe" });
  const lines = createInterface(pi.stdout);
  const notices = [];
  lines.on("line", (line) => {
    const event = JSON.parse(line);
    if (event.method === "notify") notices.push(event.message);
    if (event.type === "response") lines.emit("response");
  });
  const sendCommand = (command) => {
    pi.stdin.write(`${JSON.stringify(command)}\n`);
    return once(lines, "response");
  };
  await sendCommand({ type: "get_state" });
  const result = await callback({ sendCommand, notices, pid: pi.pid });
  pi.stdin.end();
  await pi;
  return result;
}

function measureStartupMs(fixture) {
  const startMs = performance.now();
  return runWithPi(fixture, () => performance.now() - startMs);
}

function measureBreakdown(fixture) {
  return runWithPi(fixture, async ({ sendCommand, notices, pid }) => {
    const startMs = performance.now();
    await sendCommand({ type: "prompt", message: "/session-breakdown 90" });
    const durationMs = performance.now() - startMs;
    const tokens = (SESSION_COUNT * TURNS_PER_SESSION * 1100).toLocaleString("en");
    if (!notices.join().includes(`${tokens} tokens`)) throw new Error(`Expected ${tokens} tokens in: ${notices}`);
    return { durationMs, peakMib: /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024 };
  });
}

/** Each turn is a reply of about 1 KB and a tool result of about 7 KB of source code, one minute after the previous turn. */
function writeSessions(fixture) {
  const code = readFileSync(import.meta.filename, "utf8").repeat(3);
  const createContent = (chars) => [{ type: "text", text: code.slice(0, chars) }];
  const usage = { input: 100, output: 100, cacheRead: 900, cacheWrite: 0, cost: { total: 0 } };
  let totalBytes = 0;
  for (let session = 0; session < SESSION_COUNT; session++) {
    const startMs = Date.now() - DAY_MS * (1 + (85 * session) / SESSION_COUNT);
    const formatTimestamp = (turn) => new Date(startMs + turn * 60_000).toISOString();
    const entries = [
      { type: "session", version: 3, id: `${session}`, timestamp: formatTimestamp(0), cwd: `/p${session % 20}` },
    ];
    for (let turn = 0; turn < TURNS_PER_SESSION; turn++) {
      const reply = {
        role: "assistant",
        content: createContent(700),
        provider: "local",
        model: "coder",
        usage,
        durationMs: 4000,
      };
      for (const message of [reply, { role: "toolResult", content: createContent(6600) }]) {
        entries.push({
          type: "message",
          id: `${entries.length}`,
          parentId: null,
          timestamp: formatTimestamp(turn),
          message,
        });
      }
    }
    const content = Buffer.from(entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    fixture.writeFile(join(fixture.agentDir, `sessions/--p${session % 20}--/${session}.jsonl`), content);
    totalBytes += content.length;
  }
  return totalBytes;
}
