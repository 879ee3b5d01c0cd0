/**
 * Prompts the model again after it stops, for /goal and /loop, until a limit, an error or an abort.
 * Only appends messages and never changes the system prompt, so the server's prompt cache stays valid.
 */
import type {
  ExtensionAPI,
  ExtensionCommandContext,
  ExtensionContext,
  SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { formatCount } from "../../orchestrator/system/text.ts";

export interface ContinuationPolicy {
  /** The name of the slash command that owns the policy. */
  readonly name: string;
  /** Returns the model's instructions if the continuation is active at the end of `branch`, and otherwise undefined. */
  getActiveInstructions(branch: readonly SessionEntry[]): string | undefined;
  recordTurn(ctx: ExtensionContext, turn: { readonly tokens: number; readonly seconds: number }): void;
  /** Returns a description of the limit that has been reached, or undefined if there is none. */
  checkLimits(ctx: ExtensionContext): string | undefined;
  /** Called when the model has stopped. Returning undefined ends the continuation. */
  getNextPrompt(ctx: ExtensionContext): Promise<string | undefined>;
  pause(ctx: ExtensionContext, reason: string): void;
  /** Updates the status line or widget, and the active tools, from the session branch. */
  refreshUi(ctx: ExtensionContext): void;
}

export const DEFAULT_MAX_TURNS = 100;
const MAX_IDLE_REPLIES = 3;
const PREEMPT_EVENT = "pi-swarm:take-over";

export function registerContinuation(pi: ExtensionAPI, policy: ContinuationPolicy): void {
  let turn = { startMs: 0, wasActiveAtStart: false };
  let idleReplyCount = 0;
  let nextPrompt: string | undefined;
  const isActive = (ctx: ExtensionContext): boolean =>
    policy.getActiveInstructions(ctx.sessionManager.getBranch()) !== undefined;
  const pauseIfActive = (ctx: ExtensionContext, reason: string): void => {
    if (isActive(ctx)) policy.pause(ctx, reason);
  };

  pi.on("session_start", (_event, ctx) => policy.refreshUi(ctx));
  pi.on("session_tree", (_event, ctx) => policy.refreshUi(ctx));
  pi.events.on(PREEMPT_EVENT, (data) => {
    const { name, ctx } = data as { name: string; ctx: ExtensionContext };
    if (name !== policy.name) pauseIfActive(ctx, `preempted by /${name}`);
  });

  pi.on("turn_start", (_event, ctx) => {
    turn = { startMs: Date.now(), wasActiveAtStart: isActive(ctx) };
    nextPrompt = undefined;
  });

  pi.on("turn_end", async ({ message, toolResults, outcome }, ctx) => {
    if (!turn.wasActiveAtStart || message.role !== "assistant" || outcome !== "completed") return;
    const { input, cacheWrite, output } = message.usage;
    policy.recordTurn(ctx, { tokens: input + cacheWrite + output, seconds: (Date.now() - turn.startMs) / 1000 });
    idleReplyCount = toolResults.length > 0 ? 0 : idleReplyCount + 1;
    if (!isActive(ctx)) return;
    const limitReason = policy.checkLimits(ctx);
    // getNextPrompt() may run tests. Call it here, because Escape aborts `ctx.signal` only during a turn.
    if (toolResults.length === 0) nextPrompt = await policy.getNextPrompt(ctx);
    else if (limitReason) {
      pauseIfActive(ctx, limitReason);
      ctx.abort();
    }
  });

  pi.on("agent_before_settle", async (event, ctx) => {
    if (event.outcome === "error") pauseIfActive(ctx, "the model's request failed");
    if (event.outcome !== "completed" || event.continue || ctx.hasPendingMessages() || !isActive(ctx)) return undefined;
    const content = nextPrompt ?? (await policy.getNextPrompt(ctx));
    const idleReason =
      idleReplyCount >= MAX_IDLE_REPLIES && `the model replied ${idleReplyCount} times without using a tool`;
    const reason = content && (policy.checkLimits(ctx) ?? idleReason);
    if (reason) pauseIfActive(ctx, reason);
    if (content === undefined || !isActive(ctx)) return undefined;
    const entry = { type: "custom_message", customType: policy.name, content, display: false } as const;
    return { entries: [...event.entries, entry], continue: true };
  });

  pi.on("agent_settled", ({ aborted }, ctx) => {
    idleReplyCount = 0;
    if (aborted) pauseIfActive(ctx, "it was interrupted");
  });

  // A compaction summary may omit the instructions. Insert those that were active at the compaction after the summary,
  // so that the prefix is identical in every later request.
  pi.on("context", ({ messages: [summary, ...laterMessages] }, ctx) => {
    if (summary?.role !== "compactionSummary") return undefined;
    const branch = ctx.sessionManager.getBranch();
    const compactionIndex = branch.findLastIndex(({ type }) => type === "compaction");
    const content = policy.getActiveInstructions(branch.slice(0, compactionIndex));
    if (content === undefined) return undefined;
    const { timestamp } = summary;
    return {
      messages: [
        summary,
        { role: "custom", customType: policy.name, content, display: false, timestamp },
        ...laterMessages,
      ],
    };
  });
}

/** Returns a description of the turn limit if `turnsUsed` has reached `turnCap`, and otherwise undefined. */
export function checkTurnLimit({ turnsUsed, turnCap }: { turnsUsed: number; turnCap: number }): string | undefined {
  return turnsUsed >= turnCap ? `the limit of ${formatCount(turnCap, "turn")} was reached` : undefined;
}

/** Pauses every continuation except `name`. With two active, each would restart the model when the other stops it. */
export function preemptContinuations(pi: ExtensionAPI, ctx: ExtensionContext, name: string): void {
  pi.events.emit(PREEMPT_EVENT, { name, ctx });
}

/** Sends `content` and triggers a turn. Without a UI, waits until idle, because Pi exits when the command returns. */
export async function startContinuation(
  pi: ExtensionAPI,
  ctx: ExtensionCommandContext,
  name: string,
  content: string,
): Promise<void> {
  preemptContinuations(pi, ctx, name);
  pi.sendMessage({ customType: name, content, display: true }, { triggerTurn: true });
  if (!ctx.hasUI) await ctx.waitForIdle();
}

/** Activates the tools in `names`. Callers never deactivate them, because each change invalidates the prompt cache. */
export function activateTools(pi: ExtensionAPI, names: readonly string[]): void {
  const activeTools = pi.getActiveTools();
  if (names.some((name) => !activeTools.includes(name))) pi.setActiveTools([...new Set([...activeTools, ...names])]);
}
