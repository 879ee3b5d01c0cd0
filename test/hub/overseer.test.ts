import { join } from "node:path";
import { expect, test } from "vitest";
import {
  addSettings,
  buildExtensionArgs,
  createToolCallReply,
  getLastMessageText,
  serveReplies,
  startRpc,
} from "../extensions/pi.ts";
import { getTodoId, hangUntilAborted, listFixtureProcesses, startRun, writeEpic } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";
import { startHub } from "./hub.ts";

/**
 * Starts Pi on a separate scripted model. Returns a function that makes that model call the `overseer` tool, and
 * resolves with the tool result.
 */
async function startOverseer(fixture, args) {
  const { replies, requests } = await serveReplies(fixture, { provider: "supervisor", models: ["supervisor"] });
  const pi = startRpc(fixture, [...args, "--model", "supervisor/supervisor", "--tools", "+overseer"]);
  return async (action, fields) => {
    replies.push(createToolCallReply("overseer", { action, ...fields }));
    await pi.sendPrompt("Continue");
    return getLastMessageText(requests.at(-1));
  };
}

test("the overseer runs two Pi processes concurrently, with separate models and a memory limit", async () => {
  const fixture = createFixture();
  const bothRequestsReceived = Promise.withResolvers();
  const allocateCommand = `node -e "const buffer = Buffer.alloc(600 * 2 ** 20, 1); setInterval(() => buffer, 1000)"; echo exited $?`;
  const server = await fixture.startServer(
    async (request) => {
      // Hold both responses until both requests have arrived, which proves that the sessions run concurrently.
      if (server.requests.length === 2) bothRequestsReceived.resolve();
      await bothRequestsReceived.promise;
      if (getLastMessageText(request) === "Allocate memory")
        return createToolCallReply("bash", { command: allocateCommand });
      return { text: `${request.model} received: ${getLastMessageText(request)}` };
    },
    { models: ["coder", "reasoner"] },
  );
  const modelsFile = join(fixture.agentDir, "models.json");
  const models = JSON.parse(fixture.readFile(modelsFile));
  models.providers.scripted.models[1].reasoning = true;
  fixture.writeFile(modelsFile, models);
  fixture.addProvider("cloud", "https://models.invalid/v1", ["big"]);
  fixture.writeFile(".pi/swarm.json", { memory: "500M" });
  addSettings(fixture, { packages: [PACKAGE_ROOT] });
  const originalSettings = fixture.readFile(join(fixture.agentDir, "settings.json"));
  const callOverseer = await startOverseer(fixture, []);
  expect(await callOverseer("list")).toContain("No hub is running");
  const hub = await startHub(fixture);

  const spawnAgent = async (fields) => /^Started (\w+) on/.exec(await callOverseer("spawn", fields))[1];
  const coderId = await spawnAgent({ model: "scripted/coder", name: "Builder", text: "Build it" });
  const reasonerId = await spawnAgent({ model: "scripted/reasoner", thinking: "high" });
  expect(await callOverseer("read", { id: coderId, wait: 0 })).toContain("still working");
  await callOverseer("prompt", { id: reasonerId, text: "Review it" });
  expect(await callOverseer("read", { id: coderId })).toBe(`${coderId} is idle.\n\ncoder received: Build it`);
  expect(await callOverseer("read", { id: reasonerId })).toContain("reasoner received: Review it");
  expect(server.requests.map(({ body }) => body.reasoning_effort)).toEqual([undefined, "high"]);
  expect(server.requests[0].tools).not.toContain("overseer");
  expect(
    (await callOverseer("list"))
      .split("\n")
      .map((line) => line.split(": ")[1])
      .sort(),
  ).toEqual(["Builder", "Review it"]);

  await callOverseer("prompt", { id: coderId, text: "Allocate memory" });
  expect(await callOverseer("read", { id: coderId })).toMatch(/1 tool call[\s\S]*exited 137/);

  expect(await callOverseer("spawn", { model: "cloud/big" })).toContain("your own model or a local one");
  expect(await callOverseer("spawn", { model: "scripted/coder", thinking: "high" })).toContain(
    "would use scripted/coder (thinking off)",
  );
  expect(await callOverseer("spawn", { cwd: "missing" })).toContain("There is no directory");

  // The hub, the overseer, and a Pi process and a reaper for each of the two sessions.
  await expect.poll(() => listFixtureProcesses(fixture).length).toBe(6);
  expect(await callOverseer("close", { id: coderId })).toContain("Closed");
  await expect.poll(() => listFixtureProcesses(fixture).length).toBe(4);
  await hub.stop("SIGKILL");
  await expect.poll(() => listFixtureProcesses(fixture).length).toBe(1);
  expect(fixture.readFile(join(fixture.agentDir, "settings.json"))).toBe(originalSettings);
});

test("the overseer reads and controls a run", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  await fixture.startServer(hangUntilAborted);
  const callOverseer = await startOverseer(fixture, buildExtensionArgs("overseer"));
  const run = startRun(fixture);
  await Promise.all([startHub(fixture), run.waitForEvent({ type: "attempt_started" })]);
  const [, id] = /^run (\w+), running, 0 of 1 closed/.exec(await callOverseer("list"));
  expect(await callOverseer("read", { id })).toContain(`TODO-${getTodoId("a")} working: a.`);
  expect(await callOverseer("steer", { id, text: "Hurry" })).toContain('steer needs "todo"');
  await callOverseer("steer", { id, todo: `TODO-${getTodoId("a")}`, text: "Hurry" });
  await callOverseer("stop", { id });
  expect((await run.exited).filterEvents({ type: "steered", text: "Hurry" })).toHaveLength(1);
});
