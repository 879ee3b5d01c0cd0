import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import { expect, test } from "vitest";
import { quoteShellArgument } from "../../orchestrator/system/text.ts";
import {
  callReport,
  callWrite,
  createReply,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute } from "../support/servers.ts";
import { CLI_PATH, PACKAGE_ROOT, PI_CLI_PATH } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";

const CLI_COMMAND = `${quoteShellArgument(process.execPath)} ${quoteShellArgument(CLI_PATH)}`;
const ESCAPE_SEQUENCES = "\x1b]2;hijacked\x07\x1b[2J\x1b[35m";
/** Prints the exit code, and the terminal's `icanon` and `echo` modes. */
const PRINT_TERMINAL_STATE = `echo "exit $?" $(stty -a | grep -owE -e '-?icanon|-?echo')`;

const openShell = (fixture, script, options) =>
  openTerminal(fixture, ["bash", "-c", `${script}; exec sleep 600`], options);
const findBoardProcess = (fixture) =>
  listFixtureProcesses(fixture).find(({ command }) => / board /.test(command) && !/bash|tmux/.test(command));

async function expectTerminalRestored(terminal, exitCode) {
  await terminal.waitForText(`exit ${exitCode} icanon echo`);
  expect(terminal.runTmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}")).toBe("0 1 1");
}

async function submitPromptInput(terminal, key, prompt, text) {
  terminal.pressKeys(key);
  await terminal.waitForText(prompt);
  terminal.typeText(text);
  terminal.pressKeys("Enter");
}

/** Streams `text`, then blocks until the request is aborted. */
async function* streamThenHang(text, request) {
  yield text;
  await hangUntilAborted(request);
}

test("an attached board displays, steers and kills children, and closing it does not affect the run", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: { title: `日本語の題 ${ESCAPE_SEQUENCES}wide` }, ask: {}, c: { dependsOn: ["a"] } });
  const script = (request) => {
    if (getTodoTitle(request) === "ask")
      return request.messages[1].text.includes("take 8080")
        ? replyWithCompletedTodo(request)
        : createReply(callReport("blocked", "Which port?"));
    const lines = Array.from({ length: 60 }, (_, index) => `line ${index} 漢字`).join("\n");
    if (request.turn === 0) return { thinking: "A needle of thought", calls: [callWrite("new.txt", lines)] };
    return { text: streamThenHang(`${ESCAPE_SEQUENCES}still writing`, request) };
  };
  await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 2 }) });
  const run = startRun(fixture, ["--memory", "4G"]);
  await run.waitForEvent({ type: "gave_up" });
  const terminal = openShell(fixture, `${CLI_COMMAND} board; ${PRINT_TERMINAL_STATE}`, { columns: 80, rows: 24 });

  await terminal.waitForText(/generating still writing .* ctx \d+% +cpu \d+% +\d+M\/4G/);
  const screen = terminal.captureScreen();
  expect(screen).toMatch(/RUNNING\n.* 0\/3 closed/);
  expect(screen).toMatch(/scripted +coder +slots 1\/2 {2}queue 0/);
  expect(screen).toMatch(/▸ \? \w+ ask {2}asks: Which port\?/);
  expect(screen).toMatch(new RegExp(`c +waits for ${getTodoId("a")}`));
  expect(visibleWidth(/^.*日本語の題 wide +coder coder #1$/m.exec(screen)[0])).toBe(79);
  expect(terminal.runTmux("display", "-p", "#{pane_title}")).not.toBe("hijacked");
  expect(terminal.runTmux("capture-pane", "-p", "-e")).toContain("\x1b[36m");

  await submitPromptInput(terminal, "s", `Answer TODO-${getTodoId("ask")}:`, "take 8080");
  await run.waitForEvent({ type: "closed", todo: getTodoId("ask") });
  await terminal.waitForText(/1\/3 closed.*▸ \w+ 日本語/s);

  terminal.pressKeys("Enter");
  await terminal.waitForText(/line 59 漢字.*still writing/s);
  expect(terminal.captureScreen()).not.toContain("needle");
  await submitPromptInput(terminal, "/", "Search:", "NEEDLE");
  await terminal.waitForText(/thinking\n▸ +A needle of thought.*Match 1 of 1/s);
  terminal.pressKeys("Tab");
  await terminal.waitForText(/Diff, in its workspace.*\+line 0 漢字/s);
  terminal.pressKeys("G");
  await terminal.waitForText("+line 59");
  terminal.pressKeys("Escape");
  await terminal.waitForText("── Todos");

  terminal.runTmux("resize-window", "-x", "200", "-y", "60");
  await terminal.waitForText(
    /ROLE AND MODEL.*MEMORY\n▸ .*wide +coder coder +#1 +generating.*\/4G\n\n── Todos ─+ ── Events/,
  );
  await terminal.waitForText(/── Transcript.*still writing/s);
  expect(terminal.captureScreen().split("\n").at(59)).toContain("q quit");
  terminal.pressKeys("p");
  await terminal.waitForText("PAUSED");
  terminal.pressKeys("x", "n", "x");
  await terminal.waitForText(`Kill the child of TODO-${getTodoId("a")}`);
  expect(run.filterEvents({ kind: "killed" })).toEqual([]);
  terminal.pressKeys("y");
  await terminal.waitForText("failed: you killed it");
  terminal.pressKeys("d");
  await terminal.waitForText(/Diff, saved at refs\/pi-swarm\/.*\+line 0/s);

  terminal.runTmux("resize-window", "-x", "12", "-y", "4");
  terminal.pressKeys("q");
  await expect.poll(terminal.captureScreen).not.toContain("Diff");
  terminal.runTmux("resize-window", "-x", "80", "-y", "24");
  terminal.pressKeys("q");
  await expectTerminalRestored(terminal, 0);
  expect((await fixture.runCli(["status"])).stdout).toContain("paused: 1 of 3 todos closed");
  await fixture.runCli(["stop"]);
});

test("run shows the board, and continues if the board is closed, hangs or is killed", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  const replyBarriers = { a: Promise.withResolvers(), b: Promise.withResolvers() };
  await fixture.startServer((request) =>
    replyBarriers[getTodoTitle(request)].promise.then(() => replyWithCompletedTodo(request)),
  );
  const runCommand = `${CLI_COMMAND} run e91c; ${PRINT_TERMINAL_STATE}`;

  const firstTerminal = openShell(fixture, runCommand);
  await firstTerminal.waitForText("── Children");
  firstTerminal.pressKeys("C-c", "C-c");
  await firstTerminal.waitForText("Stop the run?");
  firstTerminal.pressKeys("q");
  await firstTerminal.waitForText("The run continues.");
  replyBarriers.a.resolve();
  await firstTerminal.waitForText(/landed as \w+: a/);
  await fixture.runCli(["stop"]);
  await expectTerminalRestored(firstTerminal, 1);

  const killedRunTerminal = openShell(fixture, `set -m; ${runCommand}`);
  await killedRunTerminal.waitForText("── Children");
  process.kill(
    listFixtureProcesses(fixture).find(({ command }) => /^\S*node .* run e91c$/.test(command)).pid,
    "SIGKILL",
  );
  await expect.poll(() => killedRunTerminal.runTmux("display", "-p", "#{alternate_on} #{cursor_flag}")).toBe("0 1");
  await expect.poll(() => findBoardProcess(fixture)).toBeUndefined();

  const resumedRunTerminal = openShell(fixture, runCommand);
  await resumedRunTerminal.waitForText("── Children");
  const { pid } = findBoardProcess(fixture);
  process.kill(pid, "SIGSTOP");
  replyBarriers.b.resolve();
  await expect.poll(() => listLandedIds(fixture)).toEqual([getTodoId("a"), getTodoId("b")]);
  process.kill(pid, "SIGKILL");
  await expectTerminalRestored(resumedRunTerminal, 0);
  expect(resumedRunTerminal.captureScreen()).toContain("Finished: 2 of 2 todos closed");
});

test("a run's board closes before the summary, and a finished run replays with the host's pi-tui and NO_COLOR", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {}, ask: { dependsOn: ["a"] } });
  const boardRendered = Promise.withResolvers();
  await fixture.startServer((request) =>
    getTodoTitle(request) === "a"
      ? boardRendered.promise.then(() => replyWithCompletedTodo(request))
      : createReply(callReport("blocked", "Why?")),
  );
  const runTerminal = openShell(fixture, `${CLI_COMMAND} run e91c; ${PRINT_TERMINAL_STATE}`);
  await runTerminal.waitForText("── Children");
  boardRendered.resolve();
  await expectTerminalRestored(runTerminal, 1);
  expect(runTerminal.captureScreen()).toContain("Not finished: 1 of 2 todos closed");

  // Reproduces the layout of `pi install`, which does not install Pi's own packages.
  const installDirectory = join(fixture.root, "installed");
  const binDirectory = join(fixture.root, "bin");
  for (const path of ["bin", "dist", "package.json"])
    cpSync(join(PACKAGE_ROOT, path), join(installDirectory, path), { recursive: true });
  mkdirSync(binDirectory);
  symlinkSync(PI_CLI_PATH, join(binDirectory, "pi"));
  const boardCommand = `PATH=${binDirectory}:$PATH node ${installDirectory}/bin/pi-swarm.js board`;
  const terminal = openShell(fixture, `${boardCommand}; ${PRINT_TERMINAL_STATE}`, { env: { NO_COLOR: "1" } });
  await terminal.waitForText(/STUCK.*1\/2 closed.*asks: Why\?/s);
  expect(terminal.runTmux("capture-pane", "-p", "-e")).not.toMatch(/[[;](3|9)[0-8][m;]/);
  await submitPromptInput(terminal, "s", "Answer", "Because");
  await terminal.waitForText("Continue with `pi-swarm run TODO-e91c0000`");
  expect(readTodo(fixture, "ask").body).toContain("The user says: Because");
  await submitPromptInput(terminal, "/", "Filter:", "landed");
  await terminal.waitForText(/matching "landed" ──\n▸ +✓ \w+ a +landed.*\n── Events/);
  terminal.pressKeys("Escape");
  await expect.poll(terminal.captureScreen).not.toContain("matching");
  terminal.pressKeys("Left", "Left", "Left", "Left");
  await terminal.waitForText(/REPLAY.*0\/2 closed.*● \w+ a +working/s);
  terminal.pressKeys("Space");
  await terminal.waitForText("STUCK");

  // An invalid event makes the refresh throw. The board must restore the terminal before it exits.
  const { stdout } = await fixture.runCli(["report", "--html"]);
  fixture.writeFile(join(stdout, "../journal.jsonl"), '{"type":"split","at":1}\n', { flag: "a" });
  await expectTerminalRestored(terminal, 2);
  expect(terminal.runTmux("capture-pane", "-p", "-J", "-S", "-")).toContain("of this split event");
});

test("a run that is a background job prints plain lines, and is not suspended by SIGTTOU", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);
  const terminal = openShell(fixture, `set -m; ${CLI_COMMAND} run e91c & wait $!; ${PRINT_TERMINAL_STATE}`);
  await terminal.waitForText(/started: a.*Finished.*exit 0/s);
});
