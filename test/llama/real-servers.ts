// Real llama.cpp and Ollama servers on loopback, with a real small model. All three are fetched on first use.
import { once } from "node:events";
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { installCondaPackages } from "../support/conda.ts";
import { buildLlamaCpp, convertModel } from "../support/llama-cpp.ts";

export const MODEL_ID = "smollm2";
const TOOLS_TEMPLATE_FILE = join(import.meta.dirname, "tools.jinja");

/** Ollama offers tools only to a model whose template mentions them. This one matches tools.jinja. */
const OLLAMA_TEMPLATE = `<|im_start|>system
{{ .System }}{{ if .Tools }}

You have these tools:
{{ range .Tools }}{{ .Function }}
{{ end }}Call one like this:
<tool_call>
{"name": "...", "arguments": {...}}
</tool_call>{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response><|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
`;

/**
 * Starts llama-server. Without `slots` it uses its default count and a shared KV cache. `routerModels` starts a router that
 * serves the model under each of those names. A null `templateFile` keeps the model's own template.
 * Call `stop()`, or declare the result with `await using`.
 */
export async function startLlama({
  contextTokens = 8192,
  slots,
  routerModels,
  args = [],
  port,
  templateFile = TOOLS_TEMPLATE_FILE,
} = {}) {
  const program = join(await buildLlamaCpp(), "llama-server");
  const modelFile = await convertModel("SmolLM2-360M");
  return startServerProcess({ port, ids: routerModels ?? [MODEL_ID], readyPath: "/health" }, (address, directory) => {
    for (const name of routerModels ?? []) symlinkSync(modelFile, join(directory, `${name}.gguf`));
    const serverArgs = ["--host", address.hostname, "--port", address.port, "--offline", "-c", `${contextTokens}`];
    if (routerModels) serverArgs.push("--models-dir", directory);
    else serverArgs.push("-m", modelFile, "--alias", MODEL_ID);
    if (slots) serverArgs.push("-np", `${slots}`);
    if (templateFile) serverArgs.push("--chat-template-file", templateFile);
    return execa(program, [...serverArgs, ...args], buildProcessOptions(directory));
  });
}

/** Starts Ollama with the model under each of `models`, none of them loaded. `contextTokens` defaults to 4096. */
export async function startOllama({
  contextTokens,
  slots,
  models = [MODEL_ID],
  env = {},
  port,
  size = "360M",
  parameters = [],
} = {}) {
  const modelFile = await convertModel(`SmolLM2-${size}`);
  const serverEnv = { OLLAMA_CONTEXT_LENGTH: contextTokens?.toString(), OLLAMA_NUM_PARALLEL: slots?.toString() };
  const server = await startOllamaProcess({ port, ids: models, env: { ...serverEnv, ...env } });
  try {
    const modelfile = `FROM ${modelFile}\nTEMPLATE """${OLLAMA_TEMPLATE}"""\n${["stop <|im_end|>", ...parameters].map((line) => `PARAMETER ${line}\n`).join("")}`;
    for (const name of models) await server.createModel(name, modelfile);
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}

async function startOllamaProcess({ env = {}, ...options }) {
  const program = join(await installCondaPackages("ollama", "ollama=*=cpu*"), "ollama");
  const runOllama = (args, host, directory) =>
    execa(program, args, buildProcessOptions(directory, { OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1", ...env }));
  const server = await startServerProcess({ ...options, readyPath: "/" }, ({ host }, directory) =>
    runOllama(["serve"], host, directory),
  );
  const createModel = async (name, modelfile, ...args) => {
    writeFileSync(join(server.directory, "Modelfile"), modelfile);
    const result = await runOllama(["create", name, ...args], `127.0.0.1:${server.port}`, server.directory);
    if (result.failed) throw new Error(`ollama create failed:\n${result.all}`);
  };
  return { ...server, createModel };
}

/** A separate HOME isolates the server from the user's models and keys. */
function buildProcessOptions(directory, env) {
  const isolatedEnv = { HOME: directory, PATH: process.env.PATH, ...env };
  return { cwd: directory, env: isolatedEnv, extendEnv: false, stdin: "ignore", all: true, reject: false };
}

async function startServerProcess({ port, ids, readyPath }, spawn) {
  const address = new URL(`http://127.0.0.1:${port ?? (await findFreePort())}`);
  const directory = mkdtempSync(join(tmpdir(), "pisw-server-"));
  const subprocess = spawn(address, directory);
  let result = null;
  const exited = subprocess.then((outcome) => {
    result = outcome;
    rmSync(directory, { recursive: true, force: true });
    return outcome.all;
  });
  while (!(await fetch(new URL(readyPath, address)).catch(() => undefined))?.ok) {
    if (result) throw new Error(`${result.command} exited during startup:\n${result.all}`);
    await sleep(100);
  }
  const baseUrl = `${address.origin}/v1`;
  const models = ids.map((id) => ({ provider: "real", id, baseUrl, contextWindow: 128_000, maxTokens: 16_384 }));
  /** Resolves to the server's log. */
  const stop = () => {
    subprocess.kill();
    return exited;
  };
  return {
    port: Number(address.port),
    baseUrl,
    models,
    model: models[0],
    directory,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

async function findFreePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
