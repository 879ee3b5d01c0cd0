/** Runs smoke tests on one model, and records the first protocol in which it completes a todo. */
import { classifyFailure } from "../child/failures.ts";
import { ModelProfiles } from "../child/model-profiles.ts";
import type { ChildPool } from "../child/pi/process-pool.ts";
import type { Protocol } from "../child/protocol.ts";
import type { InferenceSession, RequestMetrics } from "../inference/interface.ts";
import { ServerPool } from "../inference/server-pool.ts";
import { formatModelName, type ServerKind } from "../models/model.ts";
import { loadModel } from "../models/probe/index.ts";
import type { Role } from "../models/roles.ts";
import type { Launcher } from "../process/launcher.ts";
import type { Settings } from "../settings/settings.ts";
import { getErrorMessage } from "../system/errors.ts";
import { formatCount } from "../system/text.ts";
import { createFailedFinding, type Finding, type ModelMetrics } from "./finding.ts";
import { runSmokeTest, type SmokeTestResult } from "./smoke-test.ts";

export interface ModelSmokeTest {
  /** Has exactly one route: the one to test. */
  readonly role: Role;
  readonly settings: Settings;
  readonly launcher: Launcher;
  readonly children: ChildPool;
  readonly onProgress: (text: string) => void;
  readonly signal: AbortSignal;
}

type TestRun = SmokeTestResult & { readonly protocol: Protocol };

/** A capable model can fail once through sampling, and a run also allows a todo several attempts. */
const ATTEMPTS_PER_PROTOCOL = 2;
const PROTOCOL_NAMES = { tools: "tool calls", text: "fenced code blocks" };
const SERVER_REJECTION_PATTERN = /^(The server refused .*) Run `pi-swarm doctor`/;
/** A shorter duration would measure transport latency instead of the model. */
const MIN_MEASURED_MS = 100;

const STRONGER_MODEL_FIX = "Choose a stronger model with `pi-swarm init`.";
const TOOL_PARSING_FIXES: Readonly<Partial<Record<ServerKind, string>>> = {
  "llama.cpp": "Start llama-server with `--jinja`, and a chat template that supports tools.",
  "llama.cpp router": "Start llama-server with `--jinja`, and a chat template that supports tools.",
  "llama-swap": "Put `--jinja` in the model's cmd in llama-swap's configuration.",
  vllm: "Start vLLM with `--enable-auto-tool-choice` and the model's `--tool-call-parser`.",
};

export async function diagnoseModel(options: ModelSmokeTest): Promise<Finding> {
  const { role, settings, signal } = options;
  const [route] = role.routes;
  try {
    using serverPool = new ServerPool([role], settings.servers, () => {});
    // The model is loaded first, so that the load time is not measured as prefill time.
    options.onProgress("loading");
    await loadModel(route.model, signal);
    using inferenceSession = serverPool.openSession(role);
    const runs = await runSmokeTests(options, inferenceSession);
    const lastRun = runs.at(-1) as TestRun;
    const model: ModelMetrics = {
      name: formatModelName(route.model),
      server: route.capabilities.kind,
      windowTokens: serverPool.getRouteLimits(route).contextTokens ?? route.model.contextWindow,
      slots: serverPool.getRouteLimits(route).slots,
      ...(lastRun.failureReason === undefined && { protocol: lastRun.protocol }),
      ...computeThroughput(runs.flatMap(({ requestMetrics }) => requestMetrics)),
    };
    const { status, text, fix } = assessRuns(runs, route.capabilities.kind);
    return { check: role.name, status, text: `${model.name} ${text}\n${formatModelMetrics(model)}`, fix, model };
  } catch (error) {
    signal.throwIfAborted();
    const rejectionMessage = SERVER_REJECTION_PATTERN.exec(getErrorMessage(error))?.[1];
    if (rejectionMessage === undefined) return createFailedFinding(role.name, error);
    return {
      ...createFailedFinding(role.name, rejectionMessage),
      fix: getRejectionFix(rejectionMessage, route.capabilities.kind),
    };
  }
}

/** Tests the `tools` protocol before `text`, ignoring the stored profile, and stops at the first success. */
async function runSmokeTests(options: ModelSmokeTest, inferenceSession: InferenceSession): Promise<TestRun[]> {
  const profiles = new ModelProfiles();
  const { capabilities } = (await inferenceSession.waitForPlacement(options.signal)).route;
  const protocols: Protocol[] =
    capabilities.supportsToolCalls === false
      ? ["text"]
      : capabilities.kind === "remote"
        ? ["tools"]
        : ["tools", "text"];
  const runs: TestRun[] = [];
  for (const protocol of protocols) {
    for (let attemptCount = 0; attemptCount < ATTEMPTS_PER_PROTOCOL; attemptCount++) {
      options.onProgress(`requesting a one-line fix, with ${PROTOCOL_NAMES[protocol]}`);
      const result = await runSmokeTest({ ...options, inferenceSession, protocol, profiles }).catch(
        (error: unknown): SmokeTestResult => {
          if (protocol === protocols.at(-1) || !isToolsUnsupportedError(getErrorMessage(error))) throw error;
          return {
            failureReason: "the server does not support tool calls",
            hasUsedTools: false,
            requestMetrics: [],
            corrections: [],
          };
        },
      );
      const failureReason =
        result.failureReason ?? (protocol === "tools" && !result.hasUsedTools ? "it wrote code as text" : undefined);
      runs.push({ ...result, failureReason, protocol });
      if (failureReason !== undefined) continue;
      await profiles.setProtocol(inferenceSession.route, protocol);
      return runs;
    }
  }
  return runs;
}

function assessRuns(runs: readonly TestRun[], kind: ServerKind): Omit<Finding, "check"> {
  const { failureReason: lastFailure, protocol, corrections } = runs.at(-1) as TestRun;
  if (lastFailure !== undefined) {
    const hasReplied = runs.some(({ requestMetrics }) => requestMetrics.length > 0);
    const fix = hasReplied ? STRONGER_MODEL_FIX : "The server sent no reply. See its log.";
    return {
      status: "failed",
      text: `did not fix a one-line bug in ${formatCount(runs.length, "attempt")}: ${lastFailure}`,
      fix,
    };
  }
  if (protocol === "text") {
    const cause =
      runs.findLast((run) => run.protocol === "tools")?.failureReason ??
      "its chat template does not support tool calls";
    const text = `fixed a bug, and will use fenced code blocks instead of tools, because ${cause}`;
    return { status: "ok", text, fix: runs[0]?.protocol === "tools" ? TOOL_PARSING_FIXES[kind] : undefined };
  }
  const problem = runs[0]?.failureReason ?? corrections[0];
  if (problem === undefined) return { status: "ok", text: "fixed a bug, and will use tool calls" };
  const fix = "Keep todos small and give each a check, or choose a stronger model.";
  return { status: "warning", text: `fixed a bug, and will use tool calls, but at first ${problem}`, fix };
}

/** Measures prefill on the first request, which has no cached prefix, and generation on the streamed replies. */
function computeThroughput(
  requestMetrics: readonly RequestMetrics[],
): Pick<ModelMetrics, "readTokensPerSecond" | "writeTokensPerSecond"> {
  const computeRate = (tokens: number, durationMs: number): number | undefined =>
    tokens > 0 && durationMs >= MIN_MEASURED_MS ? Number(((tokens * 1000) / durationMs).toPrecision(2)) : undefined;
  const [firstRequest] = requestMetrics;
  const streamedRequests = requestMetrics.filter(
    ({ durationMs, firstTokenMs }) => durationMs - firstTokenMs >= MIN_MEASURED_MS,
  );
  return {
    readTokensPerSecond:
      firstRequest && computeRate(firstRequest.promptTokens - firstRequest.cachedTokens, firstRequest.firstTokenMs),
    writeTokensPerSecond: computeRate(
      streamedRequests.reduce((total, { outputTokens }) => total + outputTokens, 0),
      streamedRequests.reduce((total, { durationMs, firstTokenMs }) => total + durationMs - firstTokenMs, 0),
    ),
  };
}

function formatModelMetrics({
  server,
  windowTokens,
  slots,
  readTokensPerSecond,
  writeTokensPerSecond,
}: ModelMetrics): string {
  const parts = [
    server === "unknown" ? "unknown server" : server,
    `context window of ${formatCount(windowTokens, "token")}`,
    formatCount(slots, "slot"),
    readTokensPerSecond && `${formatCount(readTokensPerSecond, "prompt token")}/s`,
    writeTokensPerSecond && `${formatCount(writeTokensPerSecond, "output token")}/s`,
  ];
  return parts.filter(Boolean).join(", ");
}

function getRejectionFix(rejectionMessage: string, kind: ServerKind): string {
  if (isToolsUnsupportedError(rejectionMessage)) return TOOL_PARSING_FIXES[kind] ?? STRONGER_MODEL_FIX;
  if (/\b40[123]\b|api key/i.test(rejectionMessage))
    return "Correct the provider's apiKey in Pi's models.json, or /login in Pi.";
  return "Correct the model's id, or the provider's baseUrl, which usually ends in /v1, in Pi's models.json.";
}

function isToolsUnsupportedError(message: string): boolean {
  return classifyFailure(message.replace(/^The server refused \S+ /, "")) === "tools unsupported";
}
