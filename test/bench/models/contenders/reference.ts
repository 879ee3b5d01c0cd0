// The plain-text reference. It has no agent loop and no feedback: each sample is one request with the same prompt.
import { request as requestHttp } from "node:http";
import { text } from "node:stream/consumers";
import { parseCompletion } from "../completion.ts";
import { discardChanges, runCheck } from "../repository.ts";
import { formatTask, runTodosInOrder } from "./sequential.ts";
import { spliceFunctions } from "./splice.ts";

const MAX_SAMPLES = 4;
const MAX_REPLY_TOKENS = 400;

/** By `todo.kind`: what the prompt requests, and how the reply's code combines with the file's content. */
const EDIT_STRATEGIES = {
  // The second definition overrides the stub, whose imports and helper functions remain.
  stub: { request: "the completed function", apply: (source, code) => `${source}\n\n${code}` },
  create: { request: "the complete file", apply: (_source, code) => code },
  extend: { request: "only the new function", apply: spliceFunctions },
  fix: { request: "only the corrected function", apply: spliceFunctions },
};

export const reference = {
  setUp() {},

  run(context, suite) {
    const { fixture, server } = context;
    return runTodosInOrder(context, suite, async (todo, signal) => {
      const { request, apply } = EDIT_STRATEGIES[todo.kind];
      const source = fixture.pathExists(todo.path) ? fixture.readFile(todo.path) : "";
      const listing = source && `${todo.path}:\n\`\`\`\n${source.trim()}\n\`\`\`\n\n`;
      const prompt = `${listing}${formatTask(todo)}\n\nReply with ${request} in one fenced code block, and nothing else.`;
      for (let sampleCount = 0; sampleCount < MAX_SAMPLES && !signal.aborted; sampleCount++) {
        const reply = await fetchReply(server, prompt, signal);
        const code = reply.match(/```[^\n]*\n(.*?)(?:\n```|$)/s)?.[1] ?? reply;
        fixture.writeFile(todo.path, apply(source, `${code}\n`));
        const check = await runCheck(fixture, todo.check);
        if (check.hasPassed) return check;
        discardChanges(fixture);
      }
      return { hasPassed: false };
    });
  },
};

/** Returns "" if `signal` aborts. It uses node:http because `fetch` times out during a prefill of over 300 seconds. */
async function fetchReply(server, prompt, signal) {
  const body = {
    model: server.modelId,
    messages: [{ role: "user", content: prompt }],
    max_tokens: MAX_REPLY_TOKENS,
    stream: true,
    stream_options: { include_usage: true },
    ...server.peerParams,
  };
  const url = `${server.baseUrl}/chat/completions`;
  const options = { method: "POST", headers: { "content-type": "application/json" }, signal };
  try {
    const response = await new Promise((resolve, reject) => {
      requestHttp(url, options, resolve).on("error", reject).end(JSON.stringify(body));
    });
    const responseBody = await text(response);
    if (response.statusCode !== 200) throw new Error(`POST ${url} returned ${response.statusCode}: ${responseBody}`);
    return parseCompletion(responseBody).reply;
  } catch (error) {
    if (signal.aborted) return "";
    throw error;
  }
}
