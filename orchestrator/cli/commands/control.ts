/** `pi-swarm steer`, `kill`, `retry`, `pause`, `resume` and `stop`. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { ControlCommand } from "../../control/protocol.ts";
import { sendControlCommand } from "../../control/send-command.ts";
import { readLockHolderPid } from "../../system/lock.ts";
import { requireCheckout } from "../../system/paths.ts";
import { sanitizeText } from "../../system/text.ts";
import { TodoStore } from "../../todos/store.ts";
import { type SelectedRun, selectRun } from "../../view/run-lookup.ts";

const STOP_TIMEOUT_MS = 60_000;
const STOP_POLL_INTERVAL_MS = 50;

export function defineCommand(command: Command): void {
  const type = command.name();
  if (type === "steer") {
    command
      .argument("<todo>")
      .argument("<text...>", "the message")
      .action((id: string, args: string[]) =>
        runControlCommand(id, (todoId) => ({ type, todo: todoId, text: args.join(" ") })),
      );
  } else if (type === "kill" || type === "retry") {
    command.argument("<todo>").action((id: string) => runControlCommand(id, (todoId) => ({ type, todo: todoId })));
  } else if (type === "pause" || type === "resume" || type === "stop") {
    command
      .argument("[epic]", "required only if several epics are running")
      .action((id) => runControlCommand(id, () => ({ type })));
  }
}

async function runControlCommand(
  id: string | undefined,
  buildCommand: (todoId: string) => ControlCommand,
): Promise<void> {
  const run = selectRun(requireCheckout(process.cwd()), id);
  const controlCommand = buildCommand(run.todo.summary.id);
  const response = await sendControlCommand(
    { start: run.start, end: run.state.end },
    TodoStore.open(process.cwd()),
    controlCommand,
  );
  console.log(sanitizeText(response));
  if (controlCommand.type === "stop") await waitForRunExit(run);
}

/** Waits until the run releases the epic's lock, so that `pi-swarm stop && pi-swarm run` succeeds. */
async function waitForRunExit({ directory }: SelectedRun): Promise<void> {
  const ownerPid = readLockHolderPid(directory.lock);
  const timeoutSignal = AbortSignal.timeout(STOP_TIMEOUT_MS);
  while (ownerPid !== undefined && readLockHolderPid(directory.lock) === ownerPid) {
    if (timeoutSignal.aborted) {
      console.error(`The run (pid ${ownerPid}) did not exit within ${STOP_TIMEOUT_MS / 1000} seconds.`);
      process.exitCode = 1;
      return;
    }
    await sleep(STOP_POLL_INTERVAL_MS);
  }
}
