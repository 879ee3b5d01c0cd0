// Starts llama.cpp, or connects to a model server that is already running.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { parse as parseJsonc } from "jsonc-parser";
import { buildLlamaCpp, convertModel } from "../../support/llama-cpp.ts";

const README_SERVER_FLAGS = ["-c", "32768", "-np", "1", "-sps", "0"];
const DEFAULT_CONTEXT_WINDOW = 32_768;
const STARTUP_TIMEOUT_MS = 300_000;
const POLL_INTERVAL_MS = 250;

/** The sampling parameters in each model card. Only the peers receive them: pi-swarm runs with its defaults. */
export const MODEL_CARD_SAMPLING = {
  "SmolLM3-3B": { temperature: 0.6, top_p: 0.95 },
  "SmolLM2-1.7B": { temperature: 0.2, top_p: 0.9 },
};

/** `model` is a key of `MODEL_CARD_SAMPLING` or `provider/id`. With `serverUrl`, no server is started. */
export async function openServer(model, serverUrl, logPath) {
  const config = model in MODEL_CARD_SAMPLING ? { sampling: MODEL_CARD_SAMPLING[model] } : await readUserModel(model);
  const externalUrl = serverUrl ?? config.baseUrl;
  const { url, stop } = externalUrl ? { url: externalUrl, stop: () => {} } : await startLlamaCpp(model, logPath);
  const baseUrl = new URL(url).pathname === "/" ? new URL("/v1", url).href : url.replace(/\/$/, "");
  const props = await fetchJson(new URL("/props", baseUrl), config.headers);
  const modelId = config.modelId ?? (await fetchJson(`${baseUrl}/models`))?.data?.[0]?.id;
  if (!modelId) throw new Error(`GET ${baseUrl}/models failed or listed no model.`);
  return {
    baseUrl,
    modelId,
    headers: config.headers,
    contextWindow: config.contextWindow ?? DEFAULT_CONTEXT_WINDOW,
    isLlamaCpp: props?.default_generation_settings !== undefined,
    peerParams: { ...config.sampling, reasoning_effort: "none", chat_template_kwargs: { enable_thinking: false } },
    [Symbol.asyncDispose]: stop,
  };
}

/** Returns undefined if the request fails. */
async function fetchJson(url, headers) {
  const response = await fetch(url, { headers }).catch(() => undefined);
  return response?.ok ? response.json().catch(() => undefined) : undefined;
}

async function readUserModel(model) {
  const path = join(process.env.PI_CODING_AGENT_DIR || join(homedir(), ".pi/agent"), "models.json");
  const [, providerName, modelId] = model.match(/^([^/]+)\/(.+)$/) ?? [];
  if (!modelId) {
    throw new Error(`--model: expected ${Object.keys(MODEL_CARD_SAMPLING).join(", ")} or provider/id, got ${model}.`);
  }
  const provider = parseJsonc(readFileSync(path, "utf8")).providers?.[providerName];
  const entry = provider?.models?.find(({ id }) => id === modelId);
  if (!entry) throw new Error(`--model: ${path} does not list ${model}.`);
  const piCli = join(import.meta.dirname, "../../../node_modules/.bin/pi");
  const apiKey = await execa(piCli, ["auth", "print-api-key", "--provider", providerName], { reject: false });
  return {
    baseUrl: entry.baseUrl ?? provider.baseUrl,
    modelId,
    contextWindow: entry.contextWindow,
    sampling: entry.samplingParams,
    headers: apiKey.failed ? {} : { authorization: `Bearer ${apiKey.stdout}` },
  };
}

async function findFreePort() {
  await using listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  return listener.address().port;
}

async function startLlamaCpp(model, logPath) {
  const executable = join(await buildLlamaCpp(), "llama-server");
  const modelPath = await convertModel(model);
  const port = await findFreePort();
  const log = { file: logPath, append: true };
  const args = ["-m", modelPath, ...README_SERVER_FLAGS, "--port", `${port}`];
  const subprocess = execa(executable, args, { stdout: log, stderr: log, buffer: false, reject: false });
  let hasExited = false;
  const exit = subprocess.then(() => {
    hasExited = true;
  });
  const stop = async () => {
    subprocess.kill();
    await exit;
  };
  const url = `http://127.0.0.1:${port}`;
  const deadline = Date.now() + STARTUP_TIMEOUT_MS;
  while (!(await fetchJson(`${url}/health`))) {
    if (hasExited || Date.now() > deadline) {
      await stop();
      throw new Error(`llama-server exited or was not healthy within ${STARTUP_TIMEOUT_MS} ms. See ${logPath}.`);
    }
    await sleep(POLL_INTERVAL_MS);
  }
  return { url, stop };
}
