/** Registers /answer and its shortcut. The implementation is imported on first use. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { registerSlashCommand } from "../shared/slash-commands.ts";

export default function registerAnswerExtension(pi: ExtensionAPI): void {
  const description = "Answer the questions in the last reply, one by one";
  const run = async (_args: string, ctx: ExtensionContext): Promise<void> =>
    (await import("./command.ts")).runAnswer(pi, ctx);
  registerSlashCommand(pi, "answer", { description, run });
  pi.registerShortcut("ctrl+.", {
    description,
    handler: () => pi.sendUserMessage("/answer", { expandPromptTemplates: true }),
  });
}
