// Functions to write: HumanEval problems (Chen et al., 2021), selected by a seeded shuffle.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { execa } from "execa";
import { installPypiPackage } from "./packages.ts";

const SHUFFLE_SEED = 1;
/** Disjoint index ranges of the shuffled problems. */
const SPLIT_RANGES = { report: [0, 16], tune: [16, 26] };

export async function loadFunctionsSuite(split) {
  const archivePath = join(await installPypiPackage("human-eval", "1.0.3"), "human_eval/data/HumanEval.jsonl.gz");
  const lines = gunzipSync(readFileSync(archivePath)).toString().trim().split("\n");
  const getSortKey = (problem) => hash("sha256", `${SHUFFLE_SEED}:${problem.task_id}`);
  const problems = lines
    .map((line) => JSON.parse(line))
    .toSorted((left, right) => (getSortKey(left) < getSortKey(right) ? -1 : 1))
    .slice(...SPLIT_RANGES[split]);
  const input = JSON.stringify(problems.map((problem) => problem.test));
  const { stdout } = await execa("python3", [join(import.meta.dirname, "hold_out_assertions.py")], { input });
  const visibleTests = JSON.parse(stdout);
  return {
    title: "Implement the stub functions",
    todoTimeoutMs: 4 * 60_000,
    aiderEditFormat: "whole",
    todos: problems.map((problem, index) => {
      // Some HumanEval problems share a function name.
      const isDuplicate = problems.findIndex(({ entry_point }) => entry_point === problem.entry_point) < index;
      return createTodo(`${problem.entry_point}${isDuplicate ? `_${index}` : ""}`, problem, visibleTests[index]);
    }),
  };
}

function createTodo(name, { entry_point: functionName, prompt, canonical_solution, test }, visibleTest) {
  const path = `${name}.py`;
  const testPath = `checks/test_${name}.py`;
  const check = `python3 -B -m checks.test_${name}`;
  const formatTestFile = (source) => `from ${name} import *\n\n${source.trim()}\n\ncheck(${functionName})\n`;
  return {
    name,
    kind: "stub",
    title: `Implement ${functionName}`,
    body: `Implement \`${functionName}\` in ${path}, as its docstring describes.`,
    path,
    dependencies: [],
    check,
    files: { [path]: prompt.trimStart(), [testPath]: formatTestFile(visibleTest) },
    scoringFiles: { [testPath]: formatTestFile(test) },
    solution: prompt + canonical_solution,
  };
}
