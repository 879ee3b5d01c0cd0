// Starts a real hub on loopback, connects WebSocket clients to it, and writes Pi session files for it to list.
import { once } from "node:events";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import WebSocket from "ws";
import { PROTOCOL_VERSION } from "../../orchestrator/hub/protocol/messages.ts";

export async function startHub(fixture, port = 0) {
  const subprocess = fixture.runCli(["hub", "--loopback", "--port", `${port}`]);
  const earlyExit = subprocess.then(({ all }) => Promise.reject(new Error(`The hub exited before listening: ${all}`)));
  const [line] = await Promise.race([once(createInterface(subprocess.stdout), "line"), earlyExit]);
  const url = line.replace("Listening on ", "");
  const stop = (signal = "SIGTERM") => {
    subprocess.kill(signal);
    return subprocess;
  };
  fixture.onDispose(stop);
  return { url, port: Number(new URL(url).port), pid: subprocess.pid, stop };
}

export async function createPairingLink(fixture) {
  const { stdout } = await fixture.runCli(["hub", "pair"]);
  return /http:\S+/.exec(stdout)[0];
}

/** `next(type)` removes and returns the first unread message of `type`. `closed` resolves with the close code. */
export async function connectClient(url, handshake, options) {
  const socket = new WebSocket(url, { origin: url, ...options });
  const messages = [];
  socket.on("message", (data) => messages.push(JSON.parse(data)));
  const closed = new Promise((resolve) => socket.on("close", resolve));
  const send = (message) => socket.send(JSON.stringify(message));
  const next = async (type) => {
    for (;;) {
      const index = messages.findIndex((message) => message.type === type);
      if (index >= 0) return messages.splice(index, 1)[0];
      if (socket.readyState === socket.CLOSED) {
        throw new Error(`The WebSocket closed with code ${await closed} before a "${type}" message arrived.`);
      }
      await Promise.race([once(socket, "message"), closed]);
    }
  };
  await once(socket, "open");
  if (handshake) send({ version: PROTOCOL_VERSION, ...handshake });
  return { socket, messages, closed, send, next };
}

/** Returns a connected client, with the fields of its `welcome` message. */
export async function pairClient(fixture, url) {
  const [, code] = (await createPairingLink(fixture)).split("=");
  const client = await connectClient(url, { type: "pair", code, name: "Test" });
  return { ...client, ...(await client.next("welcome")) };
}

/** Writes a Pi session file. `texts` alternates between user and assistant messages. `more` entries are appended. */
export function writeSession(fixture, name, texts, { cwd = fixture.repo, model = "coder", more = [] } = {}) {
  const timestamp = new Date().toISOString();
  const usage = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost: { total: 0 } };
  const assistantFields = { api: "openai-completions", provider: "scripted", model, usage, stopReason: "stop" };
  const messages = texts.map((text, index) => {
    const content = [{ type: "text", text }];
    const message =
      index % 2 === 0
        ? { role: "user", content, timestamp: 1 }
        : { role: "assistant", content, ...assistantFields, timestamp: 1 };
    return { type: "message", message };
  });
  const modelChange = { type: "model_change", provider: "scripted", modelId: model };
  const entries = [modelChange, ...messages, ...more].map(({ type, ...fields }, index) => ({
    type,
    id: `e${index}`,
    parentId: index > 0 ? `e${index - 1}` : null,
    timestamp,
    ...fields,
  }));
  const header = { type: "session", version: 3, id: name, timestamp, cwd };
  const lines = [header, ...entries].map((entry) => `${JSON.stringify(entry)}\n`);
  return fixture.writeFile(join(fixture.agentDir, `sessions/--${basename(cwd)}--/${name}.jsonl`), lines.join(""));
}
