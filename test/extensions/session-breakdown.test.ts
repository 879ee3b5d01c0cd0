import { appendFileSync, copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createFixture } from "../support/fixtures.ts";
import { addSettings, buildExtensionArgs, serveReplies, startRpc, startTui } from "./pi.ts";

const DAY_MS = 86_400_000;
const formatTimestamp = (daysAgo) => new Date(Date.now() - daysAgo * DAY_MS).toISOString();
const createUsage = (output) => ({ input: 100, output, cacheRead: 0, cacheWrite: 0, cost: { total: 0.5 } });
const toJsonLines = (...entries) => entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
const createEntry = (type, timestamp, fields) => ({
  type,
  id: crypto.randomUUID(),
  parentId: null,
  timestamp,
  ...fields,
});
const createHeader = (cwd, daysAgo) => createEntry("session", formatTimestamp(daysAgo), { cwd });

/** Returns an assistant entry with 100 prompt tokens, 200 output tokens and a duration of 10 seconds. */
function createReplyEntry(model, daysAgo) {
  const timestamp = formatTimestamp(daysAgo);
  const startMs = Date.parse(timestamp) - 10_000;
  const message = { role: "assistant", provider: "local", model, usage: createUsage(200), timestamp: startMs };
  return createEntry("message", timestamp, { message });
}

const findRowCells = (report, name) =>
  report
    .split("\n")
    .find((line) => line.startsWith(name))
    ?.split(/ {2,}/)
    .slice(1);

test("usage of every entry type is counted on its date, for Pi's sessions and swarm children", async () => {
  const fixture = createFixture();
  await serveReplies(fixture);
  addSettings(fixture, { sessionDir: "~/elsewhere" });
  const createToolResultEntry = (fields) =>
    createEntry("message", formatTimestamp(0), {
      message: { role: "toolResult", content: "x".repeat(600_000), ...fields },
    });
  const longSessionPath = fixture.writeFile(
    join(fixture.agentDir, "sessions/--app--/long.jsonl"),
    `${toJsonLines(createHeader("/app", 20), createReplyEntry("big", 20))}{"broken\n${toJsonLines(
      createReplyEntry("big", 0),
      createToolResultEntry({ details: 'usage":{' }),
      createToolResultEntry({ usage: createUsage(0) }),
      createEntry("compaction", formatTimestamp(0), { usage: createUsage(0) }),
      createEntry("branch_summary", formatTimestamp(0), { usage: createUsage(0) }),
      createEntry("usage", formatTimestamp(0), { provider: "local", model: "big", usage: createUsage(0) }),
    )}`,
  );
  fixture.writeFile(
    join(fixture.home, "elsewhere/moved.jsonl"),
    toJsonLines(createHeader("/moved", 1), createReplyEntry("moved", 1)),
  );
  copyFileSync(longSessionPath, join(fixture.home, "elsewhere/copy.jsonl"));
  fixture.writeFile(join(fixture.home, "elsewhere/other.jsonl"), "null\n[1]\n");
  fixture.writeFile(join(fixture.stateDir, "app-1/checkout"), "/app\n");
  fixture.writeFile(
    join(fixture.stateDir, "app-1/1a2b3c4d/sessions/child.jsonl"),
    toJsonLines(createHeader("/workspace", 0), createReplyEntry("small", 0)),
  );
  fixture.writeFile(
    join(fixture.stateDir, "app-1/lanes/sessions/fixture.jsonl"),
    toJsonLines(createHeader("/workspace", 0), createReplyEntry("fixture", 0)),
  );

  const pi = startRpc(fixture, buildExtensionArgs("session-breakdown"));
  const monthReport = await pi.sendPrompt("/session-breakdown");
  expect(monthReport).toContain("Last 30 days: 3 sessions, 4 messages, 1,600 tokens, 40s of model time, $4.00");
  expect(findRowCells(monthReport, "local/big")).toEqual(["1", "2", "1K", "0%", "20s", "20.0", "$3.00"]);
  expect(findRowCells(monthReport, "/app").slice(0, 3)).toEqual(["2", "3", "1.3K"]);
  expect(await pi.sendPrompt("/session-breakdown 7")).toContain("1,300 tokens");
  expect(await pi.sendPrompt("/session-breakdown 8")).toContain("Usage");

  appendFileSync(longSessionPath, toJsonLines(createReplyEntry("big", 0)));
  expect(await pi.sendPrompt("/session-breakdown")).toContain("1,900 tokens");
  fixture.writeFile(join(fixture.home, ".cache/pi-swarm/session-usage-1.json"), "{cut off");
  const { stdout } = await fixture.runPi([...buildExtensionArgs("session-breakdown"), "-p", "/session-breakdown"]);
  expect(stdout).toContain("1,900 tokens");
});

test("forked history is counted once, with or without the original session file", async () => {
  const fixture = createFixture();
  const { replies } = await serveReplies(fixture);
  const createReplyWithUsage = (prompt) => ({ text: "ok", usage: { prompt, cached: 0, output: 0 } });
  replies.push(createReplyWithUsage(1000), createReplyWithUsage(30));
  const pi = startRpc(fixture, buildExtensionArgs("session-breakdown"));
  await pi.sendPrompt("one");
  const { sessionFile } = await pi.sendCommand("get_state");
  await pi.sendCommand("clone");
  await pi.sendCommand("clone");
  expect(await pi.sendPrompt("/session-breakdown")).toContain("2 messages, 1,000 tokens");
  await pi.sendPrompt("two");
  expect(await pi.sendPrompt("/session-breakdown")).toContain("4 messages, 1,030 tokens");
  rmSync(sessionFile);
  expect(await pi.sendPrompt("/session-breakdown")).toContain("4 messages, 1,030 tokens");
});

test("in TUI mode, keys change the date range, the heat map metric and the grouping", async () => {
  const fixture = createFixture();
  await serveReplies(fixture);
  fixture.writeFile(
    join(fixture.agentDir, "sessions/--app--/a.jsonl"),
    toJsonLines(createHeader("/app", 60), createReplyEntry("old", 60), createReplyEntry("new", 0)),
  );
  const terminal = await startTui(fixture, buildExtensionArgs("session-breakdown"), { columns: 80 });
  terminal.submitText("/session-breakdown");
  await terminal.waitForText(/Last 30 days.*██.*local\/new/s);
  expect(terminal.captureScreen()).not.toContain("local/old");
  terminal.pressKeys("Right");
  await terminal.waitForText(/Last 90 days.*local\/old/s);
  terminal.pressKeys("Tab", "Down");
  await terminal.waitForText(/time by day.*\/app/s);
  terminal.pressKeys("q");
  await expect.poll(terminal.captureScreen).not.toContain("Last 90 days");
});
