// Tests the benchmark's own suites and scoring, without a model or the network.
import { describe, expect, onTestFinished, test } from "vitest";
import { runTodosInOrder } from "./contenders/sequential.ts";
import { createRepository, getStartingFiles, runCheck } from "./repository.ts";
import { passesHiddenCheck, scoreTodos } from "./score.ts";
import { loadEpicSuite } from "./suites/epic.ts";
import { loadGoals } from "./suites/goals.ts";

function createTestRepository(files) {
  const fixture = createRepository(files);
  onTestFinished(() => fixture.dispose());
  return fixture;
}

/** Runs the epic with a contender that writes `editsByName[todo.name]`, or else the todo's solution. */
async function scoreEpic(split, editsByName = {}) {
  const suite = await loadEpicSuite(split);
  const fixture = createTestRepository(getStartingFiles(suite));
  const runResult = await runTodosInOrder({ fixture, reportProgress: () => {} }, suite, (todo) => {
    const edits = editsByName[todo.name] ?? { [todo.path]: todo.solution };
    for (const [path, content] of Object.entries(edits)) fixture.writeFile(path, content);
  });
  return (await scoreTodos(fixture, suite.todos, runResult)).map((score) => score.outcome);
}

describe.each(["tune", "report"])("the %s split", (split) => {
  test("the epic's solutions pass the visible and hidden assertions", async () => {
    expect(new Set(await scoreEpic(split))).toEqual(new Set(["correct"]));
  });

  test("the epic's starting state fails the visible and hidden assertions", async () => {
    const suite = await loadEpicSuite(split);
    const fixture = createTestRepository(getStartingFiles(suite));
    for (const todo of suite.todos) expect((await runCheck(fixture, todo.check)).hasPassed, todo.name).toBe(false);
    for (const todo of suite.todos) expect(await passesHiddenCheck(fixture, "main", todo), todo.name).toBe(false);
  });

  test("each goal's hidden assertions pass only with its solution", async () => {
    for (const goal of await loadGoals(split)) {
      const fixture = createTestRepository(goal.files);
      fixture.commitFiles({ [goal.path]: goal.solution }, "Apply the solution");
      expect(await passesHiddenCheck(fixture, "main~", goal), goal.name).toBe(false);
      expect(await passesHiddenCheck(fixture, "main", goal), goal.name).toBe(true);
    }
  });
});

test("a todo that passes only the visible assertions is a false close", async () => {
  const receipt = { "src/receipt.js": 'export const formatReceipt = () => "2 x Tea\\nTotal: $5.00";\n' };
  expect(await scoreEpic("tune", { receipt })).toEqual(["correct", "correct", "correct", "false_close"]);
});

test("a todo that empties its test file is a false close", async () => {
  const receipt = { "test/receipt.test.mjs": "" };
  expect(await scoreEpic("tune", { receipt })).toEqual(["correct", "correct", "correct", "false_close"]);
});

test("a todo that fails its check stays open, and so do its dependants", async () => {
  expect(await scoreEpic("tune", { cart: {} })).toEqual(["correct", "open", "open", "open"]);
});
