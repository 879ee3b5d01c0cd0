/** Executes hub commands, and converts their results and errors to `HubResult`. */
import * as z from "zod";
import { getErrorMessage, UserError } from "../../system/errors.ts";
import { sanitizeText } from "../../system/text.ts";
import type { HubResult } from "../protocol/messages.ts";
import type { HubCommand } from "../protocol/schemas.ts";
import type { HubRegistries } from "./view-sources.ts";

export async function executeCommand({ runs, conversations }: HubRegistries, command: HubCommand): Promise<HubResult> {
  switch (command.type) {
    case "order":
      return { text: await runs.sendControlCommand(command.id, command.order) };
    case "prompt":
      return { text: await conversations.sendPrompt(command.id, command.text) };
    case "abort":
    case "close":
      return { text: await conversations[command.type](command.id) };
  }
}

/** Never rejects. The overseer extension returns `refusal` to its model, so error messages are also model input. */
export async function captureHubResult(action: () => Promise<HubResult>): Promise<HubResult> {
  try {
    return await action();
  } catch (error) {
    return { refusal: formatClientError(error) };
  }
}

/** Formats `error` for a client, and logs it unless the user can fix it. A client's error never stops the hub. */
export function formatClientError(error: unknown): string {
  if (error instanceof z.ZodError) return error.issues.map(({ message }) => message).join(" ");
  if (!(error instanceof UserError)) console.error(error);
  return sanitizeText(getErrorMessage(error));
}
