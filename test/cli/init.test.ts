// Every command passes --server, so that no test probes the default ports of the developer's machine.
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startScriptedServer } from "../../orchestrator/demo/scripted-server.ts";
import { listDefaultAddresses } from "../../orchestrator/models/setup/discover.ts";
import { createFixture } from "../support/fixtures.ts";
import {
  createLlamaCppRoute,
  createLlamaSwapRoute,
  createOllamaRoute,
  startServerWithKey,
} from "../support/servers.ts";
import { CLI_PATH } from "../support/test-fixture.ts";
import { openTerminal } from "../support/tmux.ts";

async function createInitFixture(...routes) {
  const fixture = createFixture();
  const servers = await Promise.all(
    routes.map((route) => startScriptedServer({ route, script: () => ({ text: "Ready" }) })),
  );
  for (const server of servers) fixture.onDispose(() => server.close());
  const args = ["init", "--server", ...servers.map(({ port }) => `${port}`)];
  const modelsPath = join(fixture.agentDir, "models.json");
  const modesPath = join(fixture.agentDir, "modes.json");
  const readSavedModes = () => JSON.parse(fixture.readFile(modesPath)).modes;
  return {
    fixture,
    servers,
    args,
    modelsPath,
    modesPath,
    readSavedModes,
    runInit: (...extraArgs) => fixture.runCli([...args, ...extraArgs]),
  };
}

test("init selects a single model without a prompt, configures it for Pi, and is idempotent", async () => {
  const { fixture, runInit, modelsPath, readSavedModes } = await createInitFixture(
    createLlamaCppRoute({ model: "qwen.gguf", contextTokens: 4096 }),
  );
  const { exitCode, stdout } = await runInit();
  expect(exitCode).toBe(0);
  expect(stdout).toContain("llama-cpp/qwen.gguf  (llama.cpp, loaded, 1 slot, 4,096 tokens)");
  expect(stdout).toContain("Restart llama-server with `-c 32768");
  expect(readSavedModes()).toEqual({ coder: { provider: "llama-cpp", modelId: "qwen.gguf" } });
  expect((await fixture.runPi(["-p", "--model", "llama-cpp/qwen.gguf", "Hi"])).stdout).toBe("Ready");
  const originalContent = fixture.readFile(modelsPath);
  await runInit();
  expect(fixture.readFile(modelsPath)).toBe(originalContent);
});

test("init preserves existing configuration, reuses the user's provider, and loads no model", async () => {
  const loadedModels = [];
  const capabilities = { big: ["completion", "tools", "thinking"], embed: ["embedding"] };
  const route = createOllamaRoute({
    models: ["small:7b", "big", "embed", "paid:cloud"],
    loaded: loadedModels,
    capabilities,
  });
  const { fixture, servers, runInit, modelsPath, modesPath, readSavedModes } = await createInitFixture(route);
  const userProvider = {
    baseUrl: `http://localhost:${servers[0].port}/v1/`,
    api: "openai-completions",
    apiKey: "$KEY",
    models: [{ id: "small:7b", maxTokens: 99 }],
  };
  fixture.writeFile(modelsPath, `// Mine\n${JSON.stringify({ providers: { mine: userProvider } }, null, 2)}`);
  fixture.writeFile(modesPath, { modes: { fast: { color: "accent" }, planner: { thinkingLevel: "high" } } });
  const { stdout } = await runInit("--coder", "small:7b", "--planner", "big");
  expect(stdout).toContain("mine/embed:latest cannot be used: the model does not generate text");
  expect(stdout).not.toContain("paid");
  expect(JSON.parse(fixture.readFile(modelsPath).split("// Mine")[1]).providers).toEqual({
    mine: { ...userProvider, models: [...userProvider.models, { id: "big:latest", reasoning: true }] },
  });
  expect(readSavedModes()).toEqual({
    fast: { color: "accent" },
    planner: { thinkingLevel: "high", provider: "mine", modelId: "big:latest" },
    coder: { provider: "mine", modelId: "small:7b" },
  });
  expect(loadedModels).toEqual([]);
});

test("init omits a model that a local server proxies to another host", async () => {
  const { runInit, readSavedModes } = await createInitFixture(
    createOllamaRoute({
      models: ["hosted-coder", "coder:CLOUD", "small"],
      remoteHosts: { "hosted-coder": "https://example.com" },
    }),
    createLlamaSwapRoute({ models: ["peer-coder"], metadata: { "peer-coder": { type: "peer", peerID: "p" } } }),
  );
  expect((await runInit("--yes")).stdout).not.toMatch(/-coder|CLOUD/);
  expect(readSavedModes().coder.modelId).toBe("small:latest");
});

test("a server's key is requested, saved verbatim, and sent to no other server", async () => {
  const { fixture, modelsPath } = await createInitFixture();
  await using server = await startServerWithKey(createLlamaCppRoute({ slots: 2 }), "secret");
  await using otherServer = await startServerWithKey(createLlamaCppRoute(), "other");
  const runInit = (...args) => fixture.runCli(["init", "--server", server.baseUrl, ...args]);
  expect(await runInit()).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(/HTTP 401.*--api-key/) });
  expect((await runInit(otherServer.baseUrl, "--api-key", "secret")).stderr).toContain("exactly one --server");
  expect((await runInit("--api-key", "$UNSET_KEY")).stderr).toContain("unset variable");

  expect((await runInit("--api-key", "!echo secret")).stdout).toContain("loaded, 2 slots");
  expect(JSON.parse(fixture.readFile(modelsPath)).providers["llama-cpp"].apiKey).toBe("!echo secret");
  expect(statSync(modelsPath).mode & 0o777).toBe(0o600);
  const { stdout } = await runInit(otherServer.baseUrl);
  expect(stdout).toContain("loaded, 2 slots");
  expect(stdout).toContain(`${otherServer.baseUrl} requires a valid API key`);
  expect(new Set(otherServer.receivedHeaders.map(({ authorization }) => authorization))).toEqual(new Set([undefined]));
});

test("init suggests single-model mode when two models do not fit together", async () => {
  const oversizedModels = { models: ["a", "b"], loaded: ["a", "b"], sizes: { a: 2 ** 45, b: 2 ** 45 } };
  const { runInit } = await createInitFixture(createOllamaRoute(oversizedModels));
  expect((await runInit("--coder", "a", "--planner", "b")).stdout).toMatch(/need 64 TB together.*--single-model/);
  expect((await runInit("--coder", "a", "--planner", "a")).stdout).not.toContain("--single-model");
});

test("invalid input exits 2 with a suggested fix, and writes nothing", async () => {
  const { fixture, servers, runInit, modelsPath, modesPath } = await createInitFixture(
    createLlamaCppRoute(),
    createLlamaCppRoute(),
  );
  const runExpectingError = async (...args) => {
    const { exitCode, stderr } = await runInit(...args);
    expect([exitCode, fixture.pathExists(modelsPath)]).toEqual([2, false]);
    return stderr;
  };
  expect(await runExpectingError()).toContain("Select one with --coder, or accept llama-cpp/coder with --yes");
  expect(await runExpectingError("--coder", "coder")).toContain("Choose from llama-cpp/coder, llama-cpp-2/coder");
  expect(await runExpectingError("--coder", "nope")).toContain("No usable model is named nope");
  expect(await runExpectingError("--server", "not an address")).toContain("is not an address on this machine");
  await Promise.all(servers.map((server) => server.close()));
  expect(await runExpectingError()).toContain(`Found no usable model at 127.0.0.1:${servers[0].port}`);
  fixture.writeFile(modesPath, "{ broken");
  expect(await runExpectingError()).toContain("modes.json:1 is not valid JSON");
});

test("in a terminal init prompts for the models, and cancelling a prompt changes nothing", async () => {
  const { fixture, args, modelsPath, readSavedModes } = await createInitFixture(
    createOllamaRoute({ models: ["thinker:32b", "qwen-coder:7b"] }),
  );
  const startInitInTerminal = async () => {
    const terminal = openTerminal(fixture, [
      "sh",
      "-c",
      '"$@"; echo "exit $?"; cat',
      "sh",
      process.execPath,
      CLI_PATH,
      ...args,
    ]);
    await terminal.waitForText("Coder [ollama/qwen-coder:7b]:");
    return terminal;
  };
  for (const key of ["C-c", "C-d"]) {
    const cancelledTerminal = await startInitInTerminal();
    cancelledTerminal.pressKeys(key);
    await cancelledTerminal.waitForText(/Nothing was changed.\s+exit 130/);
    expect(fixture.pathExists(modelsPath)).toBe(false);
  }
  const terminal = await startInitInTerminal();
  terminal.pressKeys("Enter");
  await terminal.waitForText("Planner [ollama/qwen-coder:7b]:");
  terminal.pressKeys("9", "Enter");
  await terminal.waitForText("Type a number from 1 to 2");
  terminal.pressKeys("1", "Enter");
  await terminal.waitForText("exit 0");
  expect(readSavedModes()).toMatchObject({ coder: { modelId: "qwen-coder:7b" }, planner: { modelId: "thinker:32b" } });
});

test("without --server, the addresses are Pi's local providers, $OLLAMA_HOST and the default ports", () => {
  const providers = { a: { baseUrl: "http://localhost:8080/v1" }, cloud: { baseUrl: "https://api.example.com/v1" } };
  expect(listDefaultAddresses(providers, "gpu-box").map((address) => new URL(address).host)).toEqual([
    "localhost:8080",
    "gpu-box:11434",
    ...[9931, 11434, 1234, 8000, 30000, 5000, 5001].map((port) => `127.0.0.1:${port}`),
  ]);
});
