/** Registers /goal and its tools. The model is prompted again until the goal is complete or a limit is reached. */
import type {
  AgentToolResult,
  ExtensionAPI,
  ExtensionCommandContext,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { UserError } from "../../orchestrator/system/errors.ts";
import { formatCount, toSingleLine } from "../../orchestrator/system/text.ts";
import {
  activateTools,
  type ContinuationPolicy,
  checkTurnLimit,
  DEFAULT_MAX_TURNS,
  preemptContinuations,
  registerContinuation,
  startContinuation,
} from "../shared/continuation.ts";
import {
  extractNumericOption,
  registerSlashCommand,
  requireTool,
  showMessage,
  showResult,
} from "../shared/slash-commands.ts";
import {
  buildGoalPrompt,
  createGoal,
  formatGoalStatus,
  formatGoalUsage,
  type Goal,
  type GoalEntry,
  getGoal,
  getRemainingTokens,
  getUnixSeconds,
} from "./goal.ts";

const NO_GOAL_MESSAGE = "There is no goal. Set one with /goal [--tokens N] [--turns N] <objective>.";

export default function registerGoalExtension(pi: ExtensionAPI): void {
  registerContinuation(pi, createGoalPolicy(pi));
  registerGoalTools(pi);
  registerSlashCommand(pi, "goal", {
    description: "Work toward an objective: [--tokens N] [--turns N] <objective> | pause | resume | clear",
    argumentCompletions: ["pause", "resume", "clear"],
    run: (args, ctx) => runGoalCommand(pi, args, ctx),
  });
}

async function runGoalCommand(pi: ExtensionAPI, args: string, ctx: ExtensionCommandContext): Promise<void> {
  const [tokenLimit, remainingArgs] = extractNumericOption(args, "tokens");
  const [turnLimit, text] = extractNumericOption(remainingArgs, "turns");
  const startGoal = (action: GoalEntry["action"], goal: Goal): Promise<void> => {
    requireTool(pi, "update_goal");
    saveGoal(pi, ctx, action, goal);
    return startContinuation(pi, ctx, "goal", buildGoalPrompt(goal));
  };
  const existingGoal = getGoal(ctx.sessionManager.getBranch());
  if (args === "" || text.toLowerCase() === "status")
    return showResult(
      ctx,
      existingGoal ? `${formatGoalStatus(existingGoal)}\n${existingGoal.objective}` : NO_GOAL_MESSAGE,
    );

  switch (text.toLowerCase()) {
    case "clear":
      saveGoal(pi, ctx, "clear", null);
      return showMessage(ctx, "Goal cleared.");
    case "pause":
    case "stop":
      saveGoal(pi, ctx, "status", { ...requireUnfinishedGoal(ctx), status: "paused" });
      return showMessage(ctx, "Goal paused. /goal resume continues it.");
    case "resume":
      return startGoal("status", buildResumedGoal(requireUnfinishedGoal(ctx), tokenLimit, turnLimit));
  }
  const goal = createGoal(text, tokenLimit, turnLimit);
  if (existingGoal && existingGoal.status !== "complete") {
    if (!ctx.hasUI) throw new UserError("This session has an unfinished goal. Use /goal resume, or /goal clear first.");
    if (!(await ctx.ui.confirm("Replace the goal?", toSingleLine(existingGoal.objective, 200)))) return;
  }
  return startGoal("set", goal);
}

/**
 * `tokenLimit` and `turnLimit` are added to the current usage. Without `turnLimit`, a goal at its turn limit gets
 * DEFAULT_MAX_TURNS more turns. Without `tokenLimit`, an exhausted token budget is an error.
 */
function buildResumedGoal(goal: Goal, tokenLimit: number | undefined, turnLimit: number | undefined): Goal {
  if (tokenLimit === undefined && getRemainingTokens(goal) === 0) {
    throw new UserError(
      `The goal's budget of ${formatCount(goal.tokenBudget ?? 0, "token")} is exhausted. Increase it with /goal resume --tokens N.`,
    );
  }
  return {
    ...goal,
    status: "active",
    tokenBudget: tokenLimit === undefined ? goal.tokenBudget : goal.tokensUsed + tokenLimit,
    turnCap: goal.turnsUsed + (turnLimit ?? (Math.max(0, goal.turnCap - goal.turnsUsed) || DEFAULT_MAX_TURNS)),
  };
}

function createGoalPolicy(pi: ExtensionAPI): ContinuationPolicy {
  return {
    name: "goal",
    getActiveInstructions(branch) {
      const goal = getGoal(branch);
      return goal?.status === "active" ? buildGoalPrompt(goal) : undefined;
    },
    recordTurn(ctx, { tokens, seconds }) {
      const goal = getGoal(ctx.sessionManager.getBranch());
      if (!goal) return;
      saveGoal(pi, ctx, "account", {
        ...goal,
        tokensUsed: goal.tokensUsed + tokens,
        timeUsedSeconds: goal.timeUsedSeconds + seconds,
        turnsUsed: goal.turnsUsed + 1,
      });
    },
    checkLimits(ctx) {
      const goal = requireUnfinishedGoal(ctx);
      if (getRemainingTokens(goal) === 0)
        return `the budget of ${formatCount(goal.tokenBudget ?? 0, "token")} is exhausted`;
      return checkTurnLimit(goal);
    },
    getNextPrompt: async (ctx) => buildGoalPrompt(requireUnfinishedGoal(ctx)),
    pause(ctx, reason) {
      const goal = requireUnfinishedGoal(ctx);
      const isBudgetExhausted = getRemainingTokens(goal) === 0;
      saveGoal(pi, ctx, "status", { ...goal, status: isBudgetExhausted ? "budgetLimited" : "paused" });
      showMessage(
        ctx,
        `Goal paused: ${reason}. /goal resume${isBudgetExhausted ? " --tokens N" : ""} continues it.`,
        "warning",
      );
    },
    refreshUi: (ctx) => refreshGoalUi(pi, ctx),
  };
}

function registerGoalTools(pi: ExtensionAPI): void {
  pi.registerTool({
    name: "get_goal",
    label: "Goal",
    description: "Show the goal and what is left of its budget.",
    parameters: Type.Object({}),
    defaultActive: false,
    execute: async (_id, _input, _signal, _onUpdate, ctx) => buildToolResult(ctx),
  });
  pi.registerTool({
    name: "create_goal",
    label: "Create goal",
    description: "Set a goal to work toward over many turns. Only when the user asks for a goal.",
    parameters: Type.Object({ objective: Type.String(), token_budget: Type.Optional(Type.Integer({ minimum: 1 })) }),
    defaultActive: false,
    async execute(_id, { objective, token_budget }, _signal, _onUpdate, ctx) {
      // Replacing the goal would let the model reset its token budget.
      if (getGoal(ctx.sessionManager.getBranch()))
        throw new UserError("There is a goal already. Only the user can replace it.");
      preemptContinuations(pi, ctx, "goal");
      saveGoal(pi, ctx, "set", createGoal(objective, token_budget));
      return buildToolResult(ctx);
    },
  });
  pi.registerTool({
    name: "update_goal",
    label: "Complete goal",
    description: "Mark the goal complete, once you have checked that every part of it is met.",
    parameters: Type.Object({ status: Type.String({ enum: ["complete"] }) }),
    defaultActive: false,
    async execute(_id, _input, _signal, _onUpdate, ctx) {
      saveGoal(pi, ctx, "status", { ...requireUnfinishedGoal(ctx), status: "complete" });
      return buildToolResult(ctx);
    },
  });
}

function buildToolResult(ctx: ExtensionContext): AgentToolResult<undefined> {
  const goal = getGoal(ctx.sessionManager.getBranch());
  const result = {
    goal: goal ?? null,
    remainingTokens: (goal && getRemainingTokens(goal)) ?? null,
    completionBudgetReport: goal?.status === "complete" ? formatGoalUsage(goal) : null,
  };
  return { content: [{ type: "text", text: JSON.stringify(result) }], details: undefined };
}

function requireUnfinishedGoal(ctx: ExtensionContext): Goal {
  const goal = getGoal(ctx.sessionManager.getBranch());
  if (!goal) throw new UserError(NO_GOAL_MESSAGE);
  if (goal.status === "complete") throw new UserError("The goal is already complete.");
  return goal;
}

function saveGoal(pi: ExtensionAPI, ctx: ExtensionContext, action: GoalEntry["action"], goal: Goal | null): void {
  pi.appendEntry<GoalEntry>("goal", { version: 1, action, goal: goal && { ...goal, updatedAt: getUnixSeconds() } });
  refreshGoalUi(pi, ctx);
}

function refreshGoalUi(pi: ExtensionAPI, ctx: ExtensionContext): void {
  const goal = getGoal(ctx.sessionManager.getBranch());
  ctx.ui.setStatus("goal", goal && formatGoalStatus(goal));
  if (goal?.status === "active") activateTools(pi, ["get_goal", "update_goal"]);
}
