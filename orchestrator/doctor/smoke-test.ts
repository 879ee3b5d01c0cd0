/** The smoke test: a real child fixes a one-line bug in one protocol, and the resulting code is executed. */
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Conversation } from "../child/conversation.ts";
import type { ConversationObserver, PromptContext } from "../child/conversation-options.ts";
import type { ModelProfiles } from "../child/model-profiles.ts";
import type { ChildPool } from "../child/pi/process-pool.ts";
import { buildSystemPrompt, CODING_TOOLS } from "../child/prompts/system-prompt.ts";
import { formatTaskPrompt } from "../child/prompts/task-prompt.ts";
import { buildTextPrompt } from "../child/prompts/text-prompt.ts";
import type { Protocol } from "../child/protocol.ts";
import { createCodingTask } from "../child/results/coding-task.ts";
import { INFERRED_REPORT, parseReport, type Report } from "../child/results/report.ts";
import type { InferenceSession, RequestMetrics } from "../inference/interface.ts";
import type { Launcher } from "../process/launcher.ts";
import { Shell } from "../process/shell.ts";
import type { Settings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { quoteShellArgument } from "../system/text.ts";

export interface SmokeTestOptions {
  readonly inferenceSession: InferenceSession;
  readonly protocol: Protocol;
  readonly profiles: ModelProfiles;
  readonly settings: Settings;
  readonly launcher: Launcher;
  readonly children: ChildPool;
  readonly onProgress: (text: string) => void;
  readonly signal: AbortSignal;
}

export interface SmokeTestResult {
  /** Undefined if the fix works. */
  readonly failureReason: string | undefined;
  /** Whether the edit was made by a tool call instead of a fenced code block. */
  readonly hasUsedTools: boolean;
  readonly requestMetrics: readonly RequestMetrics[];
  readonly corrections: readonly string[];
}

const SOURCE_PATH = "sum.mjs";
const SOURCE = "export function sum(a, b) {\n  return a - b;\n}\n";
const EDIT_TARGETS = [{ path: SOURCE_PATH, isNew: false }];
const TODO = { title: "Fix sum", text: `In ${SOURCE_PATH}, sum(a, b) must return the sum of a and b.` };
const ASSERTION = `import("./${SOURCE_PATH}").then(({ sum }) => assert.deepEqual([sum(2, 3), sum(-1, 8)], [5, 7]))`;
/** Node's permission model prevents the model's code from writing files, spawning processes or using the network. */
const CHECK_COMMAND = [process.execPath, "--permission", "--allow-fs-read=.", "-e", ASSERTION]
  .map(quoteShellArgument)
  .join(" ");
/** The task takes one or two requests. The remainder allows for correction prompts. */
const MAX_REQUESTS = 6;

class RequestLimitError extends Error {}

export async function runSmokeTest(options: SmokeTestOptions): Promise<SmokeTestResult> {
  const { inferenceSession, protocol, profiles, settings, launcher, children, onProgress } = options;
  const cwd = mkdtempSync(join(launcher.sharedTempDirectory, "trial-"));
  writeFileSync(join(cwd, SOURCE_PATH), SOURCE);
  const requestMetrics: RequestMetrics[] = [];
  const corrections: string[] = [];
  const abortController = new AbortController();
  const signal = AbortSignal.any([options.signal, abortController.signal]);
  const beforeRequest = async (): Promise<void> => {
    if (requestMetrics.length >= MAX_REQUESTS)
      abortController.abort(new RequestLimitError(corrections[0] ?? `it made ${MAX_REQUESTS} requests`));
  };
  const observer: ConversationObserver = {
    onPhase: (phase) => {
      if (phase.kind === "prefill") onProgress(`sent a prompt of about ${phase.tokens} tokens`);
      if (phase.kind === "generating") onProgress("the model is replying");
      // A run waits for the server indefinitely, but `doctor` is interactive.
      const { baseUrl } = inferenceSession.route.model;
      if (phase.kind === "server down")
        abortController.abort(
          new UserError(`${baseUrl} is down, busy or still loading. See the server's log, and try again.`),
        );
    },
    onReply: (metrics) => void requestMetrics.push(metrics),
    onCorrection: (correction) => {
      corrections.push(correction);
      onProgress(correction);
    },
  };
  const { stallMs, deadlines } = settings;
  await using stack = new AsyncDisposableStack();
  const resourceGroup = stack.adopt(await launcher.openResourceGroup(), (group) => group.close());
  const shell = new Shell({
    resourceGroup,
    cwd,
    env: { PATH: process.env.PATH ?? "" },
    sandbox: undefined,
    stallMs,
  });
  const isFixed = async (): Promise<boolean> =>
    (await shell.run(CHECK_COMMAND, { timeoutMs: deadlines.checkMs, signal: options.signal })).passed;
  const conversation = new Conversation<Report>({
    pool: children,
    profiles,
    protocol,
    inferenceSession,
    shell,
    cwd,
    observer,
    sessionFile: `${cwd}.jsonl`,
    writable: [],
    // The shell has no sandbox, so the model is offered no tool that runs a command.
    tools: CODING_TOOLS.filter((tool) => tool !== "bash"),
    limits: { stallMs, ...deadlines },
    editTargets: EDIT_TARGETS,
    protectedPaths: [],
    expectsEdits: true,
    beforeRequest,
    resultParsers: { report: parseReport },
    textTask: createCodingTask({
      taskText: TODO.text,
      targets: EDIT_TARGETS,
      acceptsProse: false,
      getFailureCount: () => 1,
    }),
    inferResult: async () => ((await isFixed()) ? INFERRED_REPORT : undefined),
    // A new first line prevents a prompt cache hit, which would inflate the prefill rate.
    buildSystemPrompt: (context) =>
      `Session ${cwd.slice(-6)}.\n${buildSystemPrompt("work", { instructions: "", shared: "" }, context)}`,
  });
  const outcome = await conversation
    .runUntilResult((context) => buildPrompt(cwd, context), signal)
    .catch((error: unknown) => {
      if (error instanceof RequestLimitError) return { kind: "failed", reason: error.message } as const;
      throw error;
    });
  const reason = outcome.kind === "failed" ? outcome.reason : "it reported completion, but the bug is not fixed";
  return {
    failureReason: (await isFixed()) ? undefined : reason,
    hasUsedTools: conversation.hasUsedTools,
    requestMetrics,
    corrections,
  };
}

function buildPrompt(cwd: string, { contextTokens, protocol }: PromptContext): string | Promise<string> {
  const task = { todo: TODO, workspacePath: cwd, checkout: cwd };
  if (protocol === "tools")
    return formatTaskPrompt(
      { ...task, ancestors: [], dependencies: [], earlierFailures: [], checks: [] },
      contextTokens,
    );
  const files = { targets: EDIT_TARGETS, referencePaths: [] };
  return buildTextPrompt({ ...task, ...files, fileListing: "", failureOutput: "" }, contextTokens);
}
