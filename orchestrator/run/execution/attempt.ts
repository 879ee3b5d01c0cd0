/** One attempt at a todo: a workspace, a conversation, and the rounds of submission and repair between them. */
import type { Conversation } from "../../child/conversation.ts";
import type { ConversationFactory } from "../../child/conversation-factory.ts";
import type { Prompt, ResultParser } from "../../child/conversation-options.ts";
import { countPrompts } from "../../child/pi/session-file.ts";
import { findTaskFiles, type TaskFiles } from "../../child/prompts/task-files.ts";
import { replacePath } from "../../child/prompts/task-prompt.ts";
import { toTodoSection } from "../../child/prompts/todo-sections.ts";
import { CONTINUE_PROMPT } from "../../child/protocol.ts";
import { createCodingTask } from "../../child/results/coding-task.ts";
import { ALREADY_DONE_REPORT, INFERRED_REPORT, parseReport, type Report } from "../../child/results/report.ts";
import { GitError } from "../../git/git.ts";
import type { ChangeSet, SnapshotMode } from "../../git/worktree.ts";
import type { InferenceSession } from "../../inference/interface.ts";
import type { SessionHandle } from "../../inference/session-handle.ts";
import type { RunJournal } from "../../journal/run-journal.ts";
import type { TodoState } from "../../journal/todo-state.ts";
import { formatModelName } from "../../models/model.ts";
import { createPlanParser } from "../../planning/plan-parser.ts";
import { toSingleLine } from "../../system/text.ts";
import type { TodoDraft } from "../../todos/drafts.ts";
import { isResearch } from "../../todos/tags.ts";
import type { Todo } from "../../todos/todo.ts";
import type { CheckRunner } from "../../verification/check-runner.ts";
import type { ProjectCheck } from "../../verification/project-check.ts";
import type { AttemptFailure, SubmissionResult } from "../../verification/submission.ts";
import type { Verifier } from "../../verification/verifier.ts";
import { SetupError } from "../../workspace/workspace.ts";
import type { EpicTodos } from "../epic-todos.ts";
import { AttemptPrompts } from "./attempt-prompts.ts";
import type { AttemptStore, OpenAttempt } from "./attempt-store.ts";
import type { ProgressTracker } from "./progress-tracker.ts";
import { canRepair, getRepairLimit } from "./retry-policy.ts";
import type { SteeringQueue } from "./steering-queue.ts";
import { TodoCheck } from "./todo-check.ts";

/** The same for all attempts of a run. */
export interface AttemptOptions {
  readonly checkout: string;
  readonly todos: EpicTodos;
  readonly journal: RunJournal;
  readonly store: AttemptStore;
  readonly verifier: Verifier;
  readonly checkRunner: CheckRunner;
  readonly projectCheck: ProjectCheck;
  readonly createConversation: ConversationFactory;
}

export interface AttemptRequest {
  /** It must have an open session, for the role of this attempt. */
  readonly sessions: SessionHandle;
  readonly progress: ProgressTracker;
  readonly steers: SteeringQueue;
  readonly isEscalation: boolean;
  readonly canSplit: boolean;
  readonly signal: AbortSignal;
  getTodo(): Todo;
  /** Blocks while the run is paused, and throws once it has reached its token limit. */
  beforeRequest(signal: AbortSignal): Promise<void>;
}

export type AttemptResult = SubmissionResult | { readonly kind: "split"; readonly drafts: readonly TodoDraft[] };

const SPLIT_SIZE = { min: 2, max: 8 };
const UNSTORABLE_FILES = /does not have a commit|unable to index|invalid path/;

/** No attempt follows the escalation, so `too_big` would only give up on the todo. */
const parseEscalationReport: ResultParser<Report> = (args) => {
  const parsed = parseReport(args);
  const isTooBig = "result" in parsed && parsed.result.status === "too_big";
  return isTooBig ? { problem: "Then split it yourself, with the plan tool. Otherwise do it." } : parsed;
};

export class Attempt {
  readonly #options: AttemptOptions;
  readonly #request: AttemptRequest;
  readonly #attempt: OpenAttempt;
  readonly #session: InferenceSession;
  readonly #todoState: TodoState;
  readonly #files: TaskFiles;
  readonly #check: TodoCheck;
  readonly #prompts: AttemptPrompts;
  readonly #conversation: Conversation<Report | TodoDraft[]>;

  static async start(options: AttemptOptions, request: AttemptRequest): Promise<Attempt> {
    const { role, route } = request.sessions.current as InferenceSession;
    const fields = { role: role.name, model: formatModelName(route.model), isRescue: request.isEscalation };
    const attempt = await options.store.open({ todo: request.getTodo().id, ...fields }, request.signal);
    const { title, body, verify } = request.getTodo();
    const toRelative = (text: string): string => replacePath(text, options.checkout, ".");
    const task = { text: toRelative(`${title}\n${body}`), check: verify && toRelative(verify) };
    const { path, worktree } = attempt.workspace;
    return new Attempt(options, request, attempt, await findTaskFiles(path, worktree.git, task));
  }

  private constructor(options: AttemptOptions, request: AttemptRequest, attempt: OpenAttempt, files: TaskFiles) {
    const { checkout, todos, projectCheck } = options;
    const { getTodo, canSplit, signal } = request;
    const { workspace } = attempt;
    this.#options = options;
    this.#request = request;
    this.#attempt = attempt;
    this.#files = files;
    this.#session = request.sessions.current as InferenceSession;
    this.#todoState = options.journal.state.getTodo(attempt.state.start.todo);
    this.#check = new TodoCheck({ runner: options.checkRunner, attempt, checkout, signal, getTodo });
    const state = { todoCheck: this.#check, todoState: this.#todoState };
    this.#prompts = new AttemptPrompts({
      ...state,
      todos,
      projectCheck,
      checkout,
      workspace,
      files,
      canSplit,
      getTodo,
    });
    this.#conversation = this.#createConversation();
    request.progress.commandGroup = workspace.shell.resourceGroup;
  }

  /** Each round starts from the journal's state, so a round after a crash needs no special handling. */
  async run(): Promise<AttemptResult> {
    const { state, workspace } = this.#attempt;
    if (countPrompts(state.start.session) === 0) await this.#check.runBaseline();
    for (;;) {
      let report: Report;
      if (state.lastHandoff?.type === "reported") {
        report = state.lastHandoff;
        await workspace.worktree.checkOut(state.lastHandoff.commit ?? state.base);
        await workspace.worktree.resetKeepingChanges(state.base);
      } else {
        workspace.recordChildStart();
        const outcome = await this.#conversation.runUntilResult(this.#getNextPrompt(), this.#request.signal);
        if (outcome.kind === "failed") return { kind: "derailed", reason: outcome.reason, feedback: "" };
        if (Array.isArray(outcome.result)) return { kind: "split", drafts: outcome.result };
        report = outcome.result;
      }
      const result = await this.#submit(report);
      const repairLimit = getRepairLimit(this.#conversation.protocol, this.#todoState.failures.length);
      if (result.kind === "accepted" || !canRepair(result.kind, state.repairs, repairLimit)) return result;
      await this.#requestRepair(result);
    }
  }

  /** Saves a best-effort snapshot, unless the submission's snapshot is already the latest state. */
  async saveUnsubmittedChanges(): Promise<void> {
    if (this.#attempt.state.lastHandoff?.type === "reported") return;
    await this.#saveSnapshot("best effort").catch((error: unknown) => {
      if (!(error instanceof GitError)) throw error;
    });
  }

  releaseWorkspace(): void {
    this.#options.store.release(this.#attempt);
  }

  #createConversation(): Conversation<Report | TodoDraft[]> {
    const { getTodo, canSplit, progress, steers, beforeRequest } = this.#request;
    const { state, workspace } = this.#attempt;
    const todo = getTodo();
    const [epic] = this.#options.todos.graph.getAncestors(todo.id);
    const changesFiles = !isResearch(todo);
    return this.#options.createConversation<Report | TodoDraft[]>({
      taskKind: "work",
      workspace,
      inferenceSession: this.#session,
      sessionFile: state.start.session,
      resultParsers: canSplit
        ? { report: parseEscalationReport, plan: createPlanParser(SPLIT_SIZE) }
        : { report: parseReport },
      observer: progress,
      beforeRequest,
      steers,
      files: changesFiles ? this.#files : undefined,
      isRetry: this.#todoState.failures.length > 0,
      expectsEdits: changesFiles && (this.#session.role.tools?.includes("edit") ?? true),
      epic: epic && toTodoSection(epic),
      textTask: createCodingTask({
        taskText: `${todo.title}\n${todo.body}`,
        targets: this.#files.targets,
        acceptsProse: !changesFiles,
        getFailureCount: () => this.#todoState.failures.length + state.repairs.length,
      }),
      inferResult: () => this.#inferReport(),
      inspectEdits: (paths, signal) => this.#check.inspectEdits(paths, signal),
    });
  }

  #getNextPrompt(): Prompt {
    const { lastHandoff, start } = this.#attempt.state;
    const promptCount = countPrompts(start.session);
    if (promptCount === 0) return (context) => this.#prompts.buildTaskPrompt(context, this.#session.slotAffinityKey);
    if (lastHandoff?.type !== "sent_back" || promptCount > lastHandoff.prompts) return CONTINUE_PROMPT;
    return [lastHandoff.message, ...this.#request.steers.drain()].filter(Boolean).join("\n\n") || CONTINUE_PROMPT;
  }

  /** A small model often finishes the work but does not call `report`. A check that it has fixed replaces that call. */
  async #inferReport(): Promise<Report | undefined> {
    // After a rejection for another reason, a passing check does not show that the reason was addressed.
    if (this.#attempt.state.repairs.some((kind) => kind !== "check" && kind !== "unfit")) return undefined;
    const isFixed = await this.#check.isFixedInWorkspace((command) =>
      this.#request.progress.onPhase({ kind: "checking", detail: toSingleLine(command, 200) }),
    );
    return isFixed ? INFERRED_REPORT : undefined;
  }

  /** The text protocol has no `no_change`. Unchanged code means that, if another todo has fixed this one's check. */
  async #isAlreadyDone(): Promise<boolean> {
    const { firstBase } = this.#options.journal.state;
    return this.#conversation.protocol === "text" && firstBase !== undefined && this.#check.isFixedSince(firstBase);
  }

  async #submit(report: Report): Promise<SubmissionResult> {
    const { getTodo, sessions, progress, steers, signal, beforeRequest } = this.#request;
    const { state, workspace } = this.#attempt;
    progress.onPhase({ kind: "landing" });
    let changeSet: ChangeSet | undefined;
    try {
      changeSet = await this.#saveSnapshot();
    } catch (error) {
      if (!(error instanceof GitError && UNSTORABLE_FILES.test(error.message))) throw error;
      if (report.status === "blocked") return { kind: "blocked", reason: report.summary, feedback: "" };
      const feedback = error.message.replace(workspace.path, ".");
      return { kind: "unfit", reason: "git cannot store its files", feedback };
    }
    const isAlreadyDone = changeSet === undefined && report.status === "done" && (await this.#isAlreadyDone());
    const { status, summary } = isAlreadyDone ? ALREADY_DONE_REPORT : report;
    this.#options.journal.emit({ type: "reported", todo: getTodo().id, status, summary, commit: changeSet?.commit });
    const submission = {
      report: { status, summary },
      workspace,
      repairs: state.repairs,
      sessions,
      observer: progress,
      signal,
      getTodo,
      beforeRequest,
      hasPendingSteers: () => !steers.isEmpty,
      saveSnapshot: () => this.#saveSnapshot(),
    };
    return this.#options.verifier.processSubmission(submission, changeSet);
  }

  async #requestRepair(failure: AttemptFailure): Promise<void> {
    const { kind, reason, repairState } = failure;
    const { state, workspace } = this.#attempt;
    const { promptContext } = this.#conversation;
    if (repairState) {
      // A model that replaces whole functions cannot resolve conflict markers, and should not build on a wrong bug fix.
      const isWrongBugFix = kind === "check" && this.#files.isBugReport;
      const discardsChanges = promptContext.protocol === "text" && (kind === "conflict" || isWrongBugFix);
      const commit = discardsChanges ? repairState.base : repairState.commit;
      await workspace.reset(commit, this.#request.signal).catch((error: unknown) => {
        // The repair may be to fix the dependencies.
        if (!(error instanceof SetupError)) throw error;
      });
      await workspace.worktree.resetKeepingChanges(repairState.base);
      if (discardsChanges) this.#prompts.refreshTargets();
    }
    this.#options.journal.emit({
      type: "sent_back",
      todo: state.start.todo,
      kind,
      why: reason,
      message: await this.#prompts.buildRepairPrompt(failure, promptContext),
      base: repairState?.base ?? state.base,
      prompts: countPrompts(state.start.session),
    });
  }

  #saveSnapshot(mode?: SnapshotMode): Promise<ChangeSet | undefined> {
    return this.#options.store.saveSnapshot(this.#attempt, this.#request.getTodo().title, mode);
  }
}
