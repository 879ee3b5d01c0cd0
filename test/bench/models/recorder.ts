// A loopback reverse proxy that records the content, token counts and duration of each completion request.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer, request as requestHttp } from "node:http";
import { request as requestHttps } from "node:https";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { parseCompletion } from "./completion.ts";

/**
 * Forwards every path to the origin of `server.baseUrl`, and appends one line to `logPath` per completion request.
 * Each line includes `labels`. Requests before `startMeasurement()` are logged with `phase: "setup"`.
 */
export async function startRecorder(server, logPath, labels) {
  const upstreamUrl = new URL(server.baseUrl);
  const records = [];
  const pendingRequests = new Set();
  let phase = "setup";
  let isCacheStale = true;

  /** Adds llama.cpp parameters that do not affect sampling: per-chunk token counts, and no reuse of an old cache. */
  function instrumentBody(body) {
    if (!server.isLlamaCpp) return body;
    const cacheOverride = isCacheStale ? { cache_prompt: false } : {};
    isCacheStale = false;
    return { ...body, timings_per_token: true, ...cacheOverride };
  }

  async function forwardRequest(incoming, outgoing) {
    const abortController = new AbortController();
    outgoing.on("close", () => outgoing.writableFinished || abortController.abort());
    const rawBody = await buffer(incoming);
    const isCompletion = incoming.method === "POST" && /\/completions?(\?|$)/.test(incoming.url);
    const body = isCompletion ? JSON.parse(rawBody.toString()) : undefined;
    const payload = isCompletion ? Buffer.from(JSON.stringify(instrumentBody(body))) : rawBody;
    const { host, "transfer-encoding": _, ...clientHeaders } = incoming.headers;
    const headers = {
      ...clientHeaders,
      ...server.headers,
      "content-length": payload.length,
      "accept-encoding": "identity",
    };
    const record = { ...labels, phase, path: incoming.url, startedAt: new Date().toISOString() };
    const startTime = performance.now();
    const chunks = [];
    try {
      const sendRequest = upstreamUrl.protocol === "https:" ? requestHttps : requestHttp;
      const options = { path: incoming.url, method: incoming.method, headers, signal: abortController.signal };
      const upstream = sendRequest(upstreamUrl.origin, { ...options, agent: false });
      upstream.on("error", () => outgoing.destroy());
      const [response] = await once(upstream.end(payload), "response");
      record.status = response.statusCode;
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      response.on("data", (chunk) => chunks.push(chunk));
      await pipeline(response, outgoing);
    } finally {
      if (isCompletion) {
        Object.assign(record, {
          modelMs: Math.round(performance.now() - startTime),
          isAborted: abortController.signal.aborted,
          ...parseCompletion(Buffer.concat(chunks).toString()),
          request: body,
        });
        records.push(record);
        appendFileSync(logPath, `${JSON.stringify(record)}\n`);
      }
    }
  }

  const proxy = createServer((incoming, outgoing) => {
    const pendingRequest = forwardRequest(incoming, outgoing)
      .catch(() => outgoing.destroy())
      .finally(() => pendingRequests.delete(pendingRequest));
    pendingRequests.add(pendingRequest);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");

  return {
    baseUrl: `http://127.0.0.1:${proxy.address().port}${upstreamUrl.pathname}`,
    startMeasurement() {
      phase = "run";
      isCacheStale = true;
    },
    /** Aborts pending requests, and returns the totals of the requests since `startMeasurement()`. */
    async close() {
      proxy.close();
      proxy.closeAllConnections();
      await Promise.all(pendingRequests);
      return sumUsage(records.filter((record) => record.phase === "run"));
    },
  };
}

/** `modelMs` is the union of the request intervals, so time queued behind another request counts once. */
function sumUsage(records) {
  const usage = { requestCount: records.length, uncountedPromptCount: 0, promptTokens: 0, outputTokens: 0, modelMs: 0 };
  let busyUntil = 0;
  for (const record of records.toSorted((left, right) => left.startedAt.localeCompare(right.startedAt))) {
    const startTime = Date.parse(record.startedAt);
    usage.modelMs += Math.max(0, startTime + record.modelMs - Math.max(startTime, busyUntil));
    busyUntil = Math.max(busyUntil, startTime + record.modelMs);
    usage.promptTokens += record.promptTokens ?? 0;
    usage.outputTokens += record.outputTokens;
    if (record.promptTokens === null) usage.uncountedPromptCount++;
  }
  return usage;
}
