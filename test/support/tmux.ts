// Provides a real terminal for tests: a private tmux server with one pane.
import { join } from "node:path";
import { execaSync } from "execa";
import { expect } from "vitest";

let terminalCount = 0;

/** Runs `argv` in the fixture's repository. The pane remains after the process exits, so it can still be captured. */
export function openTerminal(fixture, argv, { columns = 100, rows = 30, env = {} } = {}) {
  const socketPath = join(fixture.root, `tmux-${terminalCount++}`);
  const configPath = fixture.writeFile(
    `${socketPath}.conf`,
    "set -g remain-on-exit on\nset -g status off\nset -g extended-keys on\n",
  );
  const options = { cwd: fixture.repo, env: { ...fixture.env, ...env }, extendEnv: false };
  const runTmux = (...args) => execaSync("tmux", ["-u", "-S", socketPath, "-f", configPath, ...args], options).stdout;
  runTmux("new-session", "-d", "-x", `${columns}`, "-y", `${rows}`, "--", ...argv);
  fixture.onDispose(() => runTmux("kill-server"));

  const captureScreen = () => runTmux("capture-pane", "-p");
  return {
    runTmux,
    captureScreen,
    /** `keys` are tmux key names, such as "Enter", "Escape", "C-c". */
    pressKeys: (...keys) => runTmux("send-keys", ...keys),
    typeText: (text) => runTmux("send-keys", "-l", "--", text),
    /** Polls until the screen matches `expected`, a substring or a regular expression. */
    waitForText: (expected) => expect.poll(captureScreen).toMatch(expected),
  };
}
