/** Sends a desktop notification when the agent has settled and Pi is waiting for input. */
import { basename } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { getLastAssistantMessage, getMessageText } from "../shared/session-branch.ts";

/** A run that starts within this delay, such as the next step of the /review fix loop, cancels the notification. */
const NOTIFICATION_DEBOUNCE_MS = 1000;

export default function registerNotifyExtension(pi: ExtensionAPI): void {
  let notificationTimer: NodeJS.Timeout | undefined;
  pi.on("agent_start", () => clearTimeout(notificationTimer));
  pi.on("session_shutdown", () => clearTimeout(notificationTimer));
  pi.on("agent_settled", async ({ aborted }, ctx) => {
    // In other modes stdout is read by a program. After an abort, the user is already at the terminal.
    if (ctx.mode !== "tui" || aborted) return;
    const { sendNotification } = await import("../../orchestrator/notify/notify.ts");
    notificationTimer = setTimeout(
      sendNotification,
      NOTIFICATION_DEBOUNCE_MS,
      `Pi: ${pi.getSessionName() ?? basename(ctx.cwd)}`,
      buildNotificationBody(ctx),
      process.stdout,
    );
  });
}

function buildNotificationBody(ctx: ExtensionContext): string {
  const reply = getLastAssistantMessage(ctx.sessionManager.getBranch());
  if (reply?.stopReason === "error") return `Failed: ${reply.errorMessage ?? "the request did not finish"}`;
  return stripMarkdown(reply ? getMessageText(reply).slice(0, 2000) : "").trim() || "Ready for input";
}

function stripMarkdown(text: string): string {
  return text.replace(/^ *(```.*|#+ |> |[-*] )|\*\*|`/gm, "").replace(/!?\[([^\]]*)\]\([^)]*\)/g, "$1");
}
