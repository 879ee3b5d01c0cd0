import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import which from "which";
import { callReport, callWrite, createReply, listFixtureProcesses, runEpic, writeEpic } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute, createOllamaRoute, createVllmRoute } from "../support/servers.ts";

const FIXED_SOURCE = "export function sum(a, b) {\n  return a + b;\n}\n";
const FIXED_BLOCK = { text: `\`\`\`js\n${FIXED_SOURCE}\`\`\`` };
const replyWithToolFix = (request) =>
  request.turn === 0 ? createReply(callWrite("sum.mjs", FIXED_SOURCE)) : createReply(callReport());

/** Returns the exit code, `isReady`, and each finding under the name of its check. */
async function runDoctor(fixture, options) {
  const { stdout, exitCode } = await fixture.runCli(["doctor", "--json"], options);
  const { isReady, findings } = JSON.parse(stdout);
  return { exitCode, isReady, ...Object.fromEntries(findings.map((finding) => [finding.check, finding])) };
}

/** Writes a mode and a role for each key of `providersByRole`. */
function writeRoles(fixture, providersByRole) {
  const modes = Object.entries(providersByRole).map(([name, provider]) => [name, { provider, modelId: "coder" }]);
  fixture.writeFile(join(fixture.agentDir, "modes.json"), { modes: Object.fromEntries(modes) });
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), {
    roles: Object.fromEntries(modes.map(([name]) => [name, name])),
  });
}

test("a valid configuration is ready, and reports the context window, slots and throughput of the model", async () => {
  const fixture = createFixture({ "package.json": { scripts: { test: "true" } } });
  async function* streamSlowly() {
    for (const word of ["I ", "will ", "read."]) yield await sleep(200, word);
  }
  const script = (request) => ({ ...replyWithToolFix(request), text: streamSlowly() });
  const server = await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 2, contextTokens: 16_384 }) });

  const { stdout, stderr, exitCode } = await fixture.runCli(["doctor"]);
  expect(stderr).toMatch(/requesting a one-line fix.*sent a prompt.*the model is replying/s);
  expect(stdout).toMatch(/^ok +project +.*checked with `npm test`$/m);
  expect(stdout).toMatch(
    /^ok +coder +scripted\/coder fixed a bug, and will use tool calls\n +llama.cpp, context window of 16,384 tokens, 2 slots, [\d,]+ prompt tokens\/s, \d+ output tokens\/s$/m,
  );
  expect(stdout).toMatch(/^ok +planner +Every role uses scripted\/coder, because there is no planner mode/m);
  expect(stdout).toMatch(/^warning +limits .*\n +Fix: .*loginctl enable-linger/m);
  expect(stdout).toMatch(/Ready to run\.$/);
  expect([exitCode, server.requests.length]).toEqual([0, 2]);
  expect(fixture.runGit("status", "--porcelain")).toBe("");
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
});

test("each role's failure is reported with its fix, and the other roles are still tested", async () => {
  const fixture = createFixture();
  const createErrorScript = (status, message) => () => ({ error: { status, message } });
  const serversByProvider = {
    coder: [replyWithToolFix],
    prose: [() => ({ text: '<tool_call>{"name": "read"}</tool_call>' }), createVllmRoute()],
    blocks: [() => FIXED_BLOCK, createVllmRoute()],
    noedit: [() => createReply(callReport())],
    unauthorized: [createErrorScript(401, "Invalid API key")],
    busy: [createErrorScript(503, "Loading model")],
    small: [replyWithToolFix, createOllamaRoute({ contextTokens: 4096 })],
    planner: [replyWithToolFix],
  };
  for (const [provider, [script, route]] of Object.entries(serversByProvider)) {
    const server = await fixture.startServer(script, { provider, route });
    // HTTPS to an HTTP server makes the provider unreachable, and no other process can bind its port.
    if (provider === "planner") fixture.addProvider(provider, server.baseUrl.replace("http:", "https:"), ["coder"]);
  }
  writeRoles(fixture, {
    ...Object.fromEntries(Object.keys(serversByProvider).map((name) => [name, name])),
    typo: "codr",
  });

  const matchFailure = (text, fix) => ({
    status: "failed",
    text: expect.stringMatching(text),
    ...(fix && { fix: expect.stringMatching(fix) }),
  });
  expect(await runDoctor(fixture)).toMatchObject({
    exitCode: 1,
    isReady: false,
    project: { status: "warning", fix: expect.stringContaining('"verify"') },
    coder: { status: "ok", model: { name: "coder/coder", protocol: "tools", windowTokens: 32_768, slots: 1 } },
    prose: matchFailure(/did not fix a one-line bug in 4 attempts/, /stronger model/),
    blocks: { status: "ok", model: { protocol: "text" }, fix: expect.stringContaining("--enable-auto-tool-choice") },
    noedit: matchFailure(/did not fix a one-line bug/),
    unauthorized: matchFailure(/Invalid API key(?!.*doctor)/, /apiKey/),
    busy: matchFailure(/down, busy or still loading/),
    small: matchFailure(/4,096 tokens.*OLLAMA_CONTEXT_LENGTH/),
    planner: matchFailure(/is unreachable.*Start it/),
    typo: matchFailure(/Did you mean coder\/coder\?/),
  });
});

test("runs use the protocol that passed the most recent smoke test", async () => {
  const fixture = createFixture();
  let script = () => FIXED_BLOCK;
  const { requests } = await fixture.startServer((request) => script(request));
  const runEpicAndGetProtocol = async (epic) => {
    writeEpic(fixture, { [epic.slice(-1)]: { body: "Write sum.mjs" } }, { id: epic });
    expect((await runEpic(fixture, [], { epic })).exitCode).toBe(0);
    return requests.at(-1).tools.length > 0 ? "tools" : "text";
  };

  expect([(await runDoctor(fixture)).coder.model.protocol, await runEpicAndGetProtocol("e91c0001")]).toEqual([
    "text",
    "text",
  ]);
  script = replyWithToolFix;
  expect([(await runDoctor(fixture)).coder.model.protocol, await runEpicAndGetProtocol("e91c0002")]).toEqual([
    "tools",
    "tools",
  ]);
});

test("a failed check skips only the checks that depend on it", async () => {
  const fixture = createFixture();
  await fixture.startServer(replyWithToolFix);
  const binDirectory = join(fixture.root, "bin");
  mkdirSync(binDirectory);
  for (const name of ["sh", "bash"]) symlinkSync(which.sync(name), join(binDirectory, name));
  expect(await runDoctor(fixture, { cwd: fixture.home, env: { PATH: binDirectory } })).toMatchObject({
    exitCode: 1,
    git: { status: "failed", text: expect.stringContaining("Install git") },
    project: { status: "skipped", text: "fix git first" },
    fence: { status: "warning", fix: expect.stringContaining("Install bubblewrap") },
    coder: { status: "ok" },
  });

  fixture.writeFile(".pi/swarm.json", { job: 2 });
  fixture.writeFile(".pi/modes.json", "{");
  expect(await runDoctor(fixture)).toMatchObject({
    git: { status: "ok" },
    settings: { status: "failed", text: expect.stringContaining('Did you mean "jobs"?') },
    modes: { status: "failed", text: expect.stringContaining("modes.json") },
    coder: { status: "skipped", text: "fix settings and modes first" },
  });
});
