/** Registers /review, /end-review and the `review` tool. The implementation is imported on first use. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { ReviewParameters } from "../../orchestrator/child/results/review-schema.ts";
import { registerSlashCommand } from "../shared/slash-commands.ts";
import { applyReviewState } from "./state.ts";

export default function registerReviewExtension(pi: ExtensionAPI): void {
  pi.on("session_start", (_event, ctx) => applyReviewState(pi, ctx));
  pi.on("session_tree", (_event, ctx) => applyReviewState(pi, ctx));

  registerSlashCommand(pi, "review", {
    description: "Review code: uncommitted | branch <base> | commit <ref> | pr <number|url> | folder <paths>",
    argumentCompletions: ["uncommitted", "branch", "commit", "pr", "folder"],
    run: async (args, ctx) => (await import("./commands.ts")).runReview(pi, ctx, args),
  });
  registerSlashCommand(pi, "end-review", {
    description: "End the review: return | summary | fix",
    argumentCompletions: ["return", "summary", "fix"],
    run: async (args, ctx) => (await import("./commands.ts")).runEndReview(pi, ctx, args),
  });
  pi.registerTool({
    name: "review",
    label: "Review",
    description: "Hand in your review. Call it once, at the end.",
    parameters: ReviewParameters,
    defaultActive: false,
    execute: async (_id, input) => (await import("./commands.ts")).acceptReview(input),
  });
}
