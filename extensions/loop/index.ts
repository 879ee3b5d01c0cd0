/** Registers /loop and its tool. The model is prompted again until the tests pass or it signals success. */
import type { ExtensionAPI, ExtensionCommandContext, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { UserError } from "../../orchestrator/system/errors.ts";
import {
  activateTools,
  type ContinuationPolicy,
  checkTurnLimit,
  DEFAULT_MAX_TURNS,
  registerContinuation,
  startContinuation,
} from "../shared/continuation.ts";
import { extractNumericOption, registerSlashCommand, requireTool, showMessage } from "../shared/slash-commands.ts";
import { buildLoopPrompt, formatLoopStatus, getLoop, type Loop } from "./loop.ts";

const USAGE = "[--turns N] tests [command] | custom <condition> | self | stop | resume";
const LOOP_MODE_BY_LABEL = {
  "Until the tests pass": "tests",
  "Until a condition holds": "custom",
  "Until the model is done": "self",
};

export default function registerLoopExtension(pi: ExtensionAPI): void {
  registerContinuation(pi, createLoopPolicy(pi));
  registerSlashCommand(pi, "loop", {
    description: `Keep the model working: ${USAGE}`,
    argumentCompletions: ["tests", "custom", "self", "stop", "resume"],
    run: (args, ctx) => runLoopCommand(pi, args, ctx),
  });
  pi.registerTool({
    name: "signal_loop_success",
    label: "End loop",
    description: "End the loop, once you have checked that its condition holds.",
    parameters: Type.Object({}),
    defaultActive: false,
    async execute(_id, _input, _signal, _onUpdate, ctx) {
      const loop = getLoop(ctx.sessionManager.getBranch());
      if (!loop?.active) throw new UserError("No loop is running.");
      if (loop.mode === "tests") throw new UserError("The tests end this loop. They are run when you stop.");
      updateLoop(pi, ctx, { active: false });
      return { content: [{ type: "text", text: "The loop has ended." }], details: undefined };
    },
  });
}

async function runLoopCommand(pi: ExtensionAPI, args: string, ctx: ExtensionCommandContext): Promise<void> {
  const [turnCap = DEFAULT_MAX_TURNS, text] = extractNumericOption(args, "turns");
  const [, subcommandArgument, argumentText = ""] = /^(\S*)\s*(.*)$/s.exec(text) ?? [];
  const existingLoop = getLoop(ctx.sessionManager.getBranch());
  const startLoop = (mode: Loop["mode"], condition: string): Promise<void> => {
    if (mode !== "tests") requireTool(pi, "signal_loop_success");
    const loop = { active: true, mode, condition, loopCount: 0, turnsUsed: 0, turnCap };
    updateLoop(pi, ctx, loop);
    return startContinuation(pi, ctx, "loop", buildLoopPrompt(loop));
  };

  const subcommand = subcommandArgument || !ctx.hasUI ? subcommandArgument : await promptForLoopMode(ctx);
  switch (subcommand) {
    case undefined:
      return;
    case "tests": {
      const { resolveTestCommand } = await import("./test-runner.ts");
      return startLoop("tests", argumentText || resolveTestCommand(ctx));
    }
    case "custom": {
      const condition = argumentText || (await ctx.ui.input("Loop until", "the build has no warnings"))?.trim();
      if (!condition) throw new UserError("Missing condition. Usage: /loop custom <condition>");
      return startLoop("custom", condition);
    }
    case "self":
      if (argumentText)
        throw new UserError(
          "/loop self takes no argument and continues the current task. For a new task, use /goal <objective>.",
        );
      return startLoop("self", "");
    case "resume":
      if (!existingLoop) throw new UserError("There is no loop to resume.");
      return startLoop(existingLoop.mode, existingLoop.condition);
    case "stop":
      if (!existingLoop?.active) return showMessage(ctx, "No loop is running.");
      updateLoop(pi, ctx, { active: false });
      ctx.abort();
      return showMessage(ctx, "Loop stopped.");
    default:
      throw new UserError(`Usage: /loop ${USAGE}`);
  }
}

async function promptForLoopMode(ctx: ExtensionContext): Promise<string | undefined> {
  const choice = await ctx.ui.select("Loop", Object.keys(LOOP_MODE_BY_LABEL));
  return LOOP_MODE_BY_LABEL[choice as keyof typeof LOOP_MODE_BY_LABEL];
}

function createLoopPolicy(pi: ExtensionAPI): ContinuationPolicy {
  const pauseLoop = (ctx: ExtensionContext, reason: string): void => {
    updateLoop(pi, ctx, { active: false });
    showMessage(ctx, `Loop stopped: ${reason}. /loop resume starts it again.`, "warning");
  };
  return {
    name: "loop",
    getActiveInstructions(branch) {
      const loop = getLoop(branch);
      return loop?.active ? buildLoopPrompt(loop) : undefined;
    },
    recordTurn: (ctx) =>
      updateLoop(pi, ctx, { turnsUsed: (getLoop(ctx.sessionManager.getBranch())?.turnsUsed ?? 0) + 1 }),
    checkLimits(ctx) {
      const loop = getLoop(ctx.sessionManager.getBranch());
      return loop && checkTurnLimit(loop);
    },
    async getNextPrompt(ctx) {
      const loop = getLoop(ctx.sessionManager.getBranch());
      if (!loop) return undefined;
      updateLoop(pi, ctx, { loopCount: loop.loopCount + 1 });
      if (loop.mode !== "tests") return buildLoopPrompt(loop);
      const { runTests } = await import("./test-runner.ts");
      const outcome = await runTests(pi, ctx, loop.condition);
      // The user may have stopped or replaced the loop while the tests were running.
      if (ctx.signal?.aborted || getLoop(ctx.sessionManager.getBranch())?.condition !== loop.condition)
        return undefined;
      switch (outcome.kind) {
        case "failed":
          return `The command still fails:\n\n${outcome.output}\n\n${buildLoopPrompt(loop)}`;
        case "unfinished":
          pauseLoop(ctx, outcome.reason);
          return undefined;
        case "passed":
          updateLoop(pi, ctx, { active: false });
          showMessage(ctx, `Loop finished: ${loop.condition} passes.`);
          return undefined;
      }
    },
    pause: pauseLoop,
    refreshUi: (ctx) => refreshLoopUi(pi, ctx),
  };
}

function updateLoop(pi: ExtensionAPI, ctx: ExtensionContext, fields: Partial<Loop>): void {
  pi.appendEntry("loop-state", { ...getLoop(ctx.sessionManager.getBranch()), ...fields });
  refreshLoopUi(pi, ctx);
}

function refreshLoopUi(pi: ExtensionAPI, ctx: ExtensionContext): void {
  const loop = getLoop(ctx.sessionManager.getBranch());
  ctx.ui.setWidget("loop", loop?.active ? [formatLoopStatus(loop)] : undefined);
  if (loop?.active && loop.mode !== "tests") activateTools(pi, ["signal_loop_success"]);
}
