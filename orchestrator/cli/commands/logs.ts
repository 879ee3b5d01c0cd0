/** `pi-swarm logs`: a todo's transcript, or the events of a whole run. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { RunEvent } from "../../journal/events.ts";
import { RunState } from "../../journal/run-state.ts";
import { requireCheckout } from "../../system/paths.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { formatEventLines } from "../../view/event-lines.ts";
import { type SelectedRun, selectRun } from "../../view/run-lookup.ts";
import { formatLogEntry, TodoLog } from "../../view/todo-log.ts";
import { writeLines } from "../print.ts";

interface LogsFlags {
  readonly follow?: true;
  readonly json?: true;
}

/** Returns the output lines for a batch of new events. */
type LogFormatter = (events: readonly RunEvent[]) => string[];

const FOLLOW_POLL_INTERVAL_MS = 200;

export function defineCommand(command: Command): void {
  command
    .argument("[todo]", "if omitted or an epic, print the run's events")
    .option("-f, --follow", "print new entries until the todo closes or the run ends")
    .option("--json", "print JSON lines")
    .action(printLogs);
}

async function printLogs(idArgument: string | undefined, { follow, json }: LogsFlags): Promise<void> {
  const run = selectRun(requireCheckout(process.cwd()), idArgument);
  const { id } = run.todo.summary;
  const isWholeRun = id === run.epic && (idArgument === undefined || run.state.getChildren(id).length > 0);
  const formatEvents = isWholeRun ? createRunLogFormatter(json) : createTodoLogFormatter(run, json);
  let isStdoutOpen = true;
  process.stdout.once("error", () => {
    isStdoutOpen = false;
  });
  const initialLines = formatEvents(run.events);
  if (initialLines.length === 0) console.error(`${formatTodoId(id)} has not started.`);
  writeLines(initialLines);
  const isFinished = (): boolean =>
    run.state.hasExited || (!isWholeRun && run.state.todos.get(id)?.summary.isClosed === true);
  while (follow && isStdoutOpen && !isFinished()) {
    await sleep(FOLLOW_POLL_INTERVAL_MS);
    writeLines(formatEvents(run.readNewEvents()));
  }
}

/** Uses its own `RunState`, so that each line shows the todo title as of that event. */
function createRunLogFormatter(json: LogsFlags["json"]): LogFormatter {
  const state = new RunState();
  return (events) =>
    events.flatMap((event) => {
      state.apply(event);
      return json ? JSON.stringify(event) : formatEventLines(event, state);
    });
}

function createTodoLogFormatter({ todo, state }: SelectedRun, json: LogsFlags["json"]): LogFormatter {
  const todoLog = new TodoLog(todo.summary.id, state);
  return (events) =>
    todoLog.readNewEvents(events).flatMap((entry) => (json ? JSON.stringify(entry) : formatLogEntry(entry)));
}
