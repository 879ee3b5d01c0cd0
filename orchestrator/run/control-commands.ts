/** Executes the commands that arrive on a run's control socket. */
import type { ControlCommand, ControlReply } from "../control/protocol.ts";
import type { InferenceScheduler } from "../inference/interface.ts";
import type { RunJournal } from "../journal/run-journal.ts";
import { UserError } from "../system/errors.ts";
import { formatTodoId } from "../todos/todo.ts";
import type { EpicTodos } from "./epic-todos.ts";
import { TodoCancelledError } from "./execution/todo-executor.ts";
import type { RunScheduler } from "./scheduler/run-scheduler.ts";

export interface ControlTargets {
  readonly scheduler: RunScheduler;
  readonly todos: EpicTodos;
  readonly journal: RunJournal;
  readonly inference: InferenceScheduler;
  stopRun(reason: string): void;
}

/** Throws a UserError if the command does not apply to the todo in its current status. */
export async function handleControlCommand(command: ControlCommand, targets: ControlTargets): Promise<ControlReply> {
  const { scheduler, todos, inference, stopRun } = targets;
  if ("todo" in command && todos.summaries.get(command.todo)?.isClosed !== false)
    throw new UserError(`${formatTodoId(command.todo)} is not an open todo of this run. See \`pi-swarm status\`.`);
  switch (command.type) {
    case "steer":
      return { text: await steerTodo(command.todo, command.text, targets) };
    case "kill":
      return { text: killTodo(command.todo, scheduler) };
    case "retry":
      return { text: retryTodo(command.todo, targets) };
    case "pause":
      setPaused(true, targets);
      return { text: "Paused. What is under way finishes, and no new request is made." };
    case "resume":
      setPaused(false, targets);
      return { text: "Resumed." };
    case "stop":
      stopRun("you stopped it");
      return { text: "Stopping. Everything is kept, and the same `pi-swarm run` continues." };
    case "activity": {
      const children = [...scheduler.executors.values()].flatMap(({ progress }) => progress.getActivity() ?? []);
      return { text: "", activity: { children, servers: inference.getSnapshot() } };
    }
  }
}

/** Without an executor the text is appended to the todo's file. That change also restarts a failed todo. */
async function steerTodo(id: string, text: string, { scheduler, todos, journal }: ControlTargets): Promise<string> {
  const executor = scheduler.executors.get(id);
  journal.emit({ type: "steered", todo: id, text });
  if (executor) executor.steers.enqueue(`The user says: ${text}`);
  else await todos.store.appendNote(id, `The user says: ${text}`);
  scheduler.reload();
  const name = formatTodoId(id);
  return executor ? `${name} will read that before its next request.` : `Added that to ${name}, for its next attempt.`;
}

function killTodo(id: string, scheduler: RunScheduler): string {
  const name = formatTodoId(id);
  if (!scheduler.executors.has(id)) throw new UserError(`${name} has no child to kill. See \`pi-swarm status\`.`);
  scheduler.cancel(id, new TodoCancelledError("killed", "you killed it"));
  return `Killed ${name}. Its work is kept. Start it again with \`pi-swarm retry ${name}\`.`;
}

function retryTodo(id: string, { scheduler, journal }: ControlTargets): string {
  const reason = "you retried it";
  if (scheduler.executors.has(id)) scheduler.cancel(id, new TodoCancelledError("withdrawn", reason));
  else if (journal.state.getTodo(id).gaveUp) {
    journal.emit({ type: "withdrawn", todo: id, why: reason });
    scheduler.retry(id);
  } else throw new UserError(`${formatTodoId(id)} has not been tried yet. It starts once it is ready.`);
  return `${formatTodoId(id)} starts afresh.`;
}

function setPaused(isPaused: boolean, { scheduler, journal }: ControlTargets): void {
  if (isPaused !== journal.state.isPaused) journal.emit({ type: "paused", isPaused });
  scheduler.reload();
}
