import { hash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { get } from "node:http";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { sendHubRequest } from "../../orchestrator/hub/client/socket-client.ts";
import { CLOSE_CODES, MAX_MESSAGE_BYTES, PROTOCOL_VERSION } from "../../orchestrator/hub/protocol/messages.ts";
import { computeFileId } from "../../orchestrator/hub/server/file-cache.ts";
import { startHub as startHubInProcess } from "../../orchestrator/hub/server/hub.ts";
import { MAX_FAILED_PAIRING_ATTEMPTS, PAIRING_CODE_TTL_MS } from "../../orchestrator/hub/server/pairing.ts";
import { createFixture } from "../support/fixtures.ts";
import { connectClient, pairClient, startHub, writeSession } from "./hub.ts";

const WATCH_MESSAGE = { type: "watch", watch: 1, target: { view: "conversations", limit: 10 } };
/** The standard WebSocket close code "Message Too Big". */
const MESSAGE_TOO_BIG_CODE = 1009;

/** Asserts that the hub answers `handshake` with `expectedCode`, and sends no message. */
async function expectRejection(url, handshake, expectedCode) {
  const { closed, messages } = await connectClient(url, handshake);
  expect(await closed).toBe(expectedCode);
  expect(messages).toEqual([]);
}

/** Starts a hub in the test process, which is faster than the CLI and lets a test set the hub's clock. */
async function startInProcessHub() {
  const stateHome = createFixture().root;
  vi.stubEnv("XDG_STATE_HOME", stateHome);
  onTestFinished(await startHubInProcess({ port: 0, getNetworkInterfaces: () => ({}), onListening: () => {} }));
  onTestFinished(() => {
    vi.useRealTimers();
    vi.unstubAllEnvs();
  });
  const [url] = (await sendHubRequest({ type: "status" })).data.urls;
  return { url, devicesFile: join(stateHome, "pi-swarm/hub/devices.json") };
}

async function issuePairingCode() {
  return (await sendHubRequest({ type: "pair" })).text;
}

function createPairHandshake(code) {
  return { type: "pair", code, name: "Phone" };
}

async function sendInvalidCodes(url, count) {
  for (let index = 0; index < count; index++) {
    await expectRejection(url, createPairHandshake("22222-22222"), CLOSE_CODES.badCode);
  }
}

/** Pairs a device with the in-process hub, and returns its token. */
async function pairDevice(url) {
  const client = await connectClient(url, createPairHandshake(await issuePairingCode()));
  return (await client.next("welcome")).token;
}

async function runHubCommand(fixture, ...args) {
  return (await fixture.runCli(["hub", ...args])).all;
}

describe("a pairing code", () => {
  test("is accepted once, ignoring case and separators, below the limit of failed attempts", async () => {
    const { url } = await startInProcessHub();
    await sendInvalidCodes(url, 1);
    const code = await issuePairingCode();
    await sendInvalidCodes(url, MAX_FAILED_PAIRING_ATTEMPTS - 1);
    const client = await connectClient(url, createPairHandshake(code.toLowerCase().replace("-", " ")));
    await client.next("welcome");
    await expectRejection(url, createPairHandshake(code), CLOSE_CODES.badCode);
  });

  test("is rejected after MAX_FAILED_PAIRING_ATTEMPTS invalid codes", async () => {
    const { url } = await startInProcessHub();
    const code = await issuePairingCode();
    await sendInvalidCodes(url, MAX_FAILED_PAIRING_ATTEMPTS);
    await expectRejection(url, createPairHandshake(code), CLOSE_CODES.badCode);
  });

  test("expires after PAIRING_CODE_TTL_MS", async () => {
    const { url } = await startInProcessHub();
    const code = await issuePairingCode();
    vi.setSystemTime(Date.now() + PAIRING_CODE_TTL_MS);
    await expectRejection(url, createPairHandshake(code), CLOSE_CODES.badCode);
  });
});

describe("the hub's server", () => {
  test("rejects a handshake that has an invalid token, type, version or size", async () => {
    const { url } = await startInProcessHub();
    const token = await pairDevice(url);
    const hello = { type: "hello", token };
    await expectRejection(url, { type: "hello", token: "invalid" }, CLOSE_CODES.unpaired);
    await expectRejection(url, { type: "hello", token: hash("sha256", token) }, CLOSE_CODES.unpaired);
    await expectRejection(url, WATCH_MESSAGE, CLOSE_CODES.malformed);
    await expectRejection(url, { ...hello, version: PROTOCOL_VERSION + 1 }, CLOSE_CODES.version);
    await expectRejection(url, { ...hello, padding: "x".repeat(MAX_MESSAGE_BYTES) }, MESSAGE_TOO_BIG_CODE);
  });

  test("rejects a WebSocket that has a foreign Origin or Host header", async () => {
    const { url } = await startInProcessHub();
    const hello = { type: "hello", token: await pairDevice(url) };
    const foreignHost = `example.com:${new URL(url).port}`;
    for (const options of [
      { origin: "http://example.com" },
      { origin: "http://127.0.0.1:1" },
      { origin: undefined },
      { origin: `http://${foreignHost}`, headers: { host: foreignHost } },
    ]) {
      await expect(connectClient(url, hello, options)).rejects.toThrow("403");
    }
  });

  test("serves only the web client's files, and only for an allowed Host header", async () => {
    const { url } = await startInProcessHub();
    const fetchStatusCode = async (path, headers) => {
      const [response] = await once(get(url + path, { headers }), "response");
      response.resume();
      return response.statusCode;
    };
    expect(await fetchStatusCode("/")).toBe(200);
    expect(await fetchStatusCode("/", { host: `example.com:${new URL(url).port}` })).toBe(403);
    expect(await fetchStatusCode("/cli.js")).toBe(404);
  });

  test("stores only the hash of a token, in a private file", async () => {
    const { url, devicesFile } = await startInProcessHub();
    const token = await pairDevice(url);
    const content = readFileSync(devicesFile, "utf8");
    expect(JSON.parse(content)).toMatchObject({ version: 1, devices: [{ tokenSha256: hash("sha256", token) }] });
    expect(content).not.toContain(token);
    expect(statSync(devicesFile).mode & 0o777).toBe(0o600);
    expect(statSync(dirname(devicesFile)).mode & 0o777).toBe(0o700);
  });

  test("disconnects a paired client that sends an oversized message", async () => {
    const fixture = createFixture();
    const hub = await startHub(fixture);
    const client = await pairClient(fixture, hub.url);
    client.send(WATCH_MESSAGE);
    await client.next("view");
    client.send({ ...WATCH_MESSAGE, padding: "x".repeat(MAX_MESSAGE_BYTES) });
    expect(await client.closed).toBe(MESSAGE_TOO_BIG_CODE);
  });
});

describe("a paired client", () => {
  test("receives the complete view, then deltas, and an error for an unknown id", async () => {
    const fixture = createFixture();
    const longText = "x".repeat(300_000);
    writeSession(fixture, "long", [`Say "hi"\\ é\n${longText}`, longText]);
    writeSession(fixture, "named", ["First prompt", longText], { more: [{ type: "session_info", name: "Named" }] });
    fixture.writeFile(join(fixture.agentDir, "sessions/--repo--/invalid.jsonl"), "{ not a session");
    const hub = await startHub(fixture);
    const client = await pairClient(fixture, hub.url);

    client.send(WATCH_MESSAGE);
    const initialView = await client.next("view");
    expect(initialView.rows.map(({ title }) => title.slice(0, 13)).sort()).toEqual(["Named", 'Say "hi"\\ é x']);

    writeSession(fixture, "later", ["Later", "Yes"]);
    const delta = await client.next("view");
    expect(delta).toMatchObject({ rows: [{ title: "Later" }], order: [delta.rows[0].key, ...initialView.order] });
    expect(delta).not.toHaveProperty("head");

    client.send({ type: "watch", watch: 2, target: { view: "conversation", id: "../../auth.json", limit: 1 } });
    expect((await client.next("view failed")).why).toContain("There is no conversation");
  });

  test("receives an error for a command that predates a hub restart or fails validation", async () => {
    const fixture = createFixture();
    const sessionFile = writeSession(fixture, "stored", ["Question", "Reply"]);
    const firstHub = await startHub(fixture);
    const { token, instance: firstInstance } = await pairClient(fixture, firstHub.url);
    await firstHub.stop("SIGKILL");
    const secondHub = await startHub(fixture);
    const client = await connectClient(secondHub.url, { type: "hello", token });
    const { instance: secondInstance } = await client.next("welcome");
    const fetchError = async (id, instance, command) => {
      client.send({ type: "command", id, instance, command });
      return (await client.next("outcome")).outcome.refusal;
    };

    const prompt = { type: "prompt", id: computeFileId(sessionFile), text: "Continue" };
    const oversizedPrompt = { ...prompt, text: "x".repeat(16_001) };
    expect(await fetchError("1", firstInstance, prompt)).toContain("The hub restarted");
    expect(await fetchError("2", secondInstance, oversizedPrompt)).toContain("at most 16000 characters");
    expect(await fetchError("3", secondInstance, { type: "spawn", cwd: "/", model: "a/b" })).toContain("Invalid");
  });
});

describe("pi-swarm hub", () => {
  test("reports a missing hub, a second hub and a port in use", async () => {
    const fixture = createFixture();
    expect(await runHubCommand(fixture, "pair")).toContain("No hub is running");
    const { pid, port } = await startHub(fixture);
    expect(await runHubCommand(fixture, "--loopback", "--port", "0")).toContain(`already running, as process ${pid}`);
    expect(await runHubCommand(createFixture(), "--loopback", "--port", `${port}`)).toContain("is already in use");
  });

  test("revokes devices whether or not a hub is running", async () => {
    const fixture = createFixture();
    const hub = await startHub(fixture);
    const firstClient = await pairClient(fixture, hub.url);
    const secondClient = await pairClient(fixture, hub.url);
    expect(await runHubCommand(fixture, "revoke", "Test")).toContain("Several devices");

    const [firstDeviceId] = /^\w+(?= .*connected now)/.exec(await runHubCommand(fixture, "devices"));
    await runHubCommand(fixture, "revoke", firstDeviceId);
    expect(await firstClient.closed).toBe(CLOSE_CODES.unpaired);
    secondClient.send(WATCH_MESSAGE);
    await secondClient.next("view");

    expect((await hub.stop()).exitCode).toBe(0);
    expect(await runHubCommand(fixture, "revoke", "--all")).toContain("Revoked");
    const restartedHub = await startHub(fixture);
    await expectRejection(restartedHub.url, { type: "hello", token: secondClient.token }, CLOSE_CODES.unpaired);
  });

  test("does not overwrite a devices.json that has a newer format version", async () => {
    const fixture = createFixture();
    const file = fixture.writeFile(join(fixture.stateDir, "hub/devices.json"), { version: 2, devices: {} });
    expect(await runHubCommand(fixture, "revoke", "--all")).toContain("newer pi-swarm");
    expect(JSON.parse(fixture.readFile(file)).version).toBe(2);
  });
});
