/**
 * Evaluates the turns of one conversation: parses terminal tool calls, counts errors, and selects the next step after
 * each turn, which is a retry, a correction prompt or an outcome.
 */
import type { Placement } from "../inference/interface.ts";
import type { ConversationOptions, ConversationOutcome } from "./conversation-options.ts";
import type { ServerObservations } from "./model-profiles.ts";
import {
  classifyOutputError,
  createLoopError,
  LoopDetector,
  type ModelOutputError,
  UNPARSABLE_CALL,
} from "./output-errors.ts";
import { joinTextParts, type Reply } from "./pi/rpc-messages.ts";
import {
  type ChildResponse,
  CONTINUE_PROMPT,
  isEditingTool,
  type Protocol,
  type RequestOverrides,
  type TerminalTool,
} from "./protocol.ts";
import { RequestPolicy } from "./request-policy.ts";
import { detectOutage, type FailedRequest, recoverFromError } from "./request-recovery.ts";
import type { ToolResult, TurnHost, TurnResult } from "./turn.ts";

type InterruptReason<Result> =
  ConversationOutcome<Result> | { readonly kind: "looping" } | { readonly kind: "steered" };
/** The next prompt, or the outcome of the conversation. */
type NextStep<Result> = string | ConversationOutcome<Result>;

/** The maximum consecutive retries for each kind of transient error. A completed tool call resets all counters. */
const MAX_RETRIES = { correction: 3, stall: 1, error: 2, exit: 5, overflow: 3 };
type TransientErrorKind = keyof typeof MAX_RETRIES;

/** Matches the end of a reply that announces more work. */
const PENDING_WORK_PATTERN = /\b(next|let me|I will|I'll|I need to|now,? I)\b[^.!]*[.!]?\s*$|:\s*$/i;
const MAX_CORRECTIONS = 8;
const MAX_INVALID_RESULTS = 5;
/** After this many code blocks that could not be applied, a small model does better in a new attempt. */
const MAX_INVALID_BLOCKS = 2;
const MAX_REQUESTS = 300;

export class TurnHandler<Result> implements TurnHost<InterruptReason<Result>> {
  activeTimeMs = 0;
  /** Whether a tool call that was not converted from a code block has changed a file or run a command. */
  hasUsedTools = false;
  readonly #options: ConversationOptions<Result>;
  readonly #getProtocol: () => Protocol;
  readonly #terminalToolNames: string;
  readonly #requestPolicy = new RequestPolicy();
  readonly #totals = { requests: 0, corrections: 0, invalidResults: 0 };
  #loopDetector = new LoopDetector();
  #retryCounts: Partial<Record<TransientErrorKind, number>> = {};
  #outcome: ConversationOutcome<Result> | undefined;
  #forcesNextToolCall = false;
  /** The latest request, and the effects of the calls in its reply. */
  #lastRequest = {
    promptTokens: 0,
    wasToolCallForced: false,
    hasFailedEdit: false,
    savedCodeBlockPaths: [] as string[],
  };
  #replyCountAtLastError = Number.POSITIVE_INFINITY;

  constructor(options: ConversationOptions<Result>, getProtocol: () => Protocol) {
    this.#options = options;
    this.#getProtocol = getProtocol;
    this.#terminalToolNames = Object.keys(options.resultParsers).join(" or ");
  }

  /** Whether the model has needed a correction prompt. Server errors do not count. */
  get hasOutputErrors(): boolean {
    return this.#totals.corrections > 0;
  }

  /** Whether a code block of the latest reply was applied as an edit. */
  get hasAppliedCodeBlocks(): boolean {
    return this.#lastRequest.savedCodeBlockPaths.length > 0;
  }

  /** Clears the state that applies to one task prompt. The totals apply to the whole conversation, and are kept. */
  reset(): void {
    this.#loopDetector = new LoopDetector();
    this.#retryCounts = {};
    this.#outcome = undefined;
  }

  checkInterrupt(): InterruptReason<Result> | undefined {
    if (this.#options.steers?.isEmpty === false) return { kind: "steered" };
    if (this.#outcome) return this.#outcome;
    if (this.#totals.requests >= MAX_REQUESTS)
      return createFailure(`it made ${MAX_REQUESTS} requests without finishing`);
    const loopAction = this.#loopDetector.evaluateSteps();
    if (loopAction === "abort") return createFailure(createLoopError(this.#terminalToolNames).description);
    return loopAction && { kind: "looping" };
  }

  prepareRequest(placement: Placement, promptTokens: number): RequestOverrides {
    const { onlyCallsTools, textTask } = this.#options;
    const protocol = this.#getProtocol();
    const canForceToolCall = protocol === "tools" && !this.#getObservations().rejectsToolChoice;
    const forcesToolCall = canForceToolCall && (onlyCallsTools || this.#forcesNextToolCall);
    this.#forcesNextToolCall = false;
    this.#lastRequest = {
      promptTokens,
      wasToolCallForced: forcesToolCall,
      hasFailedEdit: false,
      savedCodeBlockPaths: [],
    };
    const format = textTask.getFormat();
    return this.#requestPolicy.buildOverrides({ placement, protocol, promptTokens, forcesToolCall, format });
  }

  handleTerminalCall(tool: TerminalTool, args: unknown): ChildResponse {
    if (this.#lastRequest.hasFailedEdit)
      return { ok: false, text: "A change that you made in this reply failed. Fix that first." };
    const parsed = this.#options.resultParsers[tool]?.(args) ?? { problem: `Call ${this.#terminalToolNames} instead.` };
    if ("result" in parsed) {
      this.#outcome = { kind: "completed", result: parsed.result };
      return { ok: true, text: "Received." };
    }
    this.#totals.invalidResults++;
    if (this.#totals.invalidResults >= MAX_INVALID_RESULTS)
      this.#outcome = createFailure(`its ${tool} was invalid: ${parsed.problem}`);
    return { ok: false, text: `${parsed.problem} Call ${tool} again.` };
  }

  onReply(): void {
    this.#totals.requests++;
    this.#getObservations().replyCount++;
  }

  onToolResult({ tool, args, text, isError, isBlock }: ToolResult): void {
    const isEdit = isEditingTool(tool);
    this.#lastRequest.hasFailedEdit ||= isError && isEdit;
    if (!isBlock) {
      this.#retryCounts = {};
      this.hasUsedTools ||= !isError && (isEdit || tool === "bash");
    } else if (isError) {
      this.#totals.invalidResults++;
      if (this.#totals.invalidResults >= MAX_INVALID_BLOCKS && this.#getProtocol() === "text")
        this.#outcome = createFailure(`its code could not be applied: ${text}`);
    } else this.#lastRequest.savedCodeBlockPaths.push(String(args.path));
    if (!isBlock || isError) this.#loopDetector.addStep(tool, args, text);
  }

  async selectNextStep(result: TurnResult<InterruptReason<Result>>, signal: AbortSignal): Promise<NextStep<Result>> {
    switch (result.kind) {
      case "interrupted":
        return this.#handleInterrupt(result.reason);
      case "placement lost":
        return CONTINUE_PROMPT;
      case "replied":
        if (this.#getProtocol() === "text") return this.#parseTextReply(result.reply);
        return this.#handleMissingCall(result.reply);
      case "reply aborted":
        this.#requestPolicy.disableThinking();
        if (this.#getProtocol() === "text") return createFailure(result.outputError.description);
        return this.#requestCorrection(result.outputError, true);
      case "deadline exceeded":
        return createFailure(result.reason);
      case "exited":
        return this.#recordRetry("exit", `its Pi process ended: ${result.reason}`);
      case "stalled":
        if (await detectOutage(this.#options.inferenceSession)) return CONTINUE_PROMPT;
        this.#options.observer.onCorrection(result.reason);
        this.#requestPolicy.disableThinking();
        return this.#recordRetry("stall", result.reason);
      case "request failed":
        return this.#handleFailedRequest(result, signal);
    }
  }

  async inferOutcome(): Promise<ConversationOutcome<Result> | undefined> {
    const result = await this.#options.inferResult?.();
    return result === undefined ? undefined : { kind: "completed", result };
  }

  async #handleInterrupt(reason: InterruptReason<Result>): Promise<NextStep<Result>> {
    if (reason.kind === "looping")
      return (await this.inferOutcome()) ?? this.#requestCorrection(createLoopError(this.#terminalToolNames), false);
    if (reason.kind !== "steered") return reason;
    this.#outcome = undefined;
    return (this.#options.steers?.drain() ?? []).join("\n\n");
  }

  #parseTextReply({ content, stopReason }: Reply): NextStep<Result> {
    if (stopReason === "length") return createFailure("its reply was cut off");
    const parsed = this.#options.textTask.parseReply(joinTextParts(content), this.#lastRequest.savedCodeBlockPaths);
    if ("result" in parsed) return { kind: "completed", result: parsed.result };
    const outputError = { description: "its reply was not in the requested form", correctionPrompt: parsed.problem };
    return this.#requestCorrection(outputError, false);
  }

  async #handleMissingCall(reply: Reply): Promise<NextStep<Result>> {
    const { wasToolCallForced, savedCodeBlockPaths } = this.#lastRequest;
    const text = joinTextParts(reply.content);
    const isEmpty = text.trim() === "" && savedCodeBlockPaths.length === 0;
    if (reply.stopReason === "length") this.#requestPolicy.disableThinking();
    else if (wasToolCallForced && isEmpty) this.#getObservations().rejectsToolChoice = true;
    const outputError = classifyOutputError(reply, this.#terminalToolNames, savedCodeBlockPaths);
    const announcesWork = !this.hasOutputErrors && PENDING_WORK_PATTERN.test(text.slice(-300));
    const outcome = outputError.isInterrupted || announcesWork ? undefined : await this.inferOutcome();
    return outcome ?? this.#requestCorrection(outputError, true);
  }

  async #handleFailedRequest(request: FailedRequest, signal: AbortSignal): Promise<NextStep<Result>> {
    const { inferenceSession, profiles, protocol } = this.#options;
    const { replyCount } = this.#getObservations();
    const hasServerRepliedSinceLastError = replyCount > this.#replyCountAtLastError;
    this.#replyCountAtLastError = replyCount;
    const action = await recoverFromError(request, {
      inferenceSession,
      profiles,
      policy: this.#requestPolicy,
      promptTokens: this.#lastRequest.promptTokens,
      wasToolCallForced: this.#lastRequest.wasToolCallForced,
      canUseText: protocol === undefined && this.#getProtocol() === "tools",
      hasServerRepliedSinceLastError,
      signal,
    });
    if (action.kind === "continue") return CONTINUE_PROMPT;
    if (action.kind === "correct") return this.#requestCorrection(UNPARSABLE_CALL, false);
    return this.#recordRetry(action.kind, action.reason);
  }

  #requestCorrection({ description, correctionPrompt }: ModelOutputError, forcesToolCall: boolean): NextStep<Result> {
    this.#totals.corrections++;
    if (this.#totals.corrections > MAX_CORRECTIONS) return createFailure(description);
    const retry = this.#recordRetry("correction", description);
    if (retry !== CONTINUE_PROMPT) return retry;
    this.#forcesNextToolCall = forcesToolCall;
    this.#options.observer.onCorrection(description);
    return correctionPrompt;
  }

  #recordRetry(kind: TransientErrorKind, reason: string): NextStep<Result> {
    const retryCount = (this.#retryCounts[kind] ?? 0) + 1;
    this.#retryCounts[kind] = retryCount;
    return retryCount > MAX_RETRIES[kind] ? createFailure(reason) : CONTINUE_PROMPT;
  }

  #getObservations(): ServerObservations {
    return this.#options.profiles.getObservations(this.#options.inferenceSession.route);
  }
}

function createFailure(reason: string): ConversationOutcome<never> {
  return { kind: "failed", reason };
}
