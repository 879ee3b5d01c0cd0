// Starts real Pi with selected extensions of the package, in RPC mode or in a terminal.
import { join } from "node:path";
import split from "split2";
import { expect } from "vitest";
import { PACKAGE_ROOT, PI_CLI_PATH } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";

export const buildExtensionArgs = (...names) =>
  names.flatMap((name) => ["-e", join(PACKAGE_ROOT, `dist/extensions/${name}.ts`)]);
export const createToolCallReply = (name, args = {}) => ({ calls: [{ name, args }] });
export const getLastMessageText = (request) => request.messages.at(-1).text;
export const getAllMessageText = (request) => request.messages.map(({ text }) => text).join("\n");

/** Starts a model server that returns the queued `replies`, then "ok". A reply may be a function of the request. */
export async function serveReplies(fixture, options) {
  const replies = [];
  const getNextReply = (request) => {
    const reply = replies.shift() ?? { text: "ok" };
    return typeof reply === "function" ? reply(request) : reply;
  };
  return { ...(await fixture.startServer(getNextReply, options)), replies };
}

export function addSettings(fixture, settings) {
  const settingsPath = join(fixture.agentDir, "settings.json");
  const existingSettings = fixture.pathExists(settingsPath) ? JSON.parse(fixture.readFile(settingsPath)) : {};
  fixture.writeFile(settingsPath, { ...existingSettings, ...settings });
}

/** Starts Pi in RPC mode. Each dialog consumes one of `dialogResponses`, and is cancelled if that queue is empty. */
export function startRpc(fixture, args, options) {
  const subprocess = fixture.runPi(["--mode", "rpc", ...args], { stdin: "pipe", ...options });
  const writeMessage = (message) => subprocess.stdin.write(`${JSON.stringify(message)}\n`);
  const events = [];
  const notifications = [];
  const dialogResponses = [];
  const resolversById = new Map();
  subprocess.stdout.pipe(split(JSON.parse)).on("data", (event) => {
    events.push(event);
    if (event.type === "response") resolversById.get(event.id)(event);
    if (event.type === "extension_error") throw new Error(event.error);
    if (event.method === "notify") notifications.push(event.message);
    if (["select", "confirm", "input", "editor"].includes(event.method)) {
      writeMessage({
        type: "extension_ui_response",
        id: event.id,
        ...(dialogResponses.shift() ?? { cancelled: true }),
      });
    }
  });
  const sendCommand = async (type, fields) => {
    const id = `${resolversById.size}`;
    const response = await new Promise((resolve) => {
      resolversById.set(id, resolve);
      writeMessage({ id, type, ...fields });
    });
    if (!response.success) throw new Error(response.error);
    return response.data;
  };
  const waitUntilIdle = () => expect.poll(async () => (await sendCommand("get_state")).isStreaming).toBe(false);
  return {
    events,
    notifications,
    dialogResponses,
    sendCommand,
    waitUntilIdle,
    /** Sends a prompt or slash command, waits until Pi is idle, and returns the new notifications, one per line. */
    async sendPrompt(message) {
      const previousCount = notifications.length;
      await sendCommand("prompt", { message });
      await waitUntilIdle();
      return notifications.slice(previousCount).join("\n");
    },
    kill: () => subprocess.kill("SIGKILL"),
  };
}

export async function startTui(fixture, args, options) {
  const terminal = openTerminal(fixture, [process.execPath, PI_CLI_PATH, ...args], options);
  await terminal.waitForText("coder");
  await terminal.waitForText("[Extensions]");
  const submitText = (text) => {
    // Use a bracketed paste, so that no completion list opens and consumes the Enter key.
    terminal.typeText(`\x1b[200~${text}\x1b[201~`);
    terminal.pressKeys("Enter");
  };
  return { ...terminal, submitText };
}
