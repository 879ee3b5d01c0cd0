/** Registers /mode and its shortcuts, shows the mode on the editor's border, and loads the prompt history. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { getErrorMessage } from "../../orchestrator/system/errors.ts";
import { showMessage } from "../shared/slash-commands.ts";
import { installEditor, type ModeEditor } from "./editor.ts";
import type { ModeSwitcher } from "./switcher.ts";

/** Delays reading the modes file and earlier sessions until Pi has rendered its first frame. */
const LOAD_DELAY_MS = 100;

export default function registerPromptEditorExtension(pi: ExtensionAPI): void {
  let editor: ModeEditor | undefined;
  let switcher: ModeSwitcher | undefined;
  let loadTimer: NodeJS.Timeout | undefined;
  let startupSelection: Pick<ExtensionContext, "model" | "thinkingLevel"> = { model: undefined };

  /** Reloads the modes file, which also updates the border, and then calls `action`. */
  const runWithSwitcher = async (
    ctx: ExtensionContext,
    action?: (modeSwitcher: ModeSwitcher, commandModule: typeof import("./command.ts")) => unknown,
  ): Promise<void> => {
    const commandModule = await import("./command.ts");
    // The session may have ended during the import. Any use of `ctx` would then throw.
    if (loadTimer === undefined) return;
    switcher ??= new commandModule.ModeSwitcher(pi, ctx, startupSelection, (badge) => editor?.showBadge(badge));
    try {
      switcher.reloadModes();
      await action?.(switcher, commandModule);
    } catch (error) {
      showMessage(ctx, getErrorMessage(error), "error");
    }
  };

  pi.on("session_start", (_event, ctx) => {
    startupSelection = { model: ctx.model, thinkingLevel: pi.getThinkingLevel() };
    editor = ctx.mode === "tui" ? installEditor(ctx.ui) : undefined;
    loadTimer = setTimeout(() => {
      if (editor === undefined) return;
      void runWithSwitcher(ctx);
      void editor.loadPromptHistory(ctx.sessionManager, ctx.cwd);
    }, LOAD_DELAY_MS).unref();
  });
  pi.on("session_shutdown", () => {
    clearTimeout(loadTimer);
    editor = undefined;
    switcher = undefined;
    loadTimer = undefined;
  });
  pi.on("model_select", () => switcher?.updateBadge());
  pi.on("thinking_level_select", () => switcher?.updateBadge());
  pi.on("session_tree", () => switcher?.updateBadge());

  pi.registerCommand("mode", {
    description: "Switch or edit modes: /mode, /mode <name>, /mode store [name]",
    getArgumentCompletions: (prefix) => switcher?.getCompletions(prefix) ?? null,
    handler: (args, ctx) =>
      runWithSwitcher(ctx, (modeSwitcher, { runModeCommand }) => runModeCommand(ctx, modeSwitcher, args)),
  });
  // Older terminals send Ctrl+Shift+M as Enter, so Alt+M is also bound.
  for (const key of ["ctrl+shift+m", "alt+m"] as const) {
    pi.registerShortcut(key, {
      description: "Pick a mode",
      handler: (ctx) =>
        runWithSwitcher(ctx, (modeSwitcher, { runModeCommand }) => runModeCommand(ctx, modeSwitcher, "")),
    });
  }
  pi.registerShortcut("ctrl+space", {
    description: "Switch to the next mode",
    handler: (ctx) => runWithSwitcher(ctx, (modeSwitcher) => modeSwitcher.cycleMode()),
  });
}
