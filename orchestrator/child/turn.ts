/** One turn, from a prompt until the child is idle. It serves the child's requests and enforces the timeouts. */
import prettyMs from "pretty-ms";
import type { Lease, Placement, RequestMetrics } from "../inference/interface.ts";
import { formatModelName } from "../models/model.ts";
import { isProcessingRequest } from "../models/probe/activity.ts";
import { formatCommandResult } from "../process/shell.ts";
import { startTicker } from "../system/clock.ts";
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import type { ConversationOptions } from "./conversation-options.ts";
import { isExpectedModel } from "./failures.ts";
import { EXCESSIVE_TOOL_CALLS, type ModelOutputError, REPETITIVE_OUTPUT, REPLY_TIMEOUT } from "./output-errors.ts";
import type { Child, ChildListener } from "./pi/process.ts";
import { type ChildMessage, joinTextParts, type Reply } from "./pi/rpc-messages.ts";
import {
  CHARS_PER_TOKEN,
  type ChildRequest,
  type ChildResponse,
  getMaxToolResultChars,
  INTERRUPTED_RESPONSE,
  isBlockCall,
  isFailedReply,
  type RequestOverrides,
  type TerminalTool,
} from "./protocol.ts";
import { ReplyMonitor } from "./replies/repetition.ts";
import type { FailedRequest } from "./request-recovery.ts";
import { getStallReason, isActivePhase, type Phase } from "./watchdog.ts";

export type TurnResult<InterruptReason> =
  /** `TurnHost.checkInterrupt` returned `reason`. */
  | { readonly kind: "interrupted"; readonly reason: InterruptReason }
  /** No lease was granted. The session must move to another server, or wait for this one. */
  | { readonly kind: "placement lost" }
  | { readonly kind: "replied"; readonly reply: Reply }
  | ({ readonly kind: "request failed" } & FailedRequest)
  | { readonly kind: "stalled" | "deadline exceeded" | "exited"; readonly reason: string }
  /** The reply was repetitive or too long, and was aborted while it streamed. */
  | { readonly kind: "reply aborted"; readonly outputError: ModelOutputError };

export interface ToolResult {
  readonly tool: string;
  readonly args: Readonly<Record<string, unknown>>;
  readonly text: string;
  readonly isError: boolean;
  /** Whether the call was converted from a code block. */
  readonly isBlock: boolean;
}

/** The state and the decisions that outlast a turn. */
export interface TurnHost<InterruptReason> {
  /** The conversation's total time in active phases. The turn increases it. */
  activeTimeMs: number;
  /** Called before each request, and when the child becomes idle. A defined result ends the turn. */
  checkInterrupt(): InterruptReason | undefined;
  prepareRequest(placement: Placement, promptTokens: number): RequestOverrides;
  handleTerminalCall(tool: TerminalTool, args: unknown): ChildResponse;
  onReply(): void;
  onToolResult(result: ToolResult): void;
}

type TurnOptions = Pick<
  ConversationOptions<unknown>,
  "inferenceSession" | "shell" | "limits" | "observer" | "beforeRequest" | "inspectEdits"
>;
type ResultOrException<InterruptReason> =
  TurnResult<InterruptReason> | { readonly kind: "exception"; readonly error: unknown };

interface ActiveRequest {
  readonly lease: Lease;
  readonly promptTokens: number;
  readonly startedMs: number;
  firstTokenMs?: number;
  readonly monitor: ReplyMonitor;
}

/** A child that is not idle this long after an abort is killed. */
const ABORT_GRACE_MS = 3000;
/** A child that uses more CPU time than this in one tick is not idle. */
const BUSY_CPU_MS = 100;
const LOW_LATENCY_TOOLS = ["read", "write", "edit"];

export class Turn<InterruptReason> implements ChildListener {
  readonly #options: TurnOptions;
  readonly #host: TurnHost<InterruptReason>;
  readonly #child: Child;
  readonly #placement: Placement;
  /** Cancels the running command or the pending lease request when the turn ends. */
  readonly #abortController = new AbortController();
  readonly #settled = Promise.withResolvers<void>();
  readonly #argsByCallId = new Map<string, ToolResult["args"]>();
  readonly #timings = { phaseMs: 0, idleMs: 0, sinceAbortMs: 0, cpuMs: 0 };
  #result: ResultOrException<InterruptReason> | undefined;
  #phase: Phase = { kind: "tool", detail: "" };
  #activeRequest: ActiveRequest | undefined;
  #lastLease: Lease | undefined;
  #lastReply: Reply | undefined;
  #isConfirmingStall = false;
  #pendingResponses: Promise<unknown> = Promise.resolve();

  constructor(options: TurnOptions, host: TurnHost<InterruptReason>, child: Child, placement: Placement) {
    this.#options = options;
    this.#host = host;
    this.#child = child;
    this.#placement = placement;
  }

  /** When this returns or throws, the child is idle or has exited, and no command is running. */
  async run(sendPrompt: (child: Child) => Promise<unknown>, signal: AbortSignal): Promise<TurnResult<InterruptReason>> {
    const onAbort = (): void => {
      this.#abortTurn({ kind: "exception", error: signal.reason });
      void this.#child.kill("it was interrupted");
    };
    signal.addEventListener("abort", onAbort);
    if (signal.aborted) onAbort();
    this.#child.listener = this;
    this.#timings.cpuMs = this.#child.resourceGroup.usage.cpuMs;
    const stopTicker = startTicker((elapsedMs) => this.#checkTimeouts(elapsedMs));
    sendPrompt(this.#child).catch((error: Error) => this.#child.kill(error.message));
    const exitReason = await this.#child.waitUntilSettledOrExited(this.#settled.promise);
    stopTicker();
    signal.removeEventListener("abort", onAbort);
    this.#child.listener = undefined;
    this.#abortController.abort();
    await this.#pendingResponses;
    if (this.#activeRequest) this.#abandonRequest(this.#activeRequest);

    signal.throwIfAborted();
    if (this.#result?.kind === "exception") throw this.#result.error;
    if (this.#result) return this.#result;
    const reason = this.#host.checkInterrupt();
    if (reason !== undefined) return { kind: "interrupted", reason };
    if (exitReason !== undefined) return { kind: "exited", reason: exitReason };
    const reply = this.#lastReply;
    if (reply && !isFailedReply(reply)) return { kind: "replied", reply };
    return { kind: "request failed", message: reply?.errorMessage ?? "Pi sent no request", lease: this.#lastLease };
  }

  onRequest(request: ChildRequest): Promise<ChildResponse> {
    const response = this.#handleChildRequest(request).catch((error: unknown) => {
      if (!this.#abortController.signal.aborted) this.#abortTurn({ kind: "exception", error });
      return INTERRUPTED_RESPONSE;
    });
    this.#pendingResponses = Promise.all([this.#pendingResponses, response]).then(() => {});
    return response;
  }

  onMessage(message: ChildMessage): void {
    this.#timings.idleMs = 0;
    try {
      if (message.type === "message_update") this.#onDelta(message.assistantMessageEvent);
      else if (message.type === "message_end") this.#onReply(message.message);
      else if (message.type === "agent_settled") this.#settled.resolve();
      else if (message.type === "tool_execution_start") {
        this.#argsByCallId.set(message.toolCallId, message.args);
        this.#enterPhase({ kind: "tool", detail: toSingleLine(`${message.toolName} ${message.args.path ?? ""}`, 200) });
      } else if (message.type === "tool_execution_end") {
        const { toolCallId, toolName, result, isError } = message;
        const args = this.#argsByCallId.get(toolCallId) ?? {};
        this.#argsByCallId.delete(toolCallId);
        const text = joinTextParts(result.content);
        this.#host.onToolResult({ tool: toolName, args, text, isError, isBlock: isBlockCall(toolCallId) });
      }
    } catch (error) {
      this.#abortTurn({ kind: "exception", error });
    }
  }

  async #handleChildRequest(request: ChildRequest): Promise<ChildResponse> {
    if (this.#result) return INTERRUPTED_RESPONSE;
    const { signal } = this.#abortController;
    switch (request.kind) {
      case "lease":
        return this.#acquireLease(request.model, request.tokens);
      case "close":
        return this.#host.handleTerminalCall(request.tool, request.args);
      case "inspect": {
        this.#enterPhase({ kind: "command", detail: "check after an edit" });
        const feedback = await this.#options.inspectEdits?.(request.paths, signal);
        this.#enterPhase({ kind: "tool", detail: "" });
        return { ok: true, text: feedback ?? "" };
      }
      case "run": {
        const { shell, limits } = this.#options;
        this.#enterPhase({ kind: "command", detail: toSingleLine(request.command, 200) });
        const result = await shell.run(request.command, { timeoutMs: limits.commandMs, signal });
        this.#enterPhase({ kind: "tool", detail: "" });
        const maxChars = getMaxToolResultChars(this.#placement.contextTokens);
        return { ok: result.passed, text: formatCommandResult(result, maxChars) };
      }
    }
  }

  async #acquireLease(selectedModel: string, promptTokens: number): Promise<ChildResponse> {
    const expectedModel = formatModelName(this.#placement.route.model);
    if (selectedModel !== expectedModel)
      throw new UserError(`Pi could not select model ${expectedModel}. Check its entry in Pi's models.json.`);
    const reason = this.#host.checkInterrupt();
    if (reason !== undefined) this.#result = { kind: "interrupted", reason };
    if (this.#result) return INTERRUPTED_RESPONSE;
    this.#enterPhase({ kind: "queued" });
    const { beforeRequest, inferenceSession } = this.#options;
    await beforeRequest?.(this.#abortController.signal);
    const overrides = this.#host.prepareRequest(this.#placement, promptTokens);
    const lease = await inferenceSession.acquireLease(this.#abortController.signal);
    if (lease === undefined) {
      this.#result ??= { kind: "placement lost" };
      this.#enterPhase({ kind: "tool", detail: "" });
      return INTERRUPTED_RESPONSE;
    }
    this.#lastLease = lease;
    this.#activeRequest = { lease, promptTokens, startedMs: performance.now(), monitor: new ReplyMonitor() };
    this.#enterPhase({ kind: lease.loadsModel ? "loading" : "prefill", tokens: promptTokens });
    return { ok: true, request: overrides };
  }

  #onDelta({ type, delta }: { readonly type: string; readonly delta: string }): void {
    const request = this.#activeRequest;
    if (request === undefined || type === "start") return;
    if (request.firstTokenMs === undefined) this.#enterPhase({ kind: "generating" });
    request.firstTokenMs ??= performance.now() - request.startedMs;
    this.#options.observer.onText?.(delta);
    const repetitionKind = request.monitor.addDelta(type, delta);
    if (!repetitionKind) return;
    const outputError = repetitionKind === "calls" ? EXCESSIVE_TOOL_CALLS : REPETITIVE_OUTPUT;
    this.#abortTurn({ kind: "reply aborted", outputError });
  }

  #onReply(reply: Reply): void {
    const request = this.#activeRequest;
    this.#lastReply = reply;
    this.#activeRequest = undefined;
    this.#enterPhase({ kind: "tool", detail: "" });
    if (request === undefined) return;
    if (isFailedReply(reply)) return void this.#abandonRequest(request);
    const { input, output, cacheRead, cacheWrite } = reply.usage;
    const durationMs = Math.round(performance.now() - request.startedMs);
    const metrics = {
      promptTokens: input + cacheRead + cacheWrite,
      cachedTokens: cacheRead,
      outputTokens: output,
      firstTokenMs: Math.round(request.firstTokenMs ?? durationMs),
      durationMs,
    };
    const toolNames = reply.content.flatMap(({ name }) => name ?? []);
    request.lease.release(metrics, toolNames.length > 0 && toolNames.every((name) => LOW_LATENCY_TOOLS.includes(name)));
    const { route } = this.#placement;
    if (!isExpectedModel(route, reply.responseModel)) {
      throw new UserError(
        `${route.model.baseUrl}: expected a reply from model ${route.model.id}, got ${toSingleLine(reply.responseModel ?? "", 100)}. ` +
          "Turn off the server's fallback, or use that name as the model's id in Pi's models.json.",
      );
    }
    this.#reportReply(metrics);
  }

  /** The server reports no usage for an incomplete reply, which can be long, so the token counts are estimated. */
  #abandonRequest({ lease, promptTokens, startedMs, firstTokenMs, monitor }: ActiveRequest): void {
    lease.release();
    if (firstTokenMs === undefined) return;
    this.#reportReply({
      promptTokens,
      cachedTokens: promptTokens,
      outputTokens: Math.round(monitor.charCount / CHARS_PER_TOKEN),
      firstTokenMs: Math.round(firstTokenMs),
      durationMs: Math.round(performance.now() - startedMs),
      isEstimated: true,
    });
  }

  #reportReply(metrics: RequestMetrics): void {
    this.#host.onReply();
    this.#options.observer.onReply?.(metrics, this.#placement);
  }

  #enterPhase(phase: Phase): void {
    this.#phase = phase;
    this.#timings.phaseMs = 0;
    this.#timings.idleMs = 0;
    this.#options.observer.onPhase(phase);
  }

  #checkTimeouts(elapsedMs: number): void {
    const timings = this.#timings;
    const { shell, limits } = this.#options;
    if (this.#result) {
      timings.sinceAbortMs += elapsedMs;
      if (timings.sinceAbortMs > ABORT_GRACE_MS) void this.#child.kill("it did not stop when told to");
      return;
    }
    if (this.#child.resourceGroup.waitReason ?? shell.resourceGroup.waitReason) return;
    timings.phaseMs += elapsedMs;
    timings.idleMs += elapsedMs;
    const { cpuMs } = this.#child.resourceGroup.usage;
    if (this.#phase.kind === "tool" && cpuMs - timings.cpuMs > BUSY_CPU_MS) timings.idleMs = 0;
    timings.cpuMs = cpuMs;
    if (isActivePhase(this.#phase)) this.#host.activeTimeMs += elapsedMs;
    const stallReason = getStallReason(this.#phase, timings.phaseMs, timings.idleMs, limits);
    if (this.#phase.kind === "generating" && timings.phaseMs > limits.replyMs) {
      this.#abortTurn({ kind: "reply aborted", outputError: REPLY_TIMEOUT });
    } else if (stallReason !== undefined) void this.#confirmStall(stallReason);
    else if (this.#host.activeTimeMs > limits.attemptMs) {
      this.#abortTurn({ kind: "deadline exceeded", reason: `it worked for more than ${prettyMs(limits.attemptMs)}` });
    }
  }

  /** Queries the server first: it sends nothing during prefill, and some servers buffer a whole tool call. */
  async #confirmStall(reason: string): Promise<void> {
    if (this.#isConfirmingStall) return;
    this.#isConfirmingStall = true;
    const phase = this.#phase;
    const mayBeProcessing = this.#activeRequest !== undefined && this.#timings.phaseMs <= this.#options.limits.replyMs;
    const isProcessing = mayBeProcessing && (await isProcessingRequest(this.#placement.route));
    this.#isConfirmingStall = false;
    if (phase !== this.#phase || this.#abortController.signal.aborted) return;
    if (isProcessing) this.#timings.idleMs = 0;
    else this.#abortTurn({ kind: "stalled", reason });
  }

  /** Has no effect if the turn already has a result. */
  #abortTurn(result: ResultOrException<InterruptReason>): void {
    if (this.#result) return;
    this.#result = result;
    this.#abortController.abort();
    this.#child.sendCommand("abort").catch(() => {});
  }
}
