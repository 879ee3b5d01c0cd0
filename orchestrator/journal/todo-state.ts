/** The state of one todo and its attempts: the part of the `RunState` reducer that is keyed by todo. Pure. */
import type { EventOf, FailureKind, RunEvent, TodoSummary } from "./events.ts";

/** The reports print these fields. */
export interface Usage {
  requests: number;
  promptTokens: number;
  cachedTokens: number;
  outputTokens: number;
  /** The total time for which the requests held a slot. */
  requestMs: number;
}

export type TodoEvent = Extract<RunEvent, { todo: string }>;

export type AttemptEndEvent = EventOf<"closed" | "attempt_failed" | "split" | "gave_up" | "withdrawn">;

export interface AttemptState {
  readonly start: EventOf<"attempt_started">;
  /** When it was started or last resumed. */
  activatedAt: number;
  /** The commit that the workspace's changes are relative to. */
  base: string;
  /** The kind of each rejected submission. */
  readonly repairs: FailureKind[];
  /** After `reported` the next step is verification, and after `sent_back` it is a request to the model. */
  lastHandoff: EventOf<"reported" | "sent_back"> | undefined;
  /** Undefined while it is open, and if a later attempt replaced it because its workspace was removed. */
  end: AttemptEndEvent | undefined;
}

export type CheckRecord = Pick<EventOf<"checked">, "command" | "passed" | "durationMs" | "at">;

export class TodoState {
  summary: TodoSummary;
  /** Of all runs, oldest first. */
  readonly attempts: AttemptState[] = [];
  readonly checks: CheckRecord[] = [];
  readonly usage: Usage = createUsage();
  /** What the latest run is doing with it, or was doing when it was killed. */
  stage: "working" | "landing" | undefined;
  closed: EventOf<"closed"> | undefined;
  gaveUp: EventOf<"gave_up"> | undefined;
  /** The latest snapshot of changes that have not landed. */
  snapshot: EventOf<"work_kept"> | undefined;
  /** The failed attempts since it was last closed, split, withdrawn or given up on. The retry policy counts these. */
  failures: EventOf<"attempt_failed">[] = [];
  /** The ref of the latest snapshot in the same period as `failures`. */
  recentRef: string | undefined;
  /** A landing that has no `closed` event yet. The branch may or may not contain its commit. */
  pendingLanding: EventOf<"landing"> | undefined;

  constructor(summary: TodoSummary) {
    this.summary = summary;
  }

  /** It stays open across runs, until an event ends it. */
  get openAttempt(): AttemptState | undefined {
    const attempt = this.attempts.at(-1);
    return attempt?.end ? undefined : attempt;
  }

  /** Set while the todo's changes are uncommitted in a workspace. */
  get workspace(): { readonly path: string; readonly base: string } | undefined {
    const attempt = this.stage === "working" ? this.openAttempt : undefined;
    return attempt && { path: attempt.start.lane, base: attempt.base };
  }

  apply(event: TodoEvent): void {
    const attempt = this.openAttempt;
    switch (event.type) {
      case "attempt_started": {
        const { at: activatedAt, base } = event;
        if (event.isResumed && attempt) attempt.activatedAt = activatedAt;
        else
          this.attempts.push({ start: event, activatedAt, base, repairs: [], lastHandoff: undefined, end: undefined });
        this.stage = "working";
        this.gaveUp = undefined;
        return;
      }
      case "request":
        addUsage(this.usage, event);
        return;
      case "checked":
        this.checks.push({ command: event.command, passed: event.passed, durationMs: event.durationMs, at: event.at });
        return;
      case "work_kept":
        this.snapshot = event;
        this.recentRef = event.ref;
        return;
      case "reported":
        this.stage = "landing";
        if (attempt) attempt.lastHandoff = event;
        return;
      case "sent_back":
        this.stage = "working";
        if (attempt === undefined) return;
        attempt.lastHandoff = event;
        attempt.base = event.base;
        attempt.repairs.push(event.kind);
        return;
      case "landing":
        this.pendingLanding = event;
        return;
      case "attempt_failed":
        this.failures.push(event);
        if (attempt) attempt.end = event;
        return;
      case "closed":
        this.summary = { ...this.summary, isClosed: true };
        this.closed = event;
        this.snapshot = undefined;
        this.pendingLanding = undefined;
        this.#endExecution(event);
        return;
      case "split":
      case "gave_up":
      case "withdrawn":
        this.#endExecution(event);
        return;
      case "nudged":
      case "steered":
      case "reviewed":
        return;
      default:
        event satisfies never;
    }
  }

  /** It keeps `pendingLanding`, or a todo whose file could not be closed would land twice. */
  #endExecution(event: AttemptEndEvent): void {
    if (this.openAttempt) this.openAttempt.end = event;
    this.stage = undefined;
    this.gaveUp = event.type === "gave_up" ? event : undefined;
    this.failures = [];
    if (this.pendingLanding === undefined) this.recentRef = undefined;
  }
}

export function createUsage(): Usage {
  return { requests: 0, promptTokens: 0, cachedTokens: 0, outputTokens: 0, requestMs: 0 };
}

export function addUsage(usage: Usage, request: EventOf<"request">): void {
  usage.requests++;
  usage.promptTokens += request.promptTokens;
  usage.cachedTokens += request.cachedTokens;
  usage.outputTokens += request.outputTokens;
  usage.requestMs += request.durationMs;
}
