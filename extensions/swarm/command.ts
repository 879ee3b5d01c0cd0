/** Runs `/swarm plan`, `run`, `status` and `stop`. Each invokes the `pi-swarm` CLI, so the two behave identically. */
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import type { EventOf } from "../../orchestrator/journal/events.ts";
import { UserError } from "../../orchestrator/system/errors.ts";
import { requireCheckout, resolvePackagePath } from "../../orchestrator/system/paths.ts";
import { formatCount, toSingleLine } from "../../orchestrator/system/text.ts";
import { renderLine } from "../../orchestrator/todos/render.ts";
import { TodoStore } from "../../orchestrator/todos/store.ts";
import { isClosed } from "../../orchestrator/todos/todo.ts";
import { formatRunHeader } from "../../orchestrator/view/event-lines.ts";
import { findRuns } from "../../orchestrator/view/run-lookup.ts";
import { showMessage, showResult, splitArguments } from "../shared/slash-commands.ts";
import type { BackgroundJobs } from "./background-jobs.ts";
import { NODE_EXECUTABLE } from "./node.ts";
import { watchRun, watchRuns } from "./watch.ts";

interface SubcommandContext {
  readonly backgroundJobs: BackgroundJobs;
  readonly ctx: ExtensionCommandContext;
  readonly checkout: string;
  /** The unparsed text after the subcommand name. */
  readonly argumentText: string;
}

const USAGE = "Use /swarm plan <goal>, /swarm run [TODO-<epic>] [flags], /swarm status or /swarm stop.";
const SUBCOMMANDS = new Map(
  Object.entries({
    plan: handlePlanCommand,
    run: handleRunCommand,
    status: handleStatusCommand,
    stop: handleStopCommand,
  }),
);

export async function runSwarmCommand(
  backgroundJobs: BackgroundJobs,
  args: string,
  ctx: ExtensionCommandContext,
): Promise<void> {
  const [, name = "", argumentText = ""] = /^(\S*)\s*(.*)$/s.exec(args) ?? [];
  const subcommand = SUBCOMMANDS.get(name || "status");
  if (subcommand === undefined) throw new UserError(USAGE);
  await subcommand({ backgroundJobs, ctx, checkout: requireCheckout(ctx.cwd), argumentText });
}

async function handlePlanCommand({ backgroundJobs, ctx, argumentText }: SubcommandContext): Promise<void> {
  if (argumentText === "") throw new UserError("Missing goal. Usage: /swarm plan <goal | Markdown file | TODO-<id>>");
  const { cwd, hasUI } = ctx;
  const planOutput = backgroundJobs.startStandaloneRun(ctx, async ({ signal, showStatus }) => {
    const onLine = (line: string): void => showStatus([`Planning: ${toSingleLine(argumentText, 80)}`, line]);
    onLine("starting");
    const text = await runCli(cwd, ["plan", "--", argumentText.replace(/^@(?=\S+$)/, "")], { signal, onLine });
    return text.replace(/^Read: .*\nRun: +pi-swarm/m, "Read:  /todos\nRun:   /swarm");
  });
  if (!hasUI) return showResult(ctx, await planOutput);
  planOutput
    .then((text) => backgroundJobs.postMessage(text, false))
    .catch((error: unknown) => backgroundJobs.reportError(ctx, error));
}

async function handleRunCommand({ backgroundJobs, ctx, checkout, argumentText }: SubcommandContext): Promise<void> {
  const cliArgs = splitArguments(argumentText);
  const epic = cliArgs[0] === undefined || cliArgs[0].startsWith("-") ? await promptForEpic(ctx) : cliArgs.shift();
  if (epic === undefined) return;
  // Without a UI there is no widget, so run in the foreground and show the CLI's output.
  if (!ctx.hasUI || cliArgs.some((argument) => ["--dry-run", "--help", "-h"].includes(argument)))
    return showResult(ctx, await runCli(ctx.cwd, ["run", epic, ...cliArgs]));
  const { cwd } = ctx;
  const startEvent = await backgroundJobs.runJob(`starting ${epic}`, ctx, async ({ showStatus }) => {
    showStatus([`Starting ${epic}`]);
    return JSON.parse(await runCli(cwd, ["run", epic, ...cliArgs, "--detach", "--json"])) as EventOf<"run_started">;
  });
  if (backgroundJobs.isClosed) return;
  const header = formatRunHeader(startEvent.epic, startEvent.todos[0]?.title ?? "", startEvent.terms);
  showMessage(ctx, [...header, "The run continues after Pi exits. /swarm stop stops it."].join("\n"));
  watchRun(backgroundJobs, ctx, checkout, startEvent.epic);
}

async function handleStatusCommand({ backgroundJobs, ctx, checkout, argumentText }: SubcommandContext): Promise<void> {
  const runs = findRuns(checkout);
  const activeRuns = runs.filter(({ isLocked }) => isLocked);
  const epics = argumentText
    ? [argumentText]
    : (activeRuns.length > 0 ? activeRuns : runs.slice(0, 1)).map(({ epic }) => epic);
  const sections = [
    ...(await Promise.all(epics.map((epic) => runCli(ctx.cwd, ["status", "--", epic])))),
    ...backgroundJobs.standaloneRunStatuses.map((lines) => lines.join("\n")),
    await listSubagentRefs(checkout),
  ];
  showResult(ctx, sections.filter(Boolean).join("\n\n") || `Nothing has run in this repository. ${USAGE}`);
  if (ctx.hasUI) watchRuns(backgroundJobs, ctx);
}

/** Without an argument, stops only this session's standalone runs if there are any, and otherwise the epic. */
async function handleStopCommand({ backgroundJobs, ctx, checkout, argumentText }: SubcommandContext): Promise<void> {
  const stoppedCount = argumentText ? 0 : await backgroundJobs.stopStandaloneRuns();
  const isRunning = findRuns(checkout).some(({ isLocked }) => isLocked);
  if (stoppedCount > 0) {
    const epicNotice = isRunning ? " An epic is still running. Run /swarm stop again to stop it." : "";
    return showResult(
      ctx,
      `Stopped ${formatCount(stoppedCount, "plan or subagent call", "plans or subagent calls")}.${epicNotice}`,
    );
  }
  showResult(
    ctx,
    argumentText || isRunning
      ? await runCli(ctx.cwd, ["stop", ...splitArguments(argumentText)])
      : "Nothing is running.",
  );
}

async function promptForEpic(ctx: ExtensionCommandContext): Promise<string | undefined> {
  const { graph } = TodoStore.open(ctx.cwd).load();
  const roots = graph.all.filter((todo) => todo.parent === undefined && !isClosed(todo)).reverse();
  if (roots.length === 0) throw new UserError("There is no open todo to run. Create todos with /swarm plan <goal>.");
  if (!ctx.hasUI) throw new UserError("Missing epic id. Usage: /swarm run TODO-<epic>");
  const lines = roots.map((todo) => renderLine(graph, todo));
  return (await ctx.ui.select("Run which epic?", lines))?.split(" ")[0];
}

/** Lists the latest subagent refs. A session that ended before its subagents finished did not receive them. */
async function listSubagentRefs(checkout: string): Promise<string> {
  const format = "--format=  %(refname) %(subject)";
  const gitArgs = ["for-each-ref", "--sort=-committerdate", "--count=10", format, "refs/pi-swarm/task-*/*"];
  const { stdout } = await execa("git", gitArgs, { cwd: checkout });
  return stdout && `Latest subagent refs:\n${stdout}`;
}

/** Runs `pi-swarm` with `args` and returns its stdout. On failure, throws a UserError with stdout and the error. */
async function runCli(
  cwd: string,
  args: readonly string[],
  { signal, onLine }: { signal?: AbortSignal; onLine?: (line: string) => void } = {},
): Promise<string> {
  const options = { cwd, stdin: "ignore", reject: false, cancelSignal: signal } as const;
  const subprocess = execa(NODE_EXECUTABLE, [resolvePackagePath("bin/pi-swarm.js"), ...args], options);
  if (onLine) for await (const line of subprocess.iterable({ from: "stderr" })) onLine(line);
  const { failed, isCanceled, stdout, stderr, shortMessage } = await subprocess;
  if (!failed) return stdout;
  if (isCanceled) return "The planner was stopped. Nothing was written.";
  // Remove the progress lines that precede the error message.
  const error = stderr.replace(/^(.*\n)?pi-swarm: /s, "");
  throw new UserError([stdout, error].filter(Boolean).join("\n") || shortMessage);
}
