// The benchmark on a real model: `npm run bench:models -- --help`.
import { mkdtempSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import which from "which";
import { aider } from "./contenders/aider.ts";
import { piScript } from "./contenders/pi.ts";
import { piSwarm } from "./contenders/pi-swarm.ts";
import { reference } from "./contenders/reference.ts";
import { runGoals } from "./plan.ts";
import { printResults } from "./report.ts";
import { getStartingFiles } from "./repository.ts";
import { scoreTodos } from "./score.ts";
import { MODEL_CARD_SAMPLING } from "./server.ts";
import { loadBugsSuite } from "./suites/bugs.ts";
import { loadEpicSuite } from "./suites/epic.ts";
import { loadFunctionsSuite } from "./suites/functions.ts";
import { runTrial } from "./trial.ts";

const SUITE_LOADERS = { functions: loadFunctionsSuite, bugs: loadBugsSuite, epic: loadEpicSuite };
const CONTENDERS = { "pi-swarm": piSwarm, reference, aider, pi: piScript };

const options = new Command("bench:models")
  .addOption(new Option("--split <name>", "the set of todos").choices(["tune", "report"]).default("report"))
  .addOption(createSubsetOption("--suites <names...>", SUITE_LOADERS))
  .addOption(createSubsetOption("--contenders <names...>", CONTENDERS))
  .addOption(new Option("--plan", "plan and run one-sentence goals instead").conflicts(["suites", "contenders"]))
  .option("--limit <n>", "run only the first n todos of each suite, or the first n goals", parsePositiveInteger)
  .option("--model <name>", `${Object.keys(MODEL_CARD_SAMPLING).join(", ")}, or provider/id from Pi`, "SmolLM3-3B")
  .option("--server <url>", "use this running OpenAI-compatible server instead of starting llama.cpp", parseUrl)
  .option("--output <directory>", "save results here, and reuse those already present (default: a temporary one)")
  .parse()
  .opts();
options.output = resolve(options.output ?? mkdtempSync(join(tmpdir(), "pi-swarm-bench-")));

console.log(`Model ${options.model}, ${options.split} split. Output directory: ${options.output}`);
console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}.`);
console.log(`bubblewrap is ${which.sync("bwrap", { nothrow: true }) ? "installed" : "not installed"}.\n`);
try {
  await (options.plan ? runGoals(options) : runSuites());
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}

/** Every contender finishes a suite before the next suite starts, so drift in machine speed affects all alike. */
async function runSuites() {
  const results = [];
  for (const suiteName of options.suites) {
    const fullSuite = await SUITE_LOADERS[suiteName](options.split);
    const suite = { ...fullSuite, todos: fullSuite.todos.slice(0, options.limit) };
    for (const contenderName of options.contenders) {
      const result = await runTrial(options, {
        labels: { suite: suiteName, contender: contenderName },
        files: getStartingFiles(suite),
        setUp: (context) => CONTENDERS[contenderName].setUp(context, suite),
        run: (context, setUpResult) => CONTENDERS[contenderName].run(context, suite, setUpResult),
        score: async ({ fixture }, runResult) => ({ todos: await scoreTodos(fixture, suite.todos, runResult) }),
      });
      for (const { name, outcome } of result.todos)
        console.error(`[${suiteName}.${contenderName}] ${name}: ${outcome}`);
      results.push(result);
    }
  }
  printResults(results);
}

function createSubsetOption(flags, registry) {
  return new Option(flags, "run only these").choices(Object.keys(registry)).default(Object.keys(registry));
}

function parsePositiveInteger(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Expected a positive integer.");
  return Number(text);
}

function parseUrl(text) {
  if (!/^https?:$/.test(URL.parse(text)?.protocol ?? "")) throw new InvalidArgumentError("Expected an HTTP URL.");
  return text;
}
