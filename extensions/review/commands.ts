/** Runs /review and /end-review: the read-only session branch, the verdict, the return, and the fix loop. */
import type { AgentToolResult, ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import {
  formatFindings,
  getBlockingFindings,
  parseReview,
  type Review,
} from "../../orchestrator/child/results/review.ts";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { requireCheckout } from "../../orchestrator/system/paths.ts";
import { formatCount, toSingleLine } from "../../orchestrator/system/text.ts";
import { preemptContinuations } from "../shared/continuation.ts";
import { requireTool, showMessage, showResult } from "../shared/slash-commands.ts";
import { buildReviewPrompt, describeReviewTarget } from "./prompt.ts";
import { checkOutPullRequest, hasTrackedChanges, readWorkingTreeDiff, runGit } from "./repository.ts";
import { type ReviewRequest, resolveReviewRequest } from "./request.ts";
import { applyReviewState, getActiveReview, type ReviewSession } from "./state.ts";

type CommandContext = ExtensionCommandContext;

const MAX_REVIEW_COUNT = 10;
const MAX_REMINDERS = 2;
const END_ACTION_LABELS = {
  summary: "Return with the findings",
  fix: "Return and fix the findings",
  return: "Return without the findings",
};

export async function runReview(pi: ExtensionAPI, ctx: CommandContext, args: string): Promise<void> {
  requireCheckout(ctx.cwd);
  requireTool(pi, "review");
  requireIdle(ctx);
  if (getActiveReview(ctx)) throw new UserError("A review is already active. Run /end-review first.");
  const request = await resolveReviewRequest(pi, ctx, args);
  if (!request) return;
  const { target } = request;
  // Build the prompt before the checkout, so that a failure leaves the working tree unchanged.
  const prompt = await buildReviewPrompt(ctx, request);
  const formerHead = target.kind === "pr" ? await checkOutPullRequest(ctx.cwd, target.ref) : undefined;
  await runReviewLoop(pi, ctx, request, prompt, formerHead);
}

export async function runEndReview(pi: ExtensionAPI, ctx: CommandContext, args: string): Promise<void> {
  const session = getActiveReview(ctx);
  if (!session) throw new UserError("No review is active. Start one with /review.");
  requireIdle(ctx);
  const review = findSubmittedReview(ctx);
  const endAction = args || (review && ctx.hasUI ? await promptForEndAction(ctx) : review ? "summary" : "return");
  if (endAction === undefined) return;
  if (!Object.hasOwn(END_ACTION_LABELS, endAction)) throw new UserError("Usage: /end-review [return | summary | fix]");
  if (endAction === "fix" && !review?.findings.length) throw new UserError("There are no findings to fix.");

  await endReviewSession(pi, ctx, session);
  if (review && endAction === "fix")
    await runAgentUntilSettled(pi, ctx, buildFixPrompt(formatFindings(review.findings)));
  if (review && endAction === "summary") postFindings(pi, session, review);
  await restoreHead(ctx, session);
}

export function acceptReview(input: unknown): AgentToolResult<Review> {
  const parsed = parseReview(input);
  if (parsed.kind === "unclear") throw new UserError(`Call review again. ${parsed.reason}`);
  return { content: [{ type: "text", text: formatReview(parsed.review) }], details: parsed.review, terminate: true };
}

async function runReviewLoop(
  pi: ExtensionAPI,
  ctx: CommandContext,
  request: ReviewRequest,
  initialPrompt: string,
  formerHead?: string,
): Promise<void> {
  for (let reviewCount = 1, prompt = initialPrompt; ; reviewCount++) {
    const session = await startReviewSession(pi, ctx, request, formerHead);
    const review = await requestReview(pi, ctx, prompt);
    const warnNoVerdict = (): void =>
      showMessage(ctx, "The review ended without a verdict. The code is not approved.", "warning");
    // With a UI, the review stays active for follow-up questions until /end-review.
    if (ctx.hasUI && !(review && request.shouldFix)) return review ? undefined : warnNoVerdict();

    await endReviewSession(pi, ctx, session);
    const blockingFindings = review ? getBlockingFindings(review) : [];
    const shouldFix = request.shouldFix && blockingFindings.length > 0;
    const stopReason =
      shouldFix &&
      (reviewCount < MAX_REVIEW_COUNT
        ? await fixFindings(pi, ctx, formatFindings(blockingFindings))
        : `the limit of ${reviewCount} reviews was reached`);
    if (shouldFix && !stopReason) {
      prompt = await buildReviewPrompt(ctx, request);
      continue;
    }
    if (review) postFindings(pi, session, review);
    if (review && !ctx.hasUI) showResult(ctx, formatReview(review));
    if (!review) warnNoVerdict();
    if (blockingFindings.length > 0) {
      const remainingText = `${formatCount(blockingFindings.length, "finding")} to fix.`;
      showMessage(ctx, stopReason ? `The fix loop stopped: ${stopReason}. ${remainingText}` : remainingText, "warning");
    }
    return restoreHead(ctx, session);
  }
}

async function requestReview(pi: ExtensionAPI, ctx: CommandContext, prompt: string): Promise<Review | undefined> {
  let didFinish = await runAgentUntilSettled(pi, ctx, prompt, false);
  for (
    let reminderCount = 0;
    didFinish && !findSubmittedReview(ctx) && reminderCount < MAX_REMINDERS;
    reminderCount++
  ) {
    didFinish = await runAgentUntilSettled(pi, ctx, "Call the review tool now, with your findings and verdict.", false);
  }
  return didFinish ? findSubmittedReview(ctx) : undefined;
}

/** Prompts the model to fix `findings`. Returns the reason to stop the fix loop, or undefined to review again. */
async function fixFindings(pi: ExtensionAPI, ctx: CommandContext, findings: string): Promise<string | undefined> {
  const fingerprintBefore = await readCheckoutFingerprint(ctx.cwd);
  if (!(await runAgentUntilSettled(pi, ctx, buildFixPrompt(findings)))) return "the fix did not complete";
  return (await readCheckoutFingerprint(ctx.cwd)) === fingerprintBefore ? "the model changed nothing" : undefined;
}

async function readCheckoutFingerprint(cwd: string): Promise<string> {
  return (await runGit(cwd, "rev-parse", "--revs-only", "HEAD")) + (await readWorkingTreeDiff(cwd));
}

function buildFixPrompt(findings: string): string {
  return `A review found these problems. Check each against the code. Fix it, or say why it is wrong. Then run the tests. Do not commit.\n\n${findings}`;
}

/** Sends `content` and waits until the agent settles. Returns false if the request failed or was aborted. */
async function runAgentUntilSettled(
  pi: ExtensionAPI,
  ctx: CommandContext,
  content: string,
  display = true,
): Promise<boolean> {
  let didFinish = false;
  const unsubscribe = pi.on("agent_before_settle", ({ outcome }) => {
    didFinish = outcome === "completed";
  });
  preemptContinuations(pi, ctx, "review");
  pi.sendMessage({ customType: "review", content, display }, { triggerTurn: true });
  await ctx.waitForIdle();
  unsubscribe();
  return didFinish;
}

/**
 * Starts an empty session branch unless `request.isInPlace`. The reviewer is then not biased by the author's
 * reasoning, and has the full context window.
 */
async function startReviewSession(
  pi: ExtensionAPI,
  ctx: CommandContext,
  request: ReviewRequest,
  formerHead?: string,
): Promise<ReviewSession> {
  const tools = pi.getActiveTools();
  let originId: string | undefined;
  if (!request.isInPlace) {
    pi.appendEntry("review-anchor");
    originId = ctx.sessionManager.getLeafId() ?? undefined;
    const firstPrompt = ctx.sessionManager
      .getBranch()
      .find((entry) => entry.type === "custom_message" || (entry.type === "message" && entry.message.role === "user"));
    // Navigating to a prompt moves the leaf to the entry before it.
    if (firstPrompt) await navigateToEntry(ctx, firstPrompt.id);
  }
  const session = { active: true, subject: describeReviewTarget(request.target), originId, tools, formerHead };
  pi.appendEntry<ReviewSession>("review-session", session);
  applyReviewState(pi, ctx);
  return session;
}

async function endReviewSession(pi: ExtensionAPI, ctx: CommandContext, session: ReviewSession): Promise<void> {
  // A session forked during the review contains only the review's branch, so the origin entry may not exist.
  if (session.originId && ctx.sessionManager.getEntry(session.originId)) await navigateToEntry(ctx, session.originId);
  pi.appendEntry<ReviewSession>("review-session", { ...session, active: false });
  pi.setActiveTools([...session.tools]);
  applyReviewState(pi, ctx);
}

async function navigateToEntry(ctx: CommandContext, entryId: string): Promise<void> {
  const editorText = ctx.ui.getEditorText();
  const { cancelled } = await ctx.navigateTree(entryId, { summarize: false });
  if (cancelled) throw new UserError("Another extension cancelled the session navigation. Use /review --here.");
  // navigateTree() replaced the editor's text with the target prompt.
  if (ctx.mode === "tui") ctx.ui.setEditorText(editorText);
}

/** Checks out `formerHead` after a pull request review, unless there are uncommitted fixes to the pull request. */
async function restoreHead(ctx: CommandContext, { formerHead }: ReviewSession): Promise<void> {
  if (formerHead === undefined) return;
  if (await hasTrackedChanges(ctx.cwd)) {
    return showMessage(
      ctx,
      `The pull request stays checked out, because it has uncommitted changes. The previous HEAD was ${formerHead}.`,
    );
  }
  await runGit(ctx.cwd, "checkout", formerHead, "--").catch((error: unknown) => {
    throw new UserError(`Could not check out ${formerHead}. ${getErrorMessage(error)}`);
  });
}

/** Returns the last successful `review` tool result after the latest `review-session` entry. */
function findSubmittedReview(ctx: CommandContext): Review | undefined {
  for (const entry of ctx.sessionManager.getBranch().toReversed()) {
    if (entry.type === "custom" && entry.customType === "review-session") break;
    if (entry.type !== "message" || entry.message.role !== "toolResult") continue;
    if (entry.message.toolName === "review" && !entry.message.isError) return entry.message.details as Review;
  }
  return undefined;
}

function postFindings(pi: ExtensionAPI, { subject }: ReviewSession, review: Review): void {
  pi.sendMessage({ customType: "review", content: `Review of ${subject}\n\n${formatReview(review)}`, display: true });
}

function formatReview(review: Review): string {
  const verdict = `Verdict: ${getBlockingFindings(review).length > 0 ? "needs attention" : "correct"}`;
  const notes = review.notes.map((note) => `Note: ${toSingleLine(note)}`).join("\n");
  return [verdict, formatFindings(review.findings), notes].filter(Boolean).join("\n\n");
}

async function promptForEndAction(ctx: CommandContext): Promise<string | undefined> {
  const choice = await ctx.ui.select("End the review", Object.values(END_ACTION_LABELS));
  return Object.entries(END_ACTION_LABELS).find(([, label]) => label === choice)?.[0];
}

function requireIdle(ctx: CommandContext): void {
  if (!ctx.isIdle()) throw new UserError("The agent is still running. Wait for it to finish, or press Escape.");
}
