/** Registers this Pi session with the hub, if one is running, so that a paired device can use it. Opens no port. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type HubRegistration, registerWithHub } from "../../orchestrator/hub/client/socket-client.ts";
import { HEADLESS_VARIABLE, MAX_DRAFT_CHARS, type SessionCommand } from "../../orchestrator/hub/protocol/messages.ts";
import type { PresenceMessage } from "../../orchestrator/hub/protocol/schemas.ts";
import { formatModelName } from "../../orchestrator/models/model.ts";
import { getMessageText } from "../shared/session-branch.ts";

/** Minimum interval between updates. A streaming reply changes with every token. */
const UPDATE_THROTTLE_MS = 200;

export default function registerHubExtension(pi: ExtensionAPI): void {
  let registration: HubRegistration | undefined;
  let updateTimer: NodeJS.Timeout | undefined;
  let getDraftText = (): string => "";
  let dialogTitle: string | undefined;

  const scheduleUpdate = (): void => {
    if (updateTimer !== undefined) return;
    updateTimer = setTimeout(() => {
      updateTimer = undefined;
      registration?.update();
    }, UPDATE_THROTTLE_MS).unref();
  };
  const handleCommand = (command: SessionCommand, ctx: ExtensionContext): void => {
    if (command.type === "abort") ctx.abort();
    if (command.type === "prompt")
      pi.sendUserMessage(command.text, { deliverAs: "steer", expandPromptTemplates: true });
    scheduleUpdate();
  };

  pi.on("session_start", (_event, ctx) => {
    const sessionFile = ctx.sessionManager.getSessionFile();
    if (sessionFile === undefined || process.env[HEADLESS_VARIABLE]) return;
    const buildPresence = (): PresenceMessage => ({
      type: "pi is here",
      file: sessionFile,
      cwd: ctx.cwd,
      model: ctx.model && formatModelName(ctx.model),
      isBusy: !ctx.isIdle(),
      draft: getDraftText().slice(-MAX_DRAFT_CHARS),
      dialog: dialogTitle,
    });
    registration?.close();
    registration = registerWithHub(buildPresence, (command) => handleCommand(command, ctx));
  });
  pi.on("session_shutdown", () => registration?.close());

  pi.on("message_update", ({ message }) => {
    if (message.role === "assistant") getDraftText = (): string => getMessageText(message);
    scheduleUpdate();
  });
  pi.on("message_end", () => {
    getDraftText = (): string => "";
    scheduleUpdate();
  });
  pi.on("ui_prompt_start", ({ title, kind }) => {
    dialogTitle = (title ?? kind).slice(0, MAX_DRAFT_CHARS);
    scheduleUpdate();
  });
  pi.on("ui_prompt_end", () => {
    dialogTitle = undefined;
    scheduleUpdate();
  });
  pi.on("agent_start", scheduleUpdate);
  pi.on("agent_settled", scheduleUpdate);
  pi.on("model_select", scheduleUpdate);
}
