/** Executes one leaf, from its claim to its close or release: runs attempts for as long as the retry policy allows. */
import { replacePath } from "../../child/prompts/task-prompt.ts";
import type { SessionHandle } from "../../inference/session-handle.ts";
import type { RunJournal } from "../../journal/run-journal.ts";
import type { Roles } from "../../models/roles.ts";
import { UserError } from "../../system/errors.ts";
import { truncateMiddle } from "../../system/text.ts";
import { getRoleName } from "../../todos/tags.ts";
import type { Todo } from "../../todos/todo.ts";
import type { SubmissionResult } from "../../verification/submission.ts";
import type { TodoRecorder } from "../todo-recorder.ts";
import type { Attempt, AttemptRequest, AttemptResult } from "./attempt.ts";
import { ProgressTracker } from "./progress-tracker.ts";
import { getNextRetryAction, needsUser, type RetryAction } from "./retry-policy.ts";
import { SteeringQueue } from "./steering-queue.ts";

/** Ends a todo's attempt. After any other error the attempt stays open, and the next run resumes it. */
export class TodoCancelledError extends Error {
  override name = "TodoCancelledError";
  readonly kind: "killed" | "withdrawn";

  constructor(kind: TodoCancelledError["kind"], reason: string) {
    super(reason);
    this.kind = kind;
  }
}

export interface ExecutorOptions {
  readonly journal: RunJournal;
  readonly recorder: TodoRecorder;
  readonly roles: Roles;
  readonly checkout: string;
  readonly maxAttempts: number;
  getLaunchWaitReason(): string | undefined;
  findKnownResult(todo: Todo): Promise<SubmissionResult | undefined>;
  startAttempt(request: AttemptRequest): Promise<Attempt>;
}

export interface ExecutorRequest extends Pick<AttemptRequest, "sessions" | "beforeRequest" | "signal"> {
  readonly todo: Todo;
}

const MAX_UPDATE_CHARS = 4000;

export class TodoExecutor {
  readonly sessions: SessionHandle;
  readonly progress: ProgressTracker;
  readonly steers: SteeringQueue = new SteeringQueue();
  readonly #options: ExecutorOptions;
  readonly #request: ExecutorRequest;
  readonly #cancellation = new AbortController();
  #todo: Todo;
  #attempt: Attempt | undefined;

  constructor(options: ExecutorOptions, request: ExecutorRequest) {
    const { journal, getLaunchWaitReason } = options;
    const { todo, sessions } = request;
    this.sessions = sessions;
    this.progress = new ProgressTracker({ todoId: todo.id, sessions, emit: journal.emit, getLaunchWaitReason });
    this.#options = options;
    this.#request = request;
    this.#todo = todo;
  }

  /** If the text or the check has changed during an attempt, the model is sent the new version. */
  updateTodo(todo: Todo): void {
    const { title, body, verify } = this.#todo;
    this.#todo = todo;
    if (!this.#attempt || (todo.title === title && todo.body === body && todo.verify === verify)) return;
    const lines = [todo.title, todo.body, todo.verify && `This must pass: \`${todo.verify}\``].filter(Boolean);
    const text = replacePath(truncateMiddle(lines.join("\n"), MAX_UPDATE_CHARS), this.#options.checkout, ".");
    this.steers.enqueue(`The user has changed your todo. It now reads:\n${text}`);
  }

  /** The first cancellation determines the outcome. */
  cancel(error: TodoCancelledError): void {
    this.#cancellation.abort(error);
  }

  /** Returns the todo with its failure note if the run gave up on it. Opens a session before its first `await`. */
  async run(): Promise<Todo | undefined> {
    const { recorder, findKnownResult } = this.#options;
    try {
      await isolateUserError(() => {
        this.#openSession();
        return recorder.claim(this.#todo);
      });
      const result = (await findKnownResult(this.#todo)) ?? (await this.#runAttempts());
      if (result.kind === "accepted") await isolateUserError(() => recorder.close(this.#todo.id, result));
      else if (result.kind === "split") await isolateUserError(() => recorder.split(this.#todo, result.drafts));
      else return await recorder.giveUp(this.#todo, result);
      return undefined;
    } catch (error) {
      await this.#attempt?.saveUnsubmittedChanges();
      if (!(error instanceof TodoCancelledError)) {
        // The workspace is not released, so that the next run finds the attempt's files.
        this.#attempt = undefined;
        await recorder.release(this.#todo);
        throw error;
      }
      if (error.kind === "killed") return await recorder.giveUp(this.#todo, { kind: "killed", reason: error.message });
      await recorder.withdraw(this.#todo, error.message);
      return undefined;
    } finally {
      this.#releaseAttempt();
    }
  }

  async #runAttempts(): Promise<AttemptResult> {
    const { journal, recorder, startAttempt } = this.#options;
    const { id } = this.#todo;
    while (this.#getRetryAction() !== "give up") {
      const isEscalation = this.#getRetryAction() === "escalate";
      this.#attempt = await startAttempt({
        getTodo: () => this.#todo,
        sessions: this.sessions,
        progress: this.progress,
        steers: this.steers,
        beforeRequest: this.#request.beforeRequest,
        signal: AbortSignal.any([this.#request.signal, this.#cancellation.signal]),
        isEscalation,
        canSplit: isEscalation && recorder.canSplit(this.#todo),
      });
      const result = await this.#attempt.run();
      if (result.kind === "accepted") return result;
      await this.#attempt.saveUnsubmittedChanges();
      if (result.kind === "split" || needsUser(result.kind)) return result;
      journal.emit({
        type: "attempt_failed",
        todo: id,
        kind: result.kind,
        why: result.reason,
        evidence: result.feedback,
      });
      this.#releaseAttempt();
      if (this.#getRetryAction() !== "give up") this.#openSession();
    }
    const { kind = "derailed", why = "" } = journal.state.getTodo(id).failures.at(-1) ?? {};
    return { kind, reason: why, feedback: "" };
  }

  /** Derived from the journal, so that a resumed run continues the same sequence. */
  #getRetryAction(): RetryAction {
    const { openAttempt, failures } = this.#options.journal.state.getTodo(this.#todo.id);
    if (openAttempt) return openAttempt.start.isRescue ? "escalate" : "attempt";
    const failureKinds = failures.map(({ kind }) => kind);
    return getNextRetryAction(failureKinds, this.#options.maxAttempts);
  }

  #openSession(): void {
    const roleName = this.#getRetryAction() === "escalate" ? "planner" : getRoleName(this.#todo);
    this.sessions.open(this.#options.roles.getRole(roleName));
  }

  #releaseAttempt(): void {
    this.#attempt?.releaseWorkspace();
    this.#attempt = undefined;
  }
}

/** A todo that has just been claimed, corrupted or given an unknown role fails alone, and the run continues. */
async function isolateUserError(action: () => Promise<unknown>): Promise<void> {
  try {
    await action();
  } catch (error) {
    throw error instanceof UserError ? new TodoCancelledError("killed", error.message.replace(/\.$/, "")) : error;
  }
}
