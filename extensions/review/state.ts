/** The session entries of /review: the active review and the user's settings. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { getLastCustomEntryData } from "../shared/session-branch.ts";

export interface ReviewSession {
  readonly active: boolean;
  readonly subject: string;
  /** The entry that /end-review navigates to. Absent with `--here`. */
  readonly originId?: string;
  /** The tools that were active before the review. */
  readonly tools: readonly string[];
  /** The branch or commit that was checked out before a pull request review. */
  readonly formerHead?: string;
}

export interface ReviewSettings {
  readonly loopFixingEnabled?: boolean;
  readonly customInstructions?: string;
}

const REVIEWER_TOOLS = ["read", "grep", "find", "ls", "review"];

export function getActiveReview(ctx: ExtensionContext): ReviewSession | undefined {
  const session = getLastCustomEntryData<ReviewSession>(ctx.sessionManager.getBranch(), "review-session");
  // Other review extensions write the same entry type without `tools`.
  return session?.active && session.tools ? session : undefined;
}

/** Returns the latest settings from any branch of the session. */
export function getReviewSettings(ctx: ExtensionContext): ReviewSettings {
  return getLastCustomEntryData(ctx.sessionManager.getEntries(), "review-settings") ?? {};
}

/** Sets the tools and the widget. Pi restores the tools of a branch's last request, even if that review has ended. */
export function applyReviewState(pi: ExtensionAPI, ctx: ExtensionContext): void {
  const activeReview = getActiveReview(ctx);
  const latestReview = getLastCustomEntryData<ReviewSession>(ctx.sessionManager.getEntries(), "review-session");
  if (activeReview) pi.setActiveTools(REVIEWER_TOOLS);
  else if (latestReview?.tools && pi.getActiveTools().includes("review")) pi.setActiveTools([...latestReview.tools]);
  ctx.ui.setWidget(
    "review",
    activeReview && [`Reviewing ${toSingleLine(activeReview.subject, 60)}, read-only. /end-review returns.`],
  );
}
