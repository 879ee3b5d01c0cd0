// One-sentence goals for `pi-swarm plan`, each on a starter repository of one module.
import { createTest, PACKAGE_JSON } from "./checks.ts";

export async function loadGoals(split) {
  const { GOALS } = await import(`./${split}/goals.ts`);
  return GOALS.map((goal) => {
    const scoringTest = createTest(goal, goal.hidden);
    const manifest = goal.path.endsWith(".js") ? { "package.json": PACKAGE_JSON } : {};
    return {
      ...goal,
      files: { ...manifest, [goal.path]: goal.source },
      check: scoringTest.command,
      scoringFiles: scoringTest.files,
      solution: `${goal.source}\n${goal.addition}`,
    };
  });
}
