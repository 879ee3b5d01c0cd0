/**
 * One conversation with a model, from the task prompt to a result. It selects the protocol, and runs turns on pooled
 * Pi processes until its `TurnHandler` returns an outcome.
 */
import type { Placement } from "../inference/interface.ts";
import { MIN_CONTEXT_TOKENS } from "../models/probe/index.ts";
import type { ConversationOptions, ConversationOutcome, Prompt, PromptContext } from "./conversation-options.ts";
import type { Child } from "./pi/process.ts";
import { countPrompts, resetSession, startTurn } from "./pi/session-file.ts";
import { type ChildConfig, CONTINUE_PROMPT, type Protocol } from "./protocol.ts";
import { Turn } from "./turn.ts";
import { TurnHandler } from "./turn-handler.ts";

export type * from "./conversation-options.ts";

export class Conversation<Result> {
  readonly #options: ConversationOptions<Result>;
  readonly #handler: TurnHandler<Result>;
  #contextTokens: number = MIN_CONTEXT_TOKENS;
  #protocol: Protocol | undefined;
  #hasRecordedToolUse = false;

  constructor(options: ConversationOptions<Result>) {
    this.#options = options;
    this.#handler = new TurnHandler(options, () => this.protocol);
  }

  /** The protocol of the latest turn, or the expected protocol of the first turn. */
  get protocol(): Protocol {
    return this.#protocol ?? this.#selectProtocol();
  }

  get hasOutputErrors(): boolean {
    return this.#handler.hasOutputErrors;
  }

  get hasUsedTools(): boolean {
    return this.#handler.hasUsedTools;
  }

  /** Before the first turn, `contextTokens` is `MIN_CONTEXT_TOKENS`. */
  get promptContext(): PromptContext {
    return { protocol: this.protocol, contextTokens: this.#contextTokens };
  }

  /** Runs turns until the model produces a result, or the retries are exhausted. */
  async runUntilResult(prompt: Prompt, signal: AbortSignal): Promise<ConversationOutcome<Result>> {
    this.#handler.reset();
    const outcome = await this.#runTurns(prompt, signal);
    if (this.protocol !== "tools") return outcome;
    await this.#recordToolUse();
    return outcome.kind === "failed" ? ((await this.#handler.inferOutcome()) ?? outcome) : outcome;
  }

  async #runTurns(prompt: Prompt, signal: AbortSignal): Promise<ConversationOutcome<Result>> {
    const { pool, sessionFile, cwd, observer, inferenceSession } = this.#options;
    let child: Child | undefined;
    let nextPrompt = prompt;
    try {
      for (;;) {
        const placement = await this.#waitForPlacement(signal);
        const previousProtocol = this.#protocol;
        this.#protocol = this.#selectProtocol();
        const hasProtocolChanged = previousProtocol !== undefined && previousProtocol !== this.#protocol;
        // A session that has no reply yet restarts with the task prompt of the new protocol.
        const isRestart = hasProtocolChanged && resetSession(sessionFile);
        if (isRestart) nextPrompt = prompt;
        const context = this.promptContext;
        const text: string = typeof nextPrompt === "string" ? nextPrompt : await nextPrompt(context);
        const opensSession = isRestart || !child?.isAlive;
        if (!child?.isAlive) child = await pool.acquire(inferenceSession.role.extensions, signal);
        observer.onChildChange?.(child.resourceGroup);
        const promptCount = countPrompts(sessionFile);
        const request = {
          sessionFile,
          cwd,
          opensSession,
          childConfig: this.#buildChildConfig(placement, context),
          text,
        };
        const turn = new Turn(this.#options, this.#handler, child, placement);
        const turnResult = await turn.run((turnChild) => startTurn(turnChild, request), signal);
        const nextStep = await this.#handler.selectNextStep(turnResult, signal);
        if (typeof nextStep !== "string") return nextStep;
        const isPromptLost = nextStep === CONTINUE_PROMPT && countPrompts(sessionFile) === promptCount;
        nextPrompt = isPromptLost ? text : nextStep;
      }
    } finally {
      inferenceSession.suspend();
      observer.onChildChange?.(undefined);
      if (child) pool.release(child);
    }
  }

  async #waitForPlacement(signal: AbortSignal): Promise<Placement> {
    const { inferenceSession, observer } = this.#options;
    if (inferenceSession.isServerDown) observer.onPhase({ kind: "server down" });
    else observer.onPhase({ kind: inferenceSession.needsSwap ? "queued" : "starting" });
    const placement = await inferenceSession.waitForPlacement(signal);
    this.#contextTokens = placement.contextTokens;
    observer.onPhase({ kind: "starting" });
    return placement;
  }

  /** A conversation that has used tools keeps the tools protocol, even if the model's profile has since changed. */
  #selectProtocol(): Protocol {
    const { inferenceSession, protocol, profiles } = this.#options;
    if (this.hasUsedTools && inferenceSession.route.capabilities.supportsToolCalls !== false) return "tools";
    return protocol ?? profiles.selectProtocol(inferenceSession.route);
  }

  /** Updates the model's tool score, at most once. A conversation that had only server errors is inconclusive. */
  async #recordToolUse(): Promise<void> {
    const { expectsEdits, protocol, isRetry, profiles, inferenceSession } = this.#options;
    const hasFailed = this.hasOutputErrors || this.#handler.hasAppliedCodeBlocks;
    const isConclusive = this.hasUsedTools || (hasFailed && !isRetry);
    if (!expectsEdits || protocol || !isConclusive || this.#hasRecordedToolUse) return;
    this.#hasRecordedToolUse = true;
    await profiles.recordToolUse(inferenceSession.route, this.hasUsedTools);
  }

  #buildChildConfig({ route }: Placement, context: PromptContext): ChildConfig {
    const options = this.#options;
    return {
      ...context,
      provider: route.model.provider,
      modelId: route.model.id,
      thinkingLevel: route.thinkingLevel,
      systemPrompt: options.buildSystemPrompt(context),
      tools: [...new Set([...options.tools, ...Object.keys(options.resultParsers)])],
      offersExtensionTools: options.inferenceSession.role.tools === undefined,
      writable: options.writable,
      editTargets: context.protocol === "text" || options.expectsEdits ? options.editTargets : undefined,
      protectedPaths: options.protectedPaths,
    };
  }
}
