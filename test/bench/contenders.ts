// pi-swarm and its two peers. Each runs an epic in a fixture, and commits the result to the ref from `getRef`.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import PQueue from "p-queue";
import { ensureCacheEntry } from "../support/cache.ts";
import { formatTaskPrompt, writeTodos } from "./epics.ts";
import { waitForSuccess } from "./measure.ts";

const PI_SUBAGENTS = "pi-subagents@0.88";
const PARENT_PROMPT = "Build the epic with subagents, one wave of ready todos at a time.";

/** Uses the default settings, except for `--verify`. */
export const swarm = {
  name: "pi-swarm",
  getRef: (epic) => `swarm/${epic.id}`,
  prepare: (fixture, epic) => writeTodos(fixture, epic),
  run: (fixture, epic, { signal, onStart }) => {
    const subprocess = fixture.runCli(["run", epic.id, "--json", "--verify", epic.check], { cancelSignal: signal });
    onStart?.(subprocess);
    return waitForSuccess(subprocess);
  },
};

/**
 * Like `make -j`: a todo starts once its dependencies are merged and a job is free. Each gets a fresh worktree and one
 * `pi -p`. Checks run concurrently, before the merge, so unlike pi-swarm it never checks the merged tree.
 */
export const script = {
  name: "make -j script",
  getRef: () => "main",
  prepare: () => {},
  run: async (fixture, epic, { jobs, signal }) => {
    const jobQueue = new PQueue({ concurrency: jobs });
    const checkoutQueue = new PQueue({ concurrency: 1 });
    const runShell = (command, cwd = fixture.repo) =>
      waitForSuccess(fixture.spawn("sh", ["-c", command], { cwd, cancelSignal: signal }));
    const runTodo = async (todo) => {
      const cwd = join(fixture.root, todo.name);
      await checkoutQueue.add(() => runShell(`git worktree add -q -b ${todo.name} "${cwd}"`));
      const args = ["-p", "--no-session", "--model", `gpu0/${todo.model}`, formatTaskPrompt(todo)];
      await waitForSuccess(fixture.runPi(args, { cwd, cancelSignal: signal }));
      await runShell(
        `${todo.verify ?? "true"} && ${epic.check || "true"} && git add -A && git commit -q -m "${todo.title}"`,
        cwd,
      );
      await checkoutQueue.add(() => runShell(`git merge -q --no-edit ${todo.name}`));
    };
    const completions = new Map();
    for (const todo of epic.todos) {
      const dependenciesMerged = Promise.all(todo.dependencies.map((dependency) => completions.get(dependency)));
      completions.set(
        todo,
        dependenciesMerged.then(() => jobQueue.add(() => runTodo(todo))),
      );
    }
    await Promise.allSettled(completions.values());
    await Promise.all(completions.values());
  },
};

/**
 * Uses its fastest configuration: foreground children in worktrees, a minimal agent, no missions, intercom or acceptance reports.
 * Its workflows cannot run git, so the parent applies each wave's patches, runs the check once and commits. The
 * workflow file and the merge script are written beforehand, so the parent spends no tokens on either.
 */
export const subagents = {
  name: "pi-subagents",
  getRef: () => "main",
  prepare: async (fixture, epic, { jobs }) => {
    const installDirectory = await ensureCacheEntry("pi-subagents", (target) => {
      mkdirSync(target);
      return execa("npm", ["install", "--prefix", target, "--ignore-scripts", "--legacy-peer-deps", PI_SUBAGENTS]);
    });
    const settingsFile = join(fixture.agentDir, "settings.json");
    fixture.writeFile(settingsFile, {
      ...JSON.parse(fixture.readFile(settingsFile)),
      packages: [join(installDirectory, "node_modules/pi-subagents")],
    });
    fixture.writeFile(join(fixture.agentDir, "extensions/subagent/config.json"), {
      asyncByDefault: false,
      toolActivation: "eager",
      toolDescriptionMode: "compact",
      globalConcurrencyLimit: jobs,
      maxSubagentSpawnsPerRun: epic.todos.length,
      intercomBridge: { mode: "off" },
      missions: { enabled: false },
      worktreeProvider: "native",
      worktreeBaseDir: join(fixture.root, "worktrees"),
    });
    fixture.writeFile(join(fixture.agentDir, "agents/builder.md"), BUILDER_AGENT);
    const createRunSpec = (todo) => ({
      key: todo.name,
      agent: "builder",
      task: formatTaskPrompt(todo),
      model: `gpu0/${todo.model}`,
      worktree: true,
      async: false,
    });
    const waves = JSON.stringify(groupIntoWaves(epic).map((wave) => wave.map(createRunSpec)));
    fixture.writeFile(
      join(fixture.root, "wave.js"),
      `const done = await runs.all(${waves}[args.wave]);\nreturn done.every((run) => run.ok);\n`,
    );
    fixture.writeFile(
      join(fixture.root, "merge.sh"),
      `set -e
find "${fixture.agentDir}" -name '*.patch' -exec sh -c 'git apply "$@" && rm "$@"' sh {} +
${epic.check}
git add -A
git commit -q -m Wave
`,
    );
  },
  /** The scripted parent, which runs on the same GPU as its children. */
  wrapScript: (epic, coderScript) => (request) => {
    if (!request.messages.some(({ role, text }) => role === "user" && text.includes(PARENT_PROMPT)))
      return coderScript(request);
    const wave = Math.floor(request.turn / 2);
    if (wave === groupIntoWaves(epic).length) return { text: "The epic is built." };
    const subagentCall = { name: "subagent", args: { workflow: "../wave.js", args: { wave }, async: false } };
    return { calls: [request.turn % 2 === 0 ? subagentCall : { name: "bash", args: { command: "sh ../merge.sh" } }] };
  },
  run: (fixture, _epic, { signal }) =>
    waitForSuccess(fixture.runPi(["-p", "--model", "gpu0/coder", PARENT_PROMPT], { cancelSignal: signal })),
};

const BUILDER_AGENT = `---
name: builder
description: Does one todo
tools: read, write, edit, bash
extensions:
systemPromptMode: replace
inheritProjectContext: true
inheritSkills: false
acceptance: {"level":"none","reason":"the parent runs the check"}
---

You are a coding agent. Do the todo, run its tests, and end with a short summary.
`;

/** A wave is the set of todos at one dependency depth. */
function groupIntoWaves(epic) {
  const depths = new Map();
  for (const todo of epic.todos)
    depths.set(todo, Math.max(-1, ...todo.dependencies.map((dependency) => depths.get(dependency))) + 1);
  return Object.values(Object.groupBy(epic.todos, (todo) => depths.get(todo)));
}
