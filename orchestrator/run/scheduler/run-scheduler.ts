/** The main loop of a run: tracks each todo's status, and starts the todos that are ready. It uses no model. */
import type { RunState } from "../../journal/run-state.ts";
import { formatCount } from "../../system/text.ts";
import { getRoleName } from "../../todos/tags.ts";
import { isClosed, type Todo } from "../../todos/todo.ts";
import { isClaimedByOther } from "../epic.ts";
import type { EpicTodos } from "../epic-todos.ts";
import { type ExecutorRequest, TodoCancelledError, type TodoExecutor } from "../execution/todo-executor.ts";
import type { AdmissionLoop } from "./admission-loop.ts";
import { sortByCriticalPath } from "./critical-path.ts";
import { shouldKeepModelLoaded } from "./model-retention.ts";
import {
  type FileState,
  getNextStatus,
  INITIAL_STATUS,
  isActive,
  type SchedulerStatus,
  type StatusEvent,
  type TodoInputs,
} from "./todo-status.ts";

/** The run was stopped before the epic finished, and can be resumed. */
export class RunStoppedError extends Error {
  override name = "RunStoppedError";
}

export interface RunSchedulerOptions {
  readonly todos: EpicTodos;
  readonly state: RunState;
  readonly loop: AdmissionLoop;
  readonly maxTokens: number | undefined;
  /** Aborting it stops every executor, and `run` throws its reason. */
  readonly abortController: AbortController;
  getBranchTip(): string;
  createExecutor(request: ExecutorRequest): TodoExecutor;
  /** Resolves to the todo if the run gave up on it, as `TodoExecutor.run` does. */
  closeParent(todo: Todo): Promise<Todo | undefined>;
}

export class RunScheduler {
  readonly #options: RunSchedulerOptions;
  readonly #statuses = new Map<string, SchedulerStatus>();
  readonly #executors = new Map<string, TodoExecutor>();
  #needsReload = true;
  #tokenLimitError: RunStoppedError | undefined;

  constructor(options: RunSchedulerOptions) {
    this.#options = options;
  }

  get executors(): ReadonlyMap<string, TodoExecutor> {
    return this.#executors;
  }

  getStatus(id: string): SchedulerStatus {
    return this.#statuses.get(id) ?? INITIAL_STATUS;
  }

  /** Returns when no todo is active and none can start. */
  async run(): Promise<void> {
    const { todos, state, loop, abortController } = this.#options;
    const { signal } = abortController;
    using stack = new DisposableStack();
    stack.defer(todos.store.watch(() => this.reload()));
    signal.addEventListener("abort", () => loop.wake());
    await loop.run(() => {
      try {
        if (!signal.aborted) this.#runStep();
      } catch (error) {
        abortController.abort(error);
      }
      return this.#statuses.values().some(isActive) || (state.isPaused && !signal.aborted);
    });
    signal.throwIfAborted();
    if (this.#hasReachedTokenLimit() && !todos.isEpicClosed) throw this.#tokenLimitError;
  }

  /** Runs a step that reads the todo files again. */
  reload(): void {
    this.#needsReload = true;
    this.#options.loop.wake();
  }

  /** Has no effect unless the todo has an executor. */
  cancel(id: string, error: TodoCancelledError): void {
    this.#dispatch(id, { type: "cancelled" });
    this.#executors.get(id)?.cancel(error);
  }

  /** Has no effect unless the todo has failed. */
  retry(id: string): void {
    this.#dispatch(id, { type: "retried" });
    this.reload();
  }

  #dispatch(id: string, event: StatusEvent): void {
    this.#statuses.set(id, getNextStatus(this.getStatus(id), event));
  }

  #runStep(): void {
    const { todos, state, loop } = this.#options;
    if (this.#needsReload) this.#readFiles();
    const ready = todos.all.filter(({ id }) => this.getStatus(id).kind === "ready");
    const { leaves = [], parents = [] } = Object.groupBy(ready, ({ id }) =>
      todos.graph.isLeaf(id) ? "leaves" : "parents",
    );
    for (const parent of parents) this.#start(parent.id, () => this.#options.closeParent(parent));
    // Work that needs no request continues during a pause and after the token limit.
    if (state.isPaused || this.#hasReachedTokenLimit()) return;

    const running = Array.from(this.#executors, ([id, { sessions }]) => ({
      role: sessions.current?.role,
      needsInference: this.getStatus(id).kind !== "verifying",
    }));
    for (const todo of loop.admit(sortByCriticalPath(leaves, todos.criticalPathLengths), getRoleName, running))
      this.#start(todo.id, () => this.#execute(todo));
    this.#allowSwaps();
  }

  #readFiles(): void {
    const { todos } = this.#options;
    todos.reload();
    this.#needsReload = false;
    for (const id of new Set([...todos.summaries.keys(), ...this.#executors.keys()])) {
      const todo = todos.summaries.has(id) ? todos.graph.get(id) : undefined;
      // An editor may be in the middle of saving the file.
      if (!todo && todos.isFileInvalid(id)) continue;
      const file = this.#getFileState(todo);
      this.#dispatch(id, { type: "file_read", file });
      const executor = this.#executors.get(id);
      if (this.getStatus(id).kind === "cancelling") {
        const reason = file.kind === "closed" ? "you closed it" : "it is no longer ready";
        executor?.cancel(new TodoCancelledError("withdrawn", reason));
      } else if (todo) executor?.updateTodo(todo);
    }
  }

  #getFileState(todo: Todo | undefined): FileState {
    const { graph } = this.#options.todos;
    if (todo === undefined) return { kind: "waiting" };
    if (isClosed(todo)) return { kind: "closed" };
    if (isClaimedByOther(todo)) return { kind: "claimed" };
    if (!graph.isReady(todo.id)) return { kind: "waiting" };
    return { kind: "ready", isLeaf: graph.isLeaf(todo.id), inputs: this.#getInputs(todo) };
  }

  #getInputs(todo: Todo): TodoInputs {
    return { todo, branchTip: this.#options.todos.graph.isLeaf(todo.id) ? undefined : this.#options.getBranchTip() };
  }

  #start(id: string, runTodo: () => Promise<Todo | undefined>): void {
    this.#dispatch(id, { type: "started", isLeaf: this.#options.todos.graph.isLeaf(id) });
    void runTodo()
      .catch((error: unknown) => void (error !== this.#tokenLimitError && this.#options.abortController.abort(error)))
      .then((failedTodo) => {
        this.#executors.delete(id);
        this.#dispatch(id, { type: "finished", failedInputs: failedTodo && this.#getInputs(failedTodo) });
        this.reload();
      });
  }

  async #execute(todo: Todo): Promise<Todo | undefined> {
    const { todos, state, loop, abortController } = this.#options;
    using sessions = loop.createSessionHandle(todos.criticalPathLengths.get(todo.id) ?? 1, (isSuspended) =>
      this.#dispatch(todo.id, { type: "session_changed", isSuspended }),
    );
    const beforeRequest = async (signal: AbortSignal): Promise<void> => {
      while (state.isPaused) await loop.waitForWake(signal);
      if (this.#hasReachedTokenLimit()) throw this.#tokenLimitError;
    };
    const executor = this.#options.createExecutor({ todo, sessions, beforeRequest, signal: abortController.signal });
    this.#executors.set(todo.id, executor);
    return await executor.run();
  }

  #allowSwaps(): void {
    const { todos, state } = this.#options;
    const sessions = [...this.#executors.values()].flatMap((executor) => executor.sessions.current ?? []);
    if (!sessions.some(({ needsSwap, isSuspended }) => needsSwap && !isSuspended)) return;
    const retentionState = {
      graph: todos.graph,
      epicId: todos.epicId,
      getStatus: (id: string) => this.getStatus(id),
      expectsRepairs: state.hasRejectedSubmission,
    };
    const suspended = sessions.filter(({ isSuspended }) => isSuspended);
    for (const [roleName, roleSessions] of Map.groupBy(suspended, ({ role }) => role.name)) {
      if (shouldKeepModelLoaded(roleName, retentionState)) continue;
      for (const session of roleSessions) session.allowSwap();
    }
  }

  #hasReachedTokenLimit(): boolean {
    const { state, maxTokens = Number.POSITIVE_INFINITY } = this.#options;
    const usedTokens = state.usage.promptTokens - state.usage.cachedTokens + state.usage.outputTokens;
    if (usedTokens < maxTokens) return false;
    this.#tokenLimitError ??= new RunStoppedError(`it reached --max-tokens, with ${formatCount(usedTokens, "token")}`);
    return true;
  }
}
