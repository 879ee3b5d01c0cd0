// Prints the results of the suites, and compares their totals with the targets.
import { atLeast, atMost, percent, printTargets, times } from "../table.ts";

const HOUR_MS = 3_600_000;
const PEER_NAMES = ["pi", "aider"];

export function printResults(results) {
  const resultsByContender = Object.groupBy(results, (result) => result.contender);
  const rows = {};
  const totals = {};
  for (const result of results) rows[`${result.suite}: ${result.contender}`] = formatRow(sumResults([result]));
  for (const [contender, contenderResults] of Object.entries(resultsByContender)) {
    totals[contender] = sumResults(contenderResults);
    rows[`total: ${contender}`] = formatRow(totals[contender]);
  }
  console.table(rows);
  console.log("Prompt tokens exclude cached ones. Model time is the time with at least one request in flight.");
  for (const [contender, { uncountedPromptCount }] of Object.entries(totals)) {
    if (uncountedPromptCount === 0) continue;
    console.log(`${contender}: the prompt tokens omit ${uncountedPromptCount} request(s) that ended without a count.`);
  }
  console.log();
  if (totals["pi-swarm"]) printTargets(evaluateTargets(totals));
}

function sumResults(results) {
  const outcomes = results.flatMap((result) => result.todos.map((todo) => todo.outcome));
  const total = {
    todoCount: outcomes.length,
    correctCount: outcomes.filter((outcome) => outcome === "correct").length,
    falseCloseCount: outcomes.filter((outcome) => outcome === "false_close").length,
  };
  for (const key of ["promptTokens", "outputTokens", "modelMs", "wallMs", "uncountedPromptCount"]) {
    total[key] = results.reduce((sum, result) => sum + result[key], 0);
  }
  return { ...total, correctPerHour: (total.correctCount * HOUR_MS) / total.wallMs };
}

function formatRow(total) {
  return {
    Todos: total.todoCount,
    Correct: total.correctCount,
    "False closes": total.falseCloseCount,
    ...formatUsage(total),
    "Correct per hour": Number(total.correctPerHour.toFixed(1)),
  };
}

export function formatUsage({ promptTokens, outputTokens, modelMs, wallMs }) {
  return {
    "Prompt tokens": promptTokens,
    "Output tokens": outputTokens,
    "Model time (s)": Math.round(modelMs / 1000),
    "Wall time (s)": Math.round(wallMs / 1000),
  };
}

/** Omits a target whose comparison contender did not run. */
function evaluateTargets(totals) {
  const { "pi-swarm": swarm, reference } = totals;
  const targets = [atLeast("pi-swarm: correct todos", swarm.correctCount / swarm.todoCount, 0.8, percent)];
  const [bestPeer] = PEER_NAMES.filter((name) => totals[name]).toSorted(
    (left, right) => totals[right].correctPerHour - totals[left].correctPerHour,
  );
  if (bestPeer) {
    const ratio = swarm.correctPerHour / totals[bestPeer].correctPerHour || 0;
    targets.push(atLeast(`Correct todos per hour against ${bestPeer}`, ratio, 2, times));
  }
  if (reference) targets.push(atMost("Model time against reference", swarm.modelMs / reference.modelMs, 1.25, times));
  return targets;
}
