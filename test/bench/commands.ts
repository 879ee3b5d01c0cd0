// Measures the duration of each CLI command with a generated run history, at 1x and 10x scale.
import { callReport, createReply, getTodoTitle, hangUntilAborted, startRun } from "../support/epic.ts";
import { createLlamaCppRoute } from "../support/servers.ts";
import { measureAtBothScales } from "./history.ts";
import { measureMediansMs, waitForSuccess } from "./measure.ts";
import { atMost, formatMilliseconds, times } from "./table.ts";

const ROUND_COUNT = 3;
const DEFAULT_LIMIT_MS = 250;
/** These write a file for each todo, read every transcript, probe servers, or start or terminate processes. */
const LIMITS_MS = {
  "`report --html`": 2000,
  "`stop`": 1000,
  "`init`": 1000,
  "`doctor`": 3000,
  "`import`": 1000,
  "`todo close` of all those": 1000,
  "`clean`": 1000,
  "`clean --all`": 1000,
};

export async function benchmarkCommands() {
  const startupTargets = [];
  const measure = async (fixture, history) => {
    if (startupTargets.length === 0) startupTargets.push(...(await measureStartup(fixture)));
    return {
      ...(await measureReadCommands(fixture, history)),
      ...(await measureControlCommands(fixture, history)),
      ...(await measureWriteCommands(fixture, history)),
    };
  };
  const targets = await measureAtBothScales(measure, DEFAULT_LIMIT_MS, LIMITS_MS);
  return { targets: [...startupTargets, ...targets] };
}

/** Compares two commands with the startup time of Node itself. */
async function measureStartup(fixture) {
  const commands = [
    () => fixture.spawn(process.execPath, ["-e", "0"]),
    () => fixture.runCli(["status"]),
    () => fixture.runCli(["todo", "list"]),
  ];
  const [nodeMs, statusMs, listMs] = await measureMediansMs(commands, 9);
  const buildTarget = (name, durationMs) => {
    const label = `\`${name}\` (${formatMilliseconds(durationMs)}) against \`node -e 0\` (${formatMilliseconds(nodeMs)})`;
    return atMost(label, durationMs / nodeMs, 2.5, times);
  };
  return [buildTarget("status", statusMs), buildTarget("todo list", listMs)];
}

function measureReadCommands(fixture, { longTodoId, oldestTodoId }) {
  return measureCommands(fixture, ROUND_COUNT, {
    "`--help`": ["--help"],
    "Completion of an id": ["completion", "bash", "--", "logs", "TODO-"],
    "`todo list --all`": ["todo", "list", "--all"],
    "`todo tree`": ["todo", "tree"],
    "`todo show`": ["todo", "show", longTodoId],
    "`status`": ["status"],
    "`logs`": ["logs"],
    "`logs` of a todo": ["logs", longTodoId],
    "`logs` of a todo of the first run": ["logs", oldestTodoId],
    "`report`": ["report"],
    "`report --html`": ["report", "--html"],
    "`hub devices`": ["hub", "devices"],
  });
}

/** Runs the commands against a real run, whose only child is blocked on a model request. */
async function measureControlCommands(fixture, { epic }) {
  const requestReceived = Promise.withResolvers();
  const script = (request) => {
    // Only the smoke test of `doctor` has no todo title.
    if (getTodoTitle(request) === undefined) return createReply(callReport("no_change"));
    requestReceived.resolve();
    return hangUntilAborted(request);
  };
  const { baseUrl } = await fixture.startServer(script, { route: createLlamaCppRoute() });
  const run = startRun(fixture, ["--jobs", "1"], { epic });
  const { todo } = await run.waitForEvent({ type: "attempt_started" });
  await requestReceived.promise;
  return {
    ...(await measureCommands(fixture, ROUND_COUNT, {
      "`status` of a live run": ["status"],
      "`steer`": ["steer", todo, "Use tabs."],
      "`pause`": ["pause"],
    })),
    ...(await measureCommands(fixture, 1, {
      "`kill`": ["kill", todo],
      "`retry`": ["retry", todo],
      "`resume`": ["resume"],
      "`stop`": ["stop"],
    })),
    ...(await measureCommands(fixture, 1, {
      "`init`": ["init", "--yes", "--server", baseUrl],
      "`doctor`": ["doctor"],
    })),
  };
}

async function measureWriteCommands(fixture, { ids, longTodoId, openTodoIds }) {
  const listFile = fixture.writeFile("../list.md", ids.map((id) => `- [ ] Follow up on ${id}\n`).join(""));
  const repeatableTimings = await measureCommands(fixture, ROUND_COUNT, {
    "`todo add`": ["todo", "add", "One more", "--depends-on", longTodoId],
    "`todo edit`": ["todo", "edit", longTodoId, "--tag", "done"],
    "`todo close`": ["todo", "close", openTodoIds[0]],
    "`todo reopen`": ["todo", "reopen", openTodoIds[0]],
  });
  const importTimings = await measureCommands(fixture, 1, { "`import`": ["import", listFile] });
  const importedIds = (await waitForSuccess(fixture.runCli(["todo", "list"]))).stdout.match(/TODO-\w+(?=.*Follow up)/g);
  const singleRunCommands = {
    "`todo close` of all those": ["todo", "close", ...importedIds],
    "`clean`": ["clean"],
    "`clean --all`": ["clean", "--all"],
  };
  return { ...repeatableTimings, ...importTimings, ...(await measureCommands(fixture, 1, singleRunCommands)) };
}

async function measureCommands(fixture, roundCount, argsByName) {
  const medians = await measureMediansMs(
    Object.values(argsByName).map((args) => () => fixture.runCli(args)),
    roundCount,
  );
  return Object.fromEntries(Object.keys(argsByName).map((name, index) => [name, medians[index]]));
}
