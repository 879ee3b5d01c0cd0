/** `pi-swarm run`: runs an epic, or prints its execution plan with `--dry-run`. */
import type { Command } from "commander";
import { type HubRegistration, registerWithHub } from "../../hub/client/socket-client.ts";
import type { RunOutcome } from "../../journal/events.ts";
import { type DryRunResult, dryRunEpic } from "../../run/dry-run.ts";
import { runEpic } from "../../run/run.ts";
import { formatFlagName, loadSettings } from "../../settings/settings.ts";
import { minimizeHeapSize } from "../../system/heap.ts";
import { requireCheckout } from "../../system/paths.ts";
import { formatCount, formatList, toSingleLine } from "../../system/text.ts";
import { TodoStore } from "../../todos/store.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { formatRunHeader } from "../../view/event-lines.ts";
import { INTERRUPTED_EXIT_CODE, runUntilInterrupted } from "../interrupt.ts";
import { writeLines } from "../print.ts";
import { RunDisplay } from "../run-display.ts";
import { startDetachedRun } from "./run-detach.ts";

export type RunFlags = Readonly<Record<string, unknown>> & {
  readonly from?: string;
  readonly dryRun?: boolean;
  readonly detach?: boolean;
  readonly json?: boolean;
  readonly plain?: boolean;
};

const EXIT_CODES: Readonly<Record<RunOutcome, number>> = {
  finished: 0,
  stuck: 1,
  stopped: 1,
  error: 1,
  interrupted: INTERRUPTED_EXIT_CODE,
};

export function defineCommand(command: Command): void {
  command
    .argument("<todo>", "the epic, or a single todo")
    .option("--jobs <n>", "the maximum number of concurrent todos (default: from the server's slots)")
    .option("--single-model [provider/id]", "use the coder's model, or this one, for every role")
    .option("--verify <command>", "the project's check (default: its detected test command; '' for none)")
    .option("--memory <size>", "each child's memory limit, such as 4G (default: 30% of RAM, from 2G to 16G)")
    .option("--cpus <n>", "each child's CPU quota (default: 4, or a sixth of the machine)")
    .option("--stall <time>", "the timeout for a child with no output and no CPU activity (default: 5m)")
    .option("--attempts <n>", "the coder's attempts per todo before escalation to the planner (default: 2)")
    .option("--max-time <time>", "stop after this duration, such as 8h")
    .option("--max-tokens <n>", "stop after this many prompt tokens and output tokens in total")
    .option("--from <ref>", "start the branch at this ref, even if it lacks changes from your checkout")
    .option("--merge", "merge the finished branch into your checkout")
    .option("--launcher <kind>", "auto, systemd, process or slurm (default: auto)")
    .option("--detach", "run in the background")
    .option("--dry-run", "show the order, models, limits and checks, and change nothing")
    .option("--plain", "print plain lines instead of the board, even on a terminal")
    .option("--json", "print events as JSON lines")
    .action((todo: string, flags: RunFlags) => executeRunCommand(process.cwd(), todo, flags));
}

export async function executeRunCommand(cwd: string, todo: string, flags: RunFlags): Promise<void> {
  const checkout = requireCheckout(cwd);
  const settings = loadSettings(checkout, flags);
  const store = TodoStore.open(cwd);
  const request = {
    checkout,
    store,
    settings,
    epic: store.resolve(todo).id,
    from: flags.from,
    flags: serializeResumeFlags(flags),
  };
  if (flags.detach && !flags.dryRun)
    return writeLines(await startDetachedRun(checkout, request.epic, flags.json === true));
  await runUntilInterrupted(async (signal) => {
    if (flags.dryRun) {
      const dryRunResult = await dryRunEpic({ ...request, signal });
      return writeLines(flags.json ? [JSON.stringify(dryRunResult)] : formatDryRun(dryRunResult));
    }
    const onSlowStart = (text: string): void => console.error(toSingleLine(text));
    minimizeHeapSize();
    const display = new RunDisplay(cwd, flags);
    let outcome: RunOutcome = "error";
    try {
      outcome = await runEpic({
        ...request,
        signal,
        onEvent: display.onEvent,
        onSlowStart,
        register: registerRunWithHub,
      });
    } finally {
      await display.close({ isAbrupt: outcome === "error" || outcome === "interrupted" });
    }
    process.exitCode = EXIT_CODES[outcome];
    display.printSummary();
  });
}

function registerRunWithHub(journal: string): HubRegistration {
  return registerWithHub(() => ({ type: "run is here", journal }));
}

/** Returns `flags` as command-line arguments, except for those that only select the output mode. */
function serializeResumeFlags({ detach, json, plain, ...flags }: RunFlags): string[] {
  return Object.entries(flags).flatMap(([key, value]) =>
    value === undefined ? [] : formatFlagName(key) + (value === true ? "" : `=${value}`),
  );
}

function formatDryRun({ epic, title, terms, order }: DryRunResult): string[] {
  const rows = order.map(({ id, title, role, verify, after, heldBy }) => {
    const details = [
      role,
      after.length > 0 && `after ${formatList(after.map(formatTodoId), 4)}`,
      verify && `check \`${verify}\``,
      heldBy && `will not run: ${heldBy}`,
    ];
    return `  ${formatTodoId(id)} ${toSingleLine(title, 80)} (${toSingleLine(details.filter(Boolean).join("; "), 400)})`;
  });
  return [
    ...formatRunHeader(epic, title, terms),
    "",
    `${formatCount(order.length, "todo")} to do, the critical path first:`,
    ...rows,
  ];
}
