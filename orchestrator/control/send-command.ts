/** Delivers a user's control command to a run that may have ended. */
import type { EventOf } from "../journal/events.ts";
import { CHILD_VARIABLE } from "../process/environment.ts";
import { UserError } from "../system/errors.ts";
import type { TodoStore } from "../todos/store.ts";
import { formatTodoId, isClosed } from "../todos/todo.ts";
import { isLive, sendCommandToRun } from "./client.ts";
import { type ControlCommand, parseControlCommand } from "./protocol.ts";

export interface ControlledRun {
  readonly start: EventOf<"run_started">;
  readonly end: EventOf<"run_ended"> | undefined;
}

/** Returns a message for the user. A steer for a run that has ended is appended to the todo, for the next run. */
export async function sendControlCommand(run: ControlledRun, store: TodoStore, input: ControlCommand): Promise<string> {
  if (process.env[CHILD_VARIABLE]) {
    throw new UserError("A child of a swarm cannot control a run. Report blocked to ask the user.");
  }
  const command = parseControlCommand(input);
  if (isLive(run)) return (await sendCommandToRun(run.start, command)).text;
  const epicName = formatTodoId(run.start.epic);
  const resumeCommand = `\`pi-swarm run ${epicName}\``;
  if (command.type !== "steer")
    throw new UserError(`${epicName} is not running. ${resumeCommand} resumes its open todos.`);
  const todoName = formatTodoId(command.todo);
  if (isClosed(store.resolve(command.todo))) {
    throw new UserError(`${todoName} is closed. Reopen it first with \`pi-swarm todo reopen ${todoName}\`.`);
  }
  await store.appendNote(command.todo, `The user says: ${command.text}`);
  return `Added that to ${todoName}. Continue with ${resumeCommand}.`;
}
