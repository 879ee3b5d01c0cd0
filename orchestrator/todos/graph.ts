/**
 * The immutable todo graph: hierarchy, blockers, progress and link validation.
 * Users edit todo files, so every query terminates on a graph with cycles or missing todos. No query is recursive.
 */
import { UserError } from "../system/errors.ts";
import { findCycle } from "./cycles.ts";
import { formatTodoId, isClosed, MAX_DEPTH, type Todo } from "./todo.ts";

export interface Progress {
  readonly closed: number;
  readonly total: number;
}

/** The state that a todo derives from its ancestors. */
interface InheritedState {
  readonly depth: number;
  /** Whether the todo or an ancestor has an open or missing dependency. */
  readonly isBlocked: boolean;
}

export class TodoGraph {
  /** In constructor order. `getChildren` uses the same order. */
  readonly all: readonly Todo[];
  readonly #byId = new Map<string, Todo>();
  readonly #children = new Map<string, Todo[]>();
  readonly #inheritedStates = new Map<Todo, InheritedState>();

  constructor(todos: Iterable<Todo>) {
    for (const todo of todos) this.#byId.set(todo.id, todo);
    this.all = [...this.#byId.values()];
    for (const todo of this.all) {
      if (todo.parent === undefined) continue;
      const siblings = this.#children.get(todo.parent);
      if (siblings) siblings.push(todo);
      else this.#children.set(todo.parent, [todo]);
    }
  }

  get(id: string): Todo | undefined {
    return this.#byId.get(id);
  }

  getChildren(id: string): readonly Todo[] {
    return this.#children.get(id) ?? [];
  }

  isLeaf(id: string): boolean {
    return !this.#children.has(id);
  }

  /** Returns the leaves under the dependencies of the todo and of its ancestors. */
  getDependencyLeaves(id: string): Todo[] {
    const dependents = [this.get(id), ...this.getAncestors(id).reverse()];
    const dependencyIds = new Set(dependents.flatMap((todo) => todo?.dependsOn ?? []));
    const todos = new Set([...dependencyIds].flatMap((dependencyId) => this.getSubtree(dependencyId)));
    return [...todos].filter((todo) => this.isLeaf(todo.id));
  }

  /** Returns the ancestors, root first. */
  getAncestors(id: string): Todo[] {
    return this.#getPathToRoot(this.get(id)).slice(1).reverse();
  }

  /** Returns the todo and its descendants in pre-order. */
  getSubtree(id: string): Todo[] {
    const root = this.get(id);
    const subtree: Todo[] = [];
    const stack = root ? [root] : [];
    for (let todo = stack.pop(); todo; todo = stack.pop()) {
      subtree.push(todo);
      for (const child of this.getChildren(todo.id).toReversed()) if (child !== root) stack.push(child);
    }
    return subtree;
  }

  /** Returns the ids of open or missing dependencies: the todo's own first, then its ancestors'. */
  getBlockers(id: string): string[] {
    const path = this.#getPathToRoot(this.get(id), (todo) => !this.#getInheritedState(todo).isBlocked);
    return [...new Set(path.flatMap((todo) => this.getDirectBlockers(todo)))];
  }

  isBlocked(id: string): boolean {
    const todo = this.get(id);
    return todo !== undefined && this.#getInheritedState(todo).isBlocked;
  }

  /** Whether the todo is open and has no blocker and no open child. Claims are ignored. */
  isReady(id: string): boolean {
    const todo = this.get(id);
    return todo !== undefined && !isClosed(todo) && !this.isBlocked(id) && this.getChildren(id).every(isClosed);
  }

  /** Counts the direct children. */
  getProgress(id: string): Progress {
    const children = this.getChildren(id);
    return { closed: children.filter(isClosed).length, total: children.length };
  }

  /** Throws unless a run can close `rootId`. Dangling links from closed todos are allowed: they block nothing. */
  validateSubtree(rootId: string): void {
    if (!this.#byId.has(rootId))
      throw new UserError(`There is no ${formatTodoId(rootId)}. See \`pi-swarm todo list\`.`);
    for (const todo of [...this.getAncestors(rootId), ...this.getSubtree(rootId)]) {
      if (isClosed(todo)) continue;
      const missingId = [todo.parent, ...todo.dependsOn].find((id) => id !== undefined && !this.#byId.has(id));
      if (missingId === undefined) continue;
      const isParentMissing = missingId === todo.parent;
      const relation = isParentMissing ? "is a child of" : "depends on";
      const flag = isParentMissing ? "--parent" : "--depends-on";
      throw new UserError(
        `${formatTodoId(todo.id)} ${relation} ${formatTodoId(missingId)}, which does not exist. ` +
          `Restore it, or correct the link with \`pi-swarm todo edit ${formatTodoId(todo.id)} ${flag}\`.`,
      );
    }
    this.validateStructure([rootId]);
  }

  /** Throws if one of `ids` is blocked by a cycle, or if a descendant is deeper than `MAX_DEPTH`. */
  validateStructure(ids: readonly string[], formatName: (id: string) => string = formatTodoId): void {
    const cycle = findCycle(this, ids, formatName);
    if (cycle !== undefined) throw new UserError(`These links form a cycle: ${cycle}. Remove one of them.`);
    // Set iteration includes the elements added during the loop.
    const descendants = new Set(ids.flatMap((id) => this.get(id) ?? []));
    for (const todo of descendants) {
      if (this.#getInheritedState(todo).depth > MAX_DEPTH) {
        throw new UserError(
          `${formatName(todo.id)} is nested more than ${MAX_DEPTH} deep. Give it a parent higher up.`,
        );
      }
      for (const child of this.getChildren(todo.id)) descendants.add(child);
    }
  }

  /** Returns the ids of the open or missing dependencies of `todo`, excluding inherited ones. */
  getDirectBlockers(todo: Todo): string[] {
    return todo.dependsOn.filter((id) => {
      const dependency = this.get(id);
      return dependency === undefined || !isClosed(dependency);
    });
  }

  #getParent(todo: Todo | undefined): Todo | undefined {
    return todo?.parent === undefined ? undefined : this.get(todo.parent);
  }

  /** Returns `start` and its ancestors, nearest first, stopping before the first that satisfies `shouldStop`. */
  #getPathToRoot(start: Todo | undefined, shouldStop?: (todo: Todo) => boolean): Todo[] {
    const path = new Set<Todo>();
    for (let todo = start; todo && !path.has(todo) && !shouldStop?.(todo); todo = this.#getParent(todo)) path.add(todo);
    return [...path];
  }

  /** Memoized, so that querying every todo takes linear time in total. */
  #getInheritedState(todo: Todo): InheritedState {
    const memoized = this.#inheritedStates.get(todo);
    if (memoized) return memoized;
    const path = this.#getPathToRoot(todo, (ancestor) => this.#inheritedStates.has(ancestor));
    const boundary = this.#getParent(path.at(-1));
    // A `boundary` without a memoized state is on `path` itself: the parent links form a cycle, whose members share
    // their blockers.
    const isCycleBlocked = (): boolean =>
      boundary !== undefined &&
      path.slice(path.indexOf(boundary)).some((member) => this.getDirectBlockers(member).length > 0);
    let state = (boundary && this.#inheritedStates.get(boundary)) ?? { depth: -1, isBlocked: isCycleBlocked() };
    for (const member of path.reverse()) {
      state = { depth: state.depth + 1, isBlocked: state.isBlocked || this.getDirectBlockers(member).length > 0 };
      this.#inheritedStates.set(member, state);
    }
    return state;
  }
}
