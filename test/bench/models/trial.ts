// Runs one measured trial in a fresh repository, and saves its result, requests, output and final state.
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { startRecorder } from "./recorder.ts";
import { createRepository } from "./repository.ts";
import { openServer } from "./server.ts";

/**
 * Calls `setUp(context)`, then the timed `run(context, setUpResult)`, then `score(context, runResult)`.
 * Returns the saved result instead if `options.output` already has one for `labels`.
 */
export async function runTrial(options, { labels, files, setUp, run, score }) {
  const name = Object.values(labels).join(".");
  const directory = join(options.output, name);
  const resultPath = join(directory, "result.json");
  const parameters = { model: options.model, split: options.split, limit: options.limit };
  if (existsSync(resultPath)) return readSavedResult(resultPath, parameters);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });

  // A llama.cpp process that this starts serves one trial only, so its prompt cache starts empty.
  await using server = await openServer(options.model, options.server, join(directory, "server.log"));
  const recorder = await startRecorder(server, join(directory, "requests.jsonl"), labels);
  const fixture = createRepository(files);
  try {
    const context = {
      fixture,
      server: { ...server, baseUrl: recorder.baseUrl },
      reportProgress: (message) => console.error(`[${name}] ${message}`),
      appendLog: (text) => appendFileSync(join(directory, "output.log"), `${text}\n`),
    };
    const setUpResult = await setUp(context);
    recorder.startMeasurement();
    const startTime = performance.now();
    const runResult = await run(context, setUpResult);
    const wallMs = Math.round(performance.now() - startTime);
    const usage = await recorder.close();
    await execa("cp", ["-a", fixture.root, join(directory, "sandbox")], { reject: false });
    const result = { ...labels, parameters, wallMs, ...usage, ...(await score(context, runResult)) };
    writeFileSync(resultPath, `${JSON.stringify(result, null, 2)}\n`);
    return result;
  } finally {
    await recorder.close();
    await fixture.dispose();
  }
}

function readSavedResult(path, parameters) {
  const result = JSON.parse(readFileSync(path, "utf8"));
  const [expected, actual] = [parameters, result.parameters].map((value) => JSON.stringify(value));
  if (actual !== expected) throw new Error(`${path} was measured with ${actual}, not ${expected}. Change --output.`);
  console.error(`Reusing ${path}`);
  return result;
}
