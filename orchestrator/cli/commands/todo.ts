/** `pi-swarm todo`: the command-line interface of the todo store. */
import { type Command, Option } from "commander";
import { UserError } from "../../system/errors.ts";
import { sanitizeText } from "../../system/text.ts";
import type { TodoGraph } from "../../todos/graph.ts";
import {
  buildTreeRows,
  buildUnfinishedRows,
  matchesFilter,
  TODO_FILTERS,
  type TodoFilter,
  toTodoRecord,
} from "../../todos/listing.ts";
import { renderLine, renderRows, renderTodo } from "../../todos/render.ts";
import { describeInvalidFile, resolveTodo } from "../../todos/snapshot.ts";
import { type TodoChanges, TodoStore } from "../../todos/store.ts";
import { formatTodoId, isClosed, MAX_TODO_BYTES, type Todo } from "../../todos/todo.ts";
import { writeLines } from "../print.ts";

interface TodoFlags {
  readonly title?: string;
  readonly status?: string;
  readonly parent?: string;
  readonly dependsOn?: string[];
  readonly verify?: string;
  readonly tag?: string[];
  readonly body?: string;
  readonly note?: string;
  readonly filter?: TodoFilter;
  readonly all?: true;
  readonly json?: true;
}

export function defineCommand(command: Command): void {
  const addSubcommand = (usage: string, summary: string): Command =>
    command.command(usage).description(summary).option("--json", "print JSON");

  addFieldOptions(addSubcommand("add <title...>", "Add a todo and print it, id first")).action(addTodo);
  addSubcommand("list", "List the open todos, oldest first")
    .option("--all", "include closed todos")
    .addOption(new Option("--filter <kind>", "only todos of this kind").choices(TODO_FILTERS))
    .option("--tag <tags>", "only todos with all these tags", collectListOption)
    .action(printTodoList);
  addSubcommand("tree [id]", "Show one todo's tree, or all unfinished trees")
    .option("--all", "include finished trees")
    .action(printTodoTree);
  addSubcommand("show <id>", "Show a todo in full").action(printTodo);
  addFieldOptions(addSubcommand("edit <id>", 'Replace the given fields; "" clears a field'))
    .option("--title <text>", "the new title")
    .option("--status <text>", "free text, such as in_progress")
    .action(editTodo);
  addSubcommand("close <ids...>", "Close todos that have no open children")
    .option("--note <text>", "add this to the body")
    .action(createBatchAction((store, id, { note }) => store.close(id, { note })));
  addSubcommand("reopen <ids...>", "Reopen todos and their closed ancestors").action(
    createBatchAction((store, id) => store.reopen(id)),
  );
  addSubcommand("release <ids...>", "Release a claim, regardless of its owner").action(
    createBatchAction((store, id) => store.release(id, "", { force: true })),
  );
  addSubcommand("delete <id>", "Delete a todo that no other links to").action(deleteTodo);
}

function addFieldOptions(command: Command): Command {
  return command
    .option("--parent <id>", "the parent todo")
    .option("--depends-on <ids>", "todos that must close first (repeat, or use commas)", collectListOption)
    .option("--verify <command>", "a shell command that succeeds once this is done")
    .option("--tag <tags>", "tags (repeat, or use commas)", collectListOption)
    .option("--body <text>", "the details, in Markdown; - reads standard input");
}

function collectListOption(value: string, previousItems: string[] = []): string[] {
  return [...previousItems, ...value.split(",").map((item) => item.trim())];
}

async function addTodo(args: string[], flags: TodoFlags): Promise<void> {
  const store = TodoStore.open(process.cwd());
  const draft = { ...(await readChangesFromFlags(flags)), title: args.join(" ") };
  const [record] = await applyChanges(store, flags, [() => store.create(draft)]);
  if (flags.json) printJson(record);
}

async function editTodo(id: string, flags: TodoFlags): Promise<void> {
  const store = TodoStore.open(process.cwd());
  const todo = store.resolve(id);
  const changes = await readChangesFromFlags(flags);
  if (Object.values(changes).every((value) => value === undefined)) {
    throw new UserError(
      `No field to change. Pass a flag such as --title or --body, or edit ${store.resolvePath(todo.id)}.`,
    );
  }
  const [record] = await applyChanges(store, flags, [() => store.update(todo.id, changes)]);
  if (flags.json) printJson(record);
}

async function deleteTodo(id: string, { json }: TodoFlags): Promise<void> {
  const store = TodoStore.open(process.cwd());
  const { graph } = store.load();
  const todo = await store.delete(store.resolve(id).id);
  if (json) printJson({ ...toTodoRecord(graph, todo), body: todo.body });
  else console.log(`Deleted ${formatTodoId(todo.id)}.`);
}

/** Resolves all ids before the first change. Descendants are changed first, so that one command can close a subtree. */
function createBatchAction(
  change: (store: TodoStore, id: string, flags: TodoFlags) => Promise<Todo>,
): (ids: string[], flags: TodoFlags) => Promise<void> {
  return async (ids, flags) => {
    const store = TodoStore.open(process.cwd());
    const snapshot = store.load();
    const getDepth = (todo: Todo): number => snapshot.graph.getAncestors(todo.id).length;
    const todos = ids.map((id) => resolveTodo(snapshot, id)).sort((a, b) => getDepth(b) - getDepth(a));
    const changes = todos.map((todo) => () => change(store, todo.id, flags));
    const records = await applyChanges(store, flags, changes);
    if (flags.json) printJson(records);
  };
}

function printTodoList({ all, filter, tag = [], json }: TodoFlags): void {
  const store = TodoStore.open(process.cwd());
  const graph = loadGraphWithWarnings(store);
  const todos = graph.all.filter(
    (todo) =>
      (all || !isClosed(todo)) && matchesFilter(graph, todo, filter) && tag.every((name) => todo.tags.includes(name)),
  );
  if (json) printJson(todos.map((todo) => toTodoRecord(graph, todo)));
  else
    printListing(
      store,
      graph,
      todos.map((todo) => renderLine(graph, todo)),
    );
}

function printTodoTree(id: string | undefined, { all, json }: TodoFlags): void {
  const store = TodoStore.open(process.cwd());
  const rootId = id === undefined ? undefined : store.resolve(id).id;
  const graph = loadGraphWithWarnings(store);
  const rows = all || rootId !== undefined ? buildTreeRows(graph, rootId) : buildUnfinishedRows(graph);
  if (json) printJson(rows.map(({ todo, depth }) => ({ ...toTodoRecord(graph, todo), depth })));
  else printListing(store, graph, renderRows(graph, rows));
}

function printTodo(id: string, { json }: TodoFlags): void {
  const store = TodoStore.open(process.cwd());
  const todo = store.resolve(id);
  const { graph } = store.load();
  if (json) printJson({ ...toTodoRecord(graph, todo), path: store.resolvePath(todo.id), body: todo.body });
  else console.log(renderTodo(graph, todo));
}

async function readChangesFromFlags({
  title,
  status,
  parent,
  dependsOn,
  verify,
  tag,
  body,
}: TodoFlags): Promise<TodoChanges> {
  return {
    title,
    status,
    parent,
    verify,
    tags: tag,
    dependsOn: dependsOn?.flatMap((ids) => ids.split(/\s+/)),
    body: body === "-" ? await readStandardInput() : body,
  };
}

/** Stops reading once the input exceeds `MAX_TODO_BYTES`. The store then reports the size error. */
async function readStandardInput(): Promise<string> {
  let text = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    text += chunk;
    if (text.length > MAX_TODO_BYTES) break;
  }
  return text;
}

/** Returns the records of the changed todos. Without `json`, prints a line for each, even if a later change throws. */
async function applyChanges(
  store: TodoStore,
  { json }: TodoFlags,
  changes: readonly (() => Promise<Todo>)[],
): Promise<object[]> {
  const previousGraph = store.load().graph;
  const changedTodos: Todo[] = [];
  let graph: TodoGraph;
  try {
    for (const change of changes) changedTodos.push(await change());
  } finally {
    graph = store.load().graph;
    if (!json) writeLines(changedTodos.map((todo) => renderLine(graph, todo)));
    for (const ancestor of new Set(changedTodos.flatMap(({ id }) => graph.getAncestors(id)))) {
      if (isClosed(previousGraph.get(ancestor.id) ?? ancestor) && !isClosed(ancestor))
        printWarning(`Reopened ${formatTodoId(ancestor.id)}, an ancestor.`);
    }
  }
  return changedTodos.map((todo) => ({ ...toTodoRecord(graph, todo), body: todo.body }));
}

function loadGraphWithWarnings(store: TodoStore): TodoGraph {
  const { graph, invalidFiles } = store.load();
  for (const file of invalidFiles) printWarning(describeInvalidFile(file));
  return graph;
}

function printListing(store: TodoStore, graph: TodoGraph, lines: readonly string[]): void {
  if (lines.length > 0) writeLines(lines);
  else if (graph.all.length > 0) printWarning("No todo matches. --all includes the closed ones.");
  else printWarning(`No todos in ${store.dir}. Add one with \`pi-swarm todo add "Title"\`.`);
}

function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

function printWarning(message: string): void {
  console.error(`pi-swarm: ${sanitizeText(message)}`);
}
