/** `pi-swarm plan`: generates an epic from a sentence, a Markdown file or a todo, for the user to review. */
import { statSync } from "node:fs";
import { basename } from "node:path";
import bytes from "bytes";
import type { Command } from "commander";
import { type Goal, type PlanOutcome, planGoal } from "../../planning/planner.ts";
import { loadSettings } from "../../settings/settings.ts";
import { UserError } from "../../system/errors.ts";
import { requireCheckout } from "../../system/paths.ts";
import { formatCount, formatList, toSingleLine } from "../../system/text.ts";
import { readText } from "../../system/text-file.ts";
import { toTodoRecord } from "../../todos/listing.ts";
import { renderTree } from "../../todos/render.ts";
import { TodoStore } from "../../todos/store.ts";
import { formatTodoId, MAX_TODO_BYTES } from "../../todos/todo.ts";
import { runUntilInterrupted } from "../interrupt.ts";

type PlanFlags = Readonly<Record<string, unknown>> & { readonly json?: boolean };

const MAX_TITLE_CHARS = 100;

export function defineCommand(command: Command): void {
  command
    .argument("<goal...>", "a description of the goal, a Markdown file, or TODO-<id>")
    .option("--single-model [provider/id]", "plan with the coder's model, or this one")
    .option("--json", "print the epic and its todos as JSON")
    .action(async (args: string[], flags: PlanFlags) => {
      const checkout = requireCheckout(process.cwd());
      const store = TodoStore.open(process.cwd());
      const request = { checkout, store, settings: loadSettings(checkout, flags), goal: resolveGoal(args, store) };
      const onProgress = (text: string): void =>
        console.error(text.replace(/\S.*/s, (message) => toSingleLine(message, 400)));
      await runUntilInterrupted(async (signal) =>
        printPlanOutcome(await planGoal({ ...request, onProgress, signal }), store, flags),
      );
    });
}

function resolveGoal(args: readonly string[], store: TodoStore): Goal {
  const goalArgument = args.join(" ").trim();
  if (/^(todo-\S*|[0-9a-f]{8})$/i.test(goalArgument)) return store.resolve(goalArgument);
  // A sentence can end in a file name, so an argument with whitespace is a path only if the file exists.
  const isFile =
    /\.(md|markdown|txt)$/i.test(goalArgument) && (!/\s/.test(goalArgument) || isRegularFile(goalArgument));
  const text = isFile ? readGoalFile(goalArgument) : goalArgument;
  if (text === "") throw new UserError(`${isFile ? goalArgument : "The goal"} is empty. Describe the goal.`);
  const firstLine = /^(?:--- *\n.*?\n--- *\n)?\s*(?:#+\s)?([^\n]*)/s.exec(text)?.[1] ?? "";
  const title = toSingleLine(firstLine, MAX_TITLE_CHARS) || basename(goalArgument);
  return { title, text: title === text ? "" : text };
}

function isRegularFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function readGoalFile(path: string): string {
  if (!isRegularFile(path)) throw new UserError(`There is no file ${path}. Check the path, or pass the goal as text.`);
  if (statSync(path).size > MAX_TODO_BYTES)
    throw new UserError(`${path} exceeds ${bytes(MAX_TODO_BYTES)}, the maximum size of a todo. Plan it in parts.`);
  return readText(path).replace(/\r\n?/g, "\n").trim();
}

function printPlanOutcome(outcome: PlanOutcome, store: TodoStore, { json }: PlanFlags): void {
  if (outcome.kind === "failed") {
    const advice = "Try a narrower goal, or give the planner mode a stronger model.";
    console.error(
      `pi-swarm: The planner returned no valid plan: ${toSingleLine(outcome.reason, 400).replace(/\.$/, "")}.`,
    );
    console.error(`Nothing was written. ${advice}\nTranscript: ${outcome.transcript}`);
    process.exitCode = 1;
    return;
  }
  const { epic, added, transcript } = outcome;
  const { graph } = store.load();
  if (json) {
    const todos = added.map((todo) => ({ ...toTodoRecord(graph, todo), body: todo.body }));
    console.log(JSON.stringify({ epic: formatTodoId(epic), todos, transcript }, null, 2));
    return;
  }
  const idsWithoutCheck = added.flatMap(({ id, verify }) => (verify ? [] : formatTodoId(id)));
  const lines = [
    renderTree(graph, epic, { showChecks: true }),
    "",
    `Wrote ${formatCount(added.length, "todo")} to ${store.dir}. A run executes the commands after each $, so read them first.`,
    ...(idsWithoutCheck.length > 0 ? [`Todos without a check: ${formatList(idsWithoutCheck)}.`] : []),
    "",
    "Read:  pi-swarm todo show TODO-<id>",
    `Run:   pi-swarm run ${formatTodoId(epic)}`,
  ];
  console.log(lines.join("\n"));
}
