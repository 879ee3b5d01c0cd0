/** The scheduler's state machine for one todo. Pure: no clock, disk or process. docs/architecture.md has the diagram. */
import { isDeepStrictEqual } from "node:util";
import type { Todo } from "../../todos/todo.ts";

/** What the outcome of a todo depends on. A failed todo becomes ready again when any of it changes. */
export interface TodoInputs {
  readonly todo: Pick<Todo, "title" | "body" | "verify" | "tags">;
  /** Only for a parent, whose check may pass on a later commit. */
  readonly branchTip: string | undefined;
}

export type SchedulerStatus =
  /** It has an open dependency or child, or its file is unreadable or no longer in the epic. */
  | { readonly kind: "waiting" }
  /** A session outside this run has claimed it. */
  | { readonly kind: "claimed" }
  | { readonly kind: "ready" }
  /** A leaf whose executor needs inference. */
  | { readonly kind: "working" }
  /** A leaf whose inference session is suspended while its submission is verified. */
  | { readonly kind: "verifying" }
  /** A leaf whose executor has been told to stop. */
  | { readonly kind: "cancelling" }
  /** A parent whose check is running. */
  | { readonly kind: "closing" }
  | { readonly kind: "failed"; readonly inputs: TodoInputs }
  | { readonly kind: "closed" };

export type FileState =
  | { readonly kind: "waiting" | "claimed" | "closed" }
  | { readonly kind: "ready"; readonly isLeaf: boolean; readonly inputs: TodoInputs };

export type StatusEvent =
  | { readonly type: "file_read"; readonly file: FileState }
  | { readonly type: "started"; readonly isLeaf: boolean }
  | { readonly type: "session_changed"; readonly isSuspended: boolean }
  | { readonly type: "cancelled" }
  /** `failedInputs` is set if the run gave up on the todo. */
  | { readonly type: "finished"; readonly failedInputs: TodoInputs | undefined }
  | { readonly type: "retried" };

export const INITIAL_STATUS: SchedulerStatus = { kind: "waiting" };

/** Returns `status` itself for an event that has no effect in that status. */
export function getNextStatus(status: SchedulerStatus, event: StatusEvent): SchedulerStatus {
  switch (event.type) {
    case "file_read":
      return applyFileState(status, event.file);
    case "started":
      return status.kind === "ready" ? { kind: event.isLeaf ? "working" : "closing" } : status;
    case "session_changed":
      return isExecuting(status) ? { kind: event.isSuspended ? "verifying" : "working" } : status;
    case "cancelled":
      return isExecuting(status) ? { kind: "cancelling" } : status;
    case "finished":
      if (!isActive(status)) return status;
      // The file has changed, so the next `file_read` determines the status.
      return event.failedInputs ? { kind: "failed", inputs: event.failedInputs } : INITIAL_STATUS;
    case "retried":
      return status.kind === "failed" ? INITIAL_STATUS : status;
  }
}

/** Whether a `finished` event is still to come. */
export function isActive(status: SchedulerStatus): boolean {
  return isExecuting(status) || status.kind === "cancelling" || status.kind === "closing";
}

function isExecuting({ kind }: SchedulerStatus): boolean {
  return kind === "working" || kind === "verifying";
}

function applyFileState(status: SchedulerStatus, file: FileState): SchedulerStatus {
  switch (status.kind) {
    case "waiting":
    case "claimed":
    case "ready":
    case "closed":
      return status.kind === file.kind ? status : { kind: file.kind };
    case "working":
    case "verifying":
      return file.kind === "ready" && file.isLeaf ? status : { kind: "cancelling" };
    case "cancelling":
    case "closing":
      return status;
    case "failed":
      if (file.kind === "closed") return { kind: "closed" };
      return file.kind === "ready" && !areInputsEqual(file.inputs, status.inputs) ? { kind: "ready" } : status;
  }
}

function areInputsEqual(left: TodoInputs, right: TodoInputs): boolean {
  const fields = ["title", "body", "verify", "tags"] as const;
  return (
    left.branchTip === right.branchTip &&
    fields.every((field) => isDeepStrictEqual(left.todo[field], right.todo[field]))
  );
}
