/** The goal's session entry, and its formatting for the model and for the user. */
import { randomUUID } from "node:crypto";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { UserError } from "../../orchestrator/system/errors.ts";
import { formatCount } from "../../orchestrator/system/text.ts";
import { DEFAULT_MAX_TURNS } from "../shared/continuation.ts";
import { getLastCustomEntryData } from "../shared/session-branch.ts";

export interface Goal {
  readonly id: string;
  readonly objective: string;
  readonly status: "active" | "paused" | "budgetLimited" | "complete";
  readonly tokenBudget?: number;
  /** Uncached prompt tokens plus output tokens. Cache reads are not counted. */
  readonly tokensUsed: number;
  readonly turnCap: number;
  readonly turnsUsed: number;
  readonly timeUsedSeconds: number;
  /** Unix seconds. */
  readonly createdAt: number;
  readonly updatedAt: number;
}

export interface GoalEntry {
  readonly version: 1;
  readonly action: "set" | "status" | "clear" | "account";
  readonly goal: Goal | null;
}

const MAX_OBJECTIVE_CHARS = 4000;

export function getGoal(branch: readonly SessionEntry[]): Goal | undefined {
  const goal = getLastCustomEntryData<GoalEntry>(branch, "goal")?.goal;
  // Other goal extensions write the same entry type without `turnCap` and `turnsUsed`.
  return goal ? { ...goal, turnCap: goal.turnCap ?? DEFAULT_MAX_TURNS, turnsUsed: goal.turnsUsed ?? 0 } : undefined;
}

export function createGoal(objective: string, tokenBudget?: number, turnCap: number = DEFAULT_MAX_TURNS): Goal {
  if (objective.trim() === "") throw new UserError("A goal needs an objective: /goal <objective>");
  if (objective.length > MAX_OBJECTIVE_CHARS) {
    throw new UserError(
      `An objective has at most ${formatCount(MAX_OBJECTIVE_CHARS, "character")}. Put the details in a file and name it.`,
    );
  }
  const nowSeconds = getUnixSeconds();
  return {
    id: randomUUID(),
    objective,
    status: "active",
    tokenBudget,
    turnCap,
    tokensUsed: 0,
    turnsUsed: 0,
    timeUsedSeconds: 0,
    createdAt: nowSeconds,
    updatedAt: nowSeconds,
  };
}

export function getUnixSeconds(): number {
  return Math.floor(Date.now() / 1000);
}

export function getRemainingTokens({ tokenBudget, tokensUsed }: Goal): number | undefined {
  return tokenBudget === undefined ? undefined : Math.max(0, tokenBudget - tokensUsed);
}

export function buildGoalPrompt({ objective }: Goal): string {
  return `Work toward this goal until it is met:

${objective}

Take the next step now. When you think that it is met, check each part of it against files or command output. Only if every part holds, call update_goal with status "complete".`;
}

export function formatGoalUsage({ turnsUsed, turnCap, tokensUsed, tokenBudget, timeUsedSeconds }: Goal): string {
  const tokenUsage = tokenBudget
    ? `${tokensUsed.toLocaleString("en")}/${formatCount(tokenBudget, "token")}`
    : formatCount(tokensUsed, "token");
  return `${turnsUsed}/${formatCount(turnCap, "turn")}, ${tokenUsage}, ${Math.round(timeUsedSeconds)} s`;
}

export function formatGoalStatus(goal: Goal): string {
  return `Goal ${goal.status === "budgetLimited" ? "out of tokens" : goal.status} (${formatGoalUsage(goal)})`;
}
