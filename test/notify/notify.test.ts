import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { sendNotification } from "../../orchestrator/notify/notify.ts";
import { buildExtensionArgs, serveReplies, startTui } from "../extensions/pi.ts";
import { createFixture } from "../support/fixtures.ts";
import { openTerminal } from "../support/tmux.ts";

afterEach(() => vi.unstubAllEnvs());

/** Sends a notification with `env` set and `notifierScript` as the system notifier. Returns both outputs. */
async function captureNotification(env, notifierScript, isTTY = true) {
  const fixture = createFixture();
  const logPath = fixture.writeFile("log", "");
  for (const name of ["notify-send", "osascript"]) {
    if (notifierScript) fixture.writeFile(name, `#!/bin/sh\nexec >'${logPath}'\n${notifierScript}\n`, { mode: 0o755 });
  }
  const defaultEnv = { TMUX_PANE: "", TERM: "xterm", TERM_PROGRAM: "", LC_TERMINAL: "", SSH_CONNECTION: "" };
  for (const [name, value] of Object.entries({ ...defaultEnv, PATH: fixture.repo, ...env })) vi.stubEnv(name, value);
  const terminalWrites = [];
  await sendNotification("-a;b", "one\n\x1b]0;x\x07two\x07", { isTTY, write: (text) => terminalWrites.push(text) });
  return { terminal: terminalWrites.join(""), system: fixture.readFile(logPath) };
}

const PRINT_ARGS_SCRIPT = 'printf "%s|" "$@"';

test.each([
  [{ TERM: "xterm-kitty" }, "\x1b]99;i=pi:d=0;-a;b\x1b\\\x1b]99;i=pi:p=body;one two\x1b\\"],
  [{ TERM_PROGRAM: "iTerm.app" }, "\x1b]9;-a,b: one two\x07"],
  [{ TERM: "xterm-ghostty" }, "\x1b]777;notify;-a,b;one two\x07"],
  [{ SSH_CONNECTION: "remote" }, "\x1b]777;notify;-a,b;one two\x07\x07"],
])("with %j the terminal receives the text without embedded control sequences", async (env, terminal) => {
  expect(await captureNotification(env, PRINT_ARGS_SCRIPT)).toEqual({ terminal, system: "" });
});

test("the system notifier is used for an unrecognized terminal or a pipe", async () => {
  const expected = { terminal: "", system: expect.stringContaining("--|-a;b|one two|") };
  expect(await captureNotification({}, PRINT_ARGS_SCRIPT)).toEqual(expected);
  expect(await captureNotification({ TERM: "xterm-kitty" }, PRINT_ARGS_SCRIPT, false)).toEqual(expected);
});

test("the terminal bell is used if the system notifier is missing or times out", async () => {
  expect((await captureNotification({}, undefined)).terminal).toContain("\x07\x07");
  expect((await captureNotification({}, "exec /bin/sleep 600")).terminal).toContain("\x07\x07");
});

test("Pi inside tmux notifies the attached client once, when a loop has ended", async () => {
  const fixture = createFixture();
  const { replies } = await serveReplies(fixture);
  replies.push({ text: "First round" }, { text: "## All **green**, see [the log](log.txt)" });
  const piTerminal = await startTui(fixture, buildExtensionArgs("notify", "loop"), {
    env: { SSH_CONNECTION: "remote" },
  });
  const socketPath = piTerminal.runTmux("display", "-p", "#{socket_path}");
  const clientTerminal = openTerminal(fixture, ["env", "-u", "TMUX", "tmux", "-S", socketPath, "attach"]);
  const logPath = fixture.writeFile(join(fixture.root, "outer.log"), "");
  clientTerminal.runTmux("pipe-pane", `cat >> ${logPath}`);
  await clientTerminal.waitForText("coder");
  piTerminal.submitText("/loop tests test -e again || ! touch again");
  await expect.poll(() => fixture.readFile(logPath)).toContain("\x1b]777;notify;Pi: repo;All green, see the log\x07");
  expect(fixture.readFile(logPath).split("777;notify")).toHaveLength(2);
});
