/** Converts drafts and change requests into validated todos. Performs no I/O. */
import { UserError } from "../system/errors.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import { normalizeBody } from "./file.ts";
import { TodoGraph } from "./graph.ts";
import { resolveTodo, type TodoSnapshot } from "./snapshot.ts";
import { formatTodoId, isClosed, MAX_TODOS, parseTodoId, type Todo } from "./todo.ts";

/** An undefined field is left unchanged. Links accept the same formats as `TodoStore.resolve`. */
export interface TodoChanges {
  readonly title?: string | undefined;
  readonly status?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  /** "" removes the parent link. */
  readonly parent?: string | undefined;
  readonly dependsOn?: readonly string[] | undefined;
  /** "" removes the check. */
  readonly verify?: string | undefined;
  readonly body?: string | undefined;
}

export interface TodoDraft extends TodoChanges {
  readonly title: string;
  /** The name by which other drafts in the batch link to this draft. A key takes precedence over an id. */
  readonly key?: string | undefined;
  /** Identifies the item of an imported file. If a stored todo has the same value, the draft resolves to that todo and creates nothing. */
  readonly source?: string | undefined;
  readonly createdAt?: string | undefined;
}

/** Returns one todo per draft, in order. The todos that are not in `snapshot` are new. */
export function createTodosFromDrafts(snapshot: TodoSnapshot, drafts: readonly TodoDraft[]): Todo[] {
  const { graph, invalidFiles } = snapshot;
  const todosBySource = new Map(graph.all.map((todo) => [todo.source, todo]));
  const usedIds = new Set([...graph.all, ...invalidFiles].map(({ id }) => id));
  const idsByKey = new Map<string, string>();
  const displayNamesById = new Map<string, string>();
  const allocations = drafts.map((draft) => {
    const existing = draft.source === undefined ? undefined : todosBySource.get(draft.source);
    const id = existing?.id ?? allocateId(usedIds);
    if (!existing) displayNamesById.set(id, `"${toSingleLine(draft.key ?? draft.title, 60)}"`);
    if (draft.key !== undefined) {
      if (idsByKey.has(draft.key)) throw new UserError(`Two todos have the key "${draft.key}". Give each its own.`);
      idsByKey.set(draft.key, id);
    }
    return { draft, id, existing };
  });

  const firstCreationMs = getNextCreationMs(graph);
  const todos = allocations.map(({ draft, id, existing }, index) => {
    const resolveLink = (target: string): string => {
      const keyedId = idsByKey.get(target);
      if (keyedId !== undefined) return keyedId;
      // If the batch uses keys, id prefixes are rejected: a mistyped key "b" must not match an id that starts with b.
      if (idsByKey.size === 0 || graph.get(parseTodoId(target) ?? "")) return resolveTodo(snapshot, target).id;
      throw new UserError(
        `${displayNamesById.get(id)} links to "${toSingleLine(target, 60)}", which is neither a key nor the id of a todo. Correct or remove that link.`,
      );
    };
    const createdAt = draft.createdAt ?? new Date(firstCreationMs + index).toISOString();
    return existing ?? applyChanges({ ...EMPTY_TODO, id, createdAt, source: draft.source }, draft, resolveLink);
  });

  const formatName = (id: string): string => displayNamesById.get(id) ?? formatTodoId(id);
  const updatedGraph = new TodoGraph([...graph.all, ...todos]);
  updatedGraph.validateStructure([...displayNamesById.keys()], formatName);
  for (const id of displayNamesById.keys()) {
    const todo = updatedGraph.get(id);
    if (todo && isClosed(todo)) assertClosable(updatedGraph.getChildren(id), id, formatName);
  }
  return todos;
}

/**
 * Returns the updated todo. Only added links are validated, so that an invalid graph can be repaired one link at a
 * time.
 */
export function changeTodo(snapshot: TodoSnapshot, todo: Todo, changes: TodoChanges): Todo {
  const linkedIds = new Set([todo.parent, ...todo.dependsOn]);
  const updated = applyChanges(todo, changes, (target) => {
    const id = parseTodoId(target);
    return id !== undefined && linkedIds.has(id) ? id : resolveTodo(snapshot, target).id;
  });
  const previousDependencyIds = new Set(todo.dependsOn);
  if (
    (updated.parent !== undefined && updated.parent !== todo.parent) ||
    updated.dependsOn.some((id) => !previousDependencyIds.has(id))
  ) {
    new TodoGraph([...snapshot.graph.all, updated]).validateStructure([todo.id]);
  }
  return updated;
}

/** Closing releases the claim and sets `closedAt`. */
export function applyStatus(todo: Todo, status: string): Todo {
  if (!isClosed({ status })) return { ...todo, status, closedAt: undefined };
  return { ...todo, status, claimedBy: undefined, closedAt: isClosed(todo) ? todo.closedAt : new Date().toISOString() };
}

export function appendNoteToBody(todo: Todo, note: string = ""): Todo {
  return { ...todo, body: [todo.body, normalizeBody(note)].filter((part) => part !== "").join("\n\n") };
}

export function assertClosable(
  children: readonly Todo[],
  id: string,
  formatName: (id: string) => string = formatTodoId,
): void {
  const openChildNames = children.filter((child) => !isClosed(child)).map((child) => formatName(child.id));
  if (openChildNames.length === 0) return;
  throw new UserError(
    `${formatName(id)} has open children: ${formatList(openChildNames)}. Close or detach them first.`,
  );
}

const EMPTY_TODO: Todo = {
  id: "",
  title: "",
  status: "open",
  createdAt: "",
  tags: [],
  parent: undefined,
  dependsOn: [],
  verify: undefined,
  claimedBy: undefined,
  body: "",
};

function applyChanges(todo: Todo, changes: TodoChanges, resolveLink: (target: string) => string): Todo {
  const { title, status, tags, parent, dependsOn, verify, body } = changes;
  if (title?.trim() === "") throw new UserError("A todo needs a title. Say in a few words what is to be done.");
  const todoWithStatus = status?.trim() ? applyStatus(todo, status.trim()) : todo;
  return {
    ...todoWithStatus,
    title: title?.trim() ?? todo.title,
    tags: tags ? [...new Set(trimItems(tags))] : todo.tags,
    parent: parent === undefined ? todo.parent : trimItems([parent]).map(resolveLink)[0],
    dependsOn: dependsOn ? [...new Set(trimItems(dependsOn).map(resolveLink))] : todo.dependsOn,
    verify: verify === undefined ? todo.verify : verify.trim() || undefined,
    body: body === undefined ? todo.body : normalizeBody(body),
  };
}

/** Trims each item, and omits the empty ones. */
function trimItems(items: readonly string[]): string[] {
  return items.map((item) => item.trim()).filter((item) => item !== "");
}

/** Todos are sorted by creation time, so each gets a distinct millisecond, later than those of the last batch. */
function getNextCreationMs(graph: TodoGraph): number {
  const clockOffsetMs = Date.parse(graph.all.at(-1)?.createdAt ?? "") + 1 - Date.now();
  // One batch can lead the clock by at most `MAX_TODOS` ms. A larger offset is a wrong timestamp, and is ignored.
  return Date.now() + (clockOffsetMs > 0 && clockOffsetMs <= MAX_TODOS ? clockOffsetMs : 0);
}

function allocateId(usedIds: Set<string>): string {
  for (;;) {
    const id = Buffer.from(crypto.getRandomValues(new Uint8Array(4))).toString("hex");
    if (usedIds.has(id)) continue;
    usedIds.add(id);
    return id;
  }
}
