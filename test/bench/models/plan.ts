// The `--plan` mode: pi-swarm plans each goal and runs the resulting epic.
import { initializeSwarm, runEpic, runWithProgress } from "./contenders/pi-swarm.ts";
import { formatUsage } from "./report.ts";
import { passesHiddenCheck } from "./score.ts";
import { loadGoals } from "./suites/goals.ts";
import { runTrial } from "./trial.ts";

const PLAN_TIMEOUT_MS = 6 * 60_000;
const RUN_TIMEOUT_MS = 10 * 60_000;

export async function runGoals(options) {
  const rows = {};
  for (const goal of (await loadGoals(options.split)).slice(0, options.limit)) {
    const result = await runTrial(options, {
      labels: { suite: "plan", goal: goal.name, contender: "pi-swarm" },
      files: goal.files,
      setUp: initializeSwarm,
      run: (context) => planAndRun(context, goal),
      score: async ({ fixture }, { ref, ...counts }) => ({
        ...counts,
        isCorrect: await passesHiddenCheck(fixture, ref, goal),
      }),
    });
    rows[goal.name] = {
      Planned: result.isPlanned,
      Todos: result.todoCount,
      Closed: result.closedCount,
      "Hidden assertions pass": result.isCorrect,
      ...formatUsage(result),
    };
  }
  console.table(rows);
}

/** The counts cover the leaves of the epic after the run, so they include the parts of a todo that was split. */
async function planAndRun(context, goal) {
  const plan = await runWithProgress(context, ["plan", goal.sentence, "--json"], PLAN_TIMEOUT_MS);
  if (plan.exitCode === 2) throw new Error(plan.message);
  if (plan.failed) return { isPlanned: false, todoCount: 0, closedCount: 0, ref: "main" };
  const { ref, todos } = await runEpic(context, JSON.parse(plan.stdout).epic, RUN_TIMEOUT_MS);
  const leaves = todos.filter((todo) => !todo.is_epic);
  const closedCount = leaves.filter((todo) => todo.status === "closed").length;
  return { isPlanned: true, todoCount: leaves.length, closedCount, ref };
}
