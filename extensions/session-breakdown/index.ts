/** Registers /session-breakdown. The implementation is imported on first use. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerSlashCommand } from "../shared/slash-commands.ts";

export default function registerSessionBreakdownExtension(pi: ExtensionAPI): void {
  registerSlashCommand(pi, "session-breakdown", {
    description: "Time, tokens, speed and cost of your sessions: [7 | 30 | 90]",
    argumentCompletions: ["7", "30", "90"],
    run: async (args, ctx) => (await import("./screen.ts")).showBreakdown(pi, ctx, args),
  });
}
