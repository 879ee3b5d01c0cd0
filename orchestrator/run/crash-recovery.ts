/** Repairs the state that a killed run left behind. */
import type { RunJournal } from "../journal/run-journal.ts";
import { parseClaimEpic, parseSummary } from "../todos/run-notes.ts";
import { isClosed } from "../todos/todo.ts";
import type { WorkspacePool } from "../workspace/pool.ts";
import { isLandingRecorded } from "./branch/history.ts";
import type { EpicTodos } from "./epic-todos.ts";
import type { AttemptStore } from "./execution/attempt-store.ts";

export interface CrashRecoveryOptions {
  readonly todos: EpicTodos;
  readonly journal: RunJournal;
  readonly workspaces: WorkspacePool;
  readonly attemptStore: AttemptStore;
}

/** Releases stale claims, saves a snapshot of each open attempt, and ends the attempts that cannot be resumed. */
export async function recoverFromCrash({
  todos,
  journal,
  workspaces,
  attemptStore,
}: CrashRecoveryOptions): Promise<void> {
  for (const { id, claimedBy } of todos.all) {
    if (claimedBy && parseClaimEpic(claimedBy)) await todos.store.release(id, claimedBy);
  }
  for (const state of journal.state.openAttempts) {
    const { todo: id, lane: workspacePath } = state.start;
    const todo = todos.graph.get(id);
    const { pendingLanding } = journal.state.getTodo(id);
    if (todo && pendingLanding && isLandingRecorded(todo, pendingLanding.commit)) {
      const { commit, concerns } = pendingLanding;
      journal.emit({ type: "closed", todo: id, commit, summary: parseSummary(todo), concerns });
    } else {
      const workspace = state.lastHandoff?.type === "reported" ? undefined : await workspaces.reacquire(workspacePath);
      if (workspace) await attemptStore.saveSnapshot({ state, workspace }, todo?.title ?? "", "best effort");
      if (todo && !isClosed(todo) && todos.graph.isLeaf(id)) continue;
      journal.emit({ type: "withdrawn", todo: id, why: "it was closed, split or deleted between runs" });
    }
    workspaces.unreserve(workspacePath);
  }
}
