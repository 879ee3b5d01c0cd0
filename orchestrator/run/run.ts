/** The life cycle of one run of an epic: lock, preflight, crash recovery, scheduling, `--merge` and shutdown. */
import { join } from "node:path";
import prettyMs from "pretty-ms";
import { startControlServer } from "../control/server.ts";
import { createRunDirectory, type RunDirectory } from "../journal/directories.ts";
import { type ConfigEntry, type EmitEvent, JOURNAL_VERSION, type RunOutcome } from "../journal/events.ts";
import { type EventListener, RunJournal } from "../journal/run-journal.ts";
import { type AgentRuntime, openAgentRuntime } from "../runtime/agent-runtime.ts";
import { describeConfiguration } from "../runtime/config-summary.ts";
import { assertNotInChild, type ExecutionResources, openExecutionResources } from "../runtime/execution-resources.ts";
import { reconnectServers } from "../runtime/server-reconnection.ts";
import type { Settings } from "../settings/settings.ts";
import { getErrorMessage, hasErrorCode, UserError } from "../system/errors.ts";
import { getOwnIdentity } from "../system/identity.ts";
import { acquireLock, readLockHolderPid } from "../system/lock.ts";
import type { TodoSnapshot } from "../todos/snapshot.ts";
import type { TodoStore } from "../todos/store.ts";
import { CheckRunner } from "../verification/check-runner.ts";
import { CannotCheckError, ProjectCheck, resolveProjectCheck } from "../verification/project-check.ts";
import { type BranchPlan, openBranch } from "./branch/create.ts";
import { mergeIntoCheckout } from "./branch/merge.ts";
import { type CompositionInputs, composeRun } from "./composition.ts";
import { handleControlCommand } from "./control-commands.ts";
import { recoverFromCrash } from "./crash-recovery.ts";
import { assertNoOverlappingRun, createAlreadyRunningError, listRoleNames, validateEpic } from "./epic.ts";
import { EpicTodos } from "./epic-todos.ts";
import { runPreflight } from "./preflight.ts";
import { type RunScheduler, RunStoppedError } from "./scheduler/run-scheduler.ts";

export interface RunRequest {
  readonly checkout: string;
  readonly store: TodoStore;
  readonly epic: string;
  readonly settings: Settings;
  readonly from: string | undefined;
  /** Only journalled. Their effect is already in `settings` and `from`. */
  readonly flags: readonly string[];
  /** Interrupts the run. */
  readonly signal: AbortSignal;
  readonly onEvent: EventListener;
  /** Called for a slow step before the journal has started. */
  readonly onSlowStart?: (text: string) => void;
  /** Registers the run with the hub, from the start of the control server until `close`. */
  readonly register: (journalPath: string) => { close(): void };
}

interface RunResult {
  readonly outcome: RunOutcome;
  readonly why?: string | undefined;
}

const LOCK_TIMEOUT_MS = 250;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Throws if the run cannot start, and has then changed nothing. */
export async function runEpic(request: RunRequest): Promise<RunOutcome> {
  const { checkout, store, epic } = request;
  assertNotInChild();
  const snapshot = store.load();
  const warnings = validateEpic(snapshot, epic);
  const directory = createRunDirectory(checkout, epic);
  using stack = new DisposableStack();
  const unlock = await acquireLock(directory.lock, { signal: AbortSignal.timeout(LOCK_TIMEOUT_MS) }).catch(() => {
    throw createAlreadyRunningError(epic, readLockHolderPid(directory.lock));
  });
  stack.defer(unlock);
  assertNoOverlappingRun(checkout, snapshot.graph, epic);
  return await new Run(request, directory, snapshot).run(warnings);
}

export function describeRun(
  resources: ExecutionResources,
  agents: AgentRuntime,
  plan: BranchPlan,
  projectCommand: string | undefined,
): ConfigEntry[] {
  const checkText = projectCommand
    ? `\`${projectCommand}\`, and each todo's own`
    : "only each todo's own. Name the project's with --verify";
  return [
    { name: "branch", text: plan.description },
    ...describeConfiguration(resources, agents),
    { name: "check", text: checkText },
  ];
}

class Run {
  readonly #request: RunRequest;
  readonly #directory: RunDirectory;
  readonly #journal: RunJournal;
  readonly #todos: EpicTodos;
  readonly #abortController = new AbortController();

  constructor(request: RunRequest, directory: RunDirectory, snapshot: TodoSnapshot) {
    request.signal.throwIfAborted();
    request.signal.addEventListener("abort", () => this.#abortController.abort(request.signal.reason));
    this.#request = request;
    this.#directory = directory;
    this.#journal = new RunJournal(directory.journal, request.onEvent);
    this.#todos = new EpicTodos(request.epic, request.store, snapshot, this.#journal.emit);
  }

  async run(warnings: readonly string[]): Promise<RunOutcome> {
    for (const text of warnings) this.#journal.emit({ type: "notice", text });
    let result: RunResult;
    {
      await using stack = new AsyncDisposableStack();
      const resources = stack.use(await this.#openResources());
      try {
        result = await this.#execute(await this.#runPreflight(resources, stack));
      } catch (error) {
        result = this.#classifyError(error);
      } finally {
        this.#stop("the run has ended");
      }
    }
    this.#journal.end(result);
    return result.outcome;
  }

  /** For callers such as timers, which cannot handle an error. A failed write aborts the run instead. */
  readonly #emitDeferred: EmitEvent = (payload) =>
    void Promise.resolve(payload)
      .then(this.#journal.emit)
      .catch((error: unknown) => this.#abortController.abort(error));

  readonly #emitNotice = (text: string): void => this.#emitDeferred({ type: "notice", text });

  readonly #stop = (reason: string): void => this.#abortController.abort(new RunStoppedError(reason));

  async #openResources(): Promise<ExecutionResources> {
    const { checkout, settings, epic, onSlowStart } = this.#request;
    const { graph, all } = this.#todos;
    const readyCount = all.filter(({ id }) => graph.isLeaf(id) && graph.isReady(id)).length;
    const resources = await openExecutionResources({
      checkout,
      settings,
      owner: epic,
      processTagFile: this.#directory.processTagFile,
      expectedChildren: Math.max(1, Math.min(readyCount, settings.jobs ?? readyCount)),
      onNotice: this.#emitNotice,
      onSlowSetup: (text) => (this.#journal.hasStarted ? this.#emitNotice(text) : onSlowStart?.(text)),
      signal: this.#abortController.signal,
    });
    // This must precede any step that can fail, because disposal releases every workspace that is not reserved.
    for (const { start } of this.#journal.state.openAttempts) resources.workspaces.reserve(start.lane);
    return resources;
  }

  async #runPreflight(resources: ExecutionResources, stack: AsyncDisposableStack): Promise<CompositionInputs> {
    const { checkout, settings, epic, from } = this.#request;
    const { repository, workspaces, launcher } = resources;
    const { signal } = this.#abortController;
    const journal = this.#journal;
    const projectCommand = resolveProjectCheck(settings, checkout);
    const timeoutMs = settings.deadlines.checkMs;
    const shared = {
      todos: this.#todos,
      abortController: this.#abortController,
      checkRunner: new CheckRunner({ checkout, timeoutMs, projectCommand, workspaces, emit: journal.emit }),
      projectCheck: new ProjectCheck(projectCommand, journal),
    };
    const openAgents = async (): Promise<AgentRuntime> => {
      const agents = await openAgentRuntime(resources, {
        checkout,
        settings,
        taggedRoleNames: listRoleNames(this.#todos.graph, epic),
        onServerEvent: (event) => this.#emitDeferred({ type: "server", ...event }),
        signal,
      });
      if (!this.#todos.isEpicClosed) void reconnectServers(agents, launcher, this.#emitNotice, signal);
      return stack.use(agents);
    };
    const { agents, plan } = await runPreflight({ ...shared, repository, workspaces, from, openAgents });
    const sessionsDirectory = this.#directory.sessions;
    const waivesDependencies = from !== undefined;
    return { ...shared, settings, resources, agents, journal, plan, sessionsDirectory, waivesDependencies };
  }

  async #execute(inputs: CompositionInputs): Promise<RunResult> {
    const { settings, resources, agents, todos, journal, projectCheck, plan } = inputs;
    const { checkout, epic, flags } = this.#request;
    const { scheduler, mergeQueue, attemptStore } = await composeRun(inputs);
    const socket = join(resources.launcher.tempDirectory, "control.sock");
    this.#abortController.signal.throwIfAborted();
    await openBranch(resources.repository, epic, plan);
    journal.start({
      version: JOURNAL_VERSION,
      epic,
      branch: plan.branch,
      base: plan.tip,
      target: plan.target,
      checkout,
      process: getOwnIdentity(),
      socket,
      flags,
      terms: describeRun(resources, agents, plan, projectCheck.command),
      todos: [...todos.summaries.values()],
    });
    await recoverFromCrash({ todos, journal, workspaces: resources.workspaces, attemptStore });
    await this.#schedule(scheduler, socket, inputs);
    if (!todos.isEpicClosed) return { outcome: "stuck", why: this.#findEpicError() };
    return settings.merge ? this.#merge(mergeQueue.tip, inputs) : { outcome: "finished" };
  }

  async #schedule(scheduler: RunScheduler, socket: string, inputs: CompositionInputs): Promise<void> {
    const { settings, resources, agents, todos, journal } = inputs;
    const { maxTimeMs } = settings;
    const targets = { scheduler, todos, journal, inference: agents.inference, stopRun: this.#stop };
    await using stack = new AsyncDisposableStack();
    stack.defer(() => resources.repository.deleteRefs([...journal.state.landedRefs]).catch(() => {}));
    stack.use(await startControlServer(socket, (command) => handleControlCommand(command, targets)));
    stack.adopt(this.#request.register(this.#directory.journal), (registration) => registration.close());
    if (maxTimeMs) {
      const reason = `it reached --max-time ${prettyMs(maxTimeMs)}`;
      stack.use(setTimeout(() => this.#stop(reason), Math.min(maxTimeMs, MAX_TIMER_MS)));
    }
    await scheduler.run();
  }

  async #merge(
    tip: string,
    { resources, todos, checkRunner, projectCheck, plan }: CompositionInputs,
  ): Promise<RunResult> {
    const commands = [todos.graph.get(todos.epicId)?.verify, projectCheck.command];
    const check = { todoId: todos.epicId, commands, signal: this.#abortController.signal };
    const result = await mergeIntoCheckout(resources.repository, {
      branch: plan.branch,
      target: plan.target,
      tip,
      checkCommit: async (commit) => (await checkRunner.checkCommit({ ...check, commit })).failure,
    });
    if (result.kind === "refused")
      return { outcome: "error", why: `The epic is finished, but was not merged: ${result.reason}.` };
    if (result.kind === "merged") this.#journal.emit({ type: "merged", target: result.target, commit: result.commit });
    return { outcome: "finished" };
  }

  /** Links that were edited during the run can form a cycle, or refer to a deleted todo. */
  #findEpicError(): string | undefined {
    try {
      validateEpic(this.#request.store.load(), this.#request.epic);
      return undefined;
    } catch (error) {
      return getErrorMessage(error);
    }
  }

  /** Rethrows an error that prevented the start, or that is a bug. */
  #classifyError(error: unknown): RunResult {
    if (!this.#journal.hasStarted || error instanceof CannotCheckError) throw error;
    if (this.#request.signal.aborted) return { outcome: "interrupted" };
    if (error instanceof RunStoppedError) return { outcome: "stopped", why: error.message };
    if (error instanceof UserError || hasErrorCode(error, "ENOSPC", "EDQUOT", "EACCES", "EROFS"))
      return { outcome: "error", why: getErrorMessage(error) };
    throw error;
  }
}
