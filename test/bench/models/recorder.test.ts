import { mkdtempDisposableSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { startScriptedServer } from "../../../orchestrator/demo/scripted-server.ts";
import { startRecorder } from "./recorder.ts";

async function createFixture(script) {
  const directory = mkdtempDisposableSync(join(tmpdir(), "pisw-"));
  const logPath = join(directory.path, "requests.jsonl");
  const upstream = await startScriptedServer({ script, route: (url) => ({ path: url.pathname }) });
  const recorder = await startRecorder(upstream, logPath, { contender: "sample" });
  onTestFinished(async () => {
    await recorder.close();
    await upstream.close();
    directory.remove();
  });
  recorder.startMeasurement();
  const body = JSON.stringify({ model: "coder", messages: [{ role: "user", content: "Hello" }] });
  return {
    recorder,
    postCompletion: () => fetch(`${recorder.baseUrl}/chat/completions`, { method: "POST", body }),
    readRecord: () => JSON.parse(readFileSync(logPath, "utf8")),
  };
}

test("forwards every path, and records completions without their cached tokens", async () => {
  const usage = { prompt: 100, cached: 70, output: 5 };
  const { recorder, postCompletion, readRecord } = await createFixture(() => ({ text: "Hi", usage }));
  expect(await (await fetch(new URL("/props", recorder.baseUrl))).json()).toEqual({ path: "/props" });
  await (await postCompletion()).text();
  expect(await recorder.close()).toMatchObject({ requestCount: 1, promptTokens: 30, outputTokens: 5 });
  expect(readRecord()).toMatchObject({ contender: "sample", reply: "Hi", request: { model: "coder" } });
});

test("propagates a client abort, and counts the chunks streamed before it", async () => {
  const upstreamAbort = Promise.withResolvers();
  async function* streamForever() {
    while (true) yield await sleep(5, "token");
  }
  const { recorder, postCompletion, readRecord } = await createFixture(({ signal }) => {
    signal.addEventListener("abort", upstreamAbort.resolve);
    return { text: streamForever() };
  });
  const reader = (await postCompletion()).body.getReader();
  await reader.read();
  await reader.cancel();
  await upstreamAbort.promise;
  expect((await recorder.close()).outputTokens).toBeGreaterThan(0);
  expect(readRecord()).toMatchObject({ isAborted: true, tokenSource: "chunks", promptTokens: null });
});
