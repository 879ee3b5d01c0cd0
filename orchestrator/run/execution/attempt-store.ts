/** The durable state of attempts: their journal events, workspaces and snapshot refs. */
import { join } from "node:path";
import { formatCommitMessage, getAttemptRefPrefix } from "../../git/history.ts";
import type { ChangeSet, SnapshotMode } from "../../git/worktree.ts";
import type { EventOf } from "../../journal/events.ts";
import type { RunJournal } from "../../journal/run-journal.ts";
import type { AttemptState } from "../../journal/todo-state.ts";
import type { WorkspacePool } from "../../workspace/pool.ts";
import type { Workspace } from "../../workspace/workspace.ts";

export interface AttemptStoreOptions {
  readonly epicId: string;
  readonly journal: RunJournal;
  readonly workspaces: WorkspacePool;
  readonly sessionsDirectory: string;
  /** The directories of todo files, relative to the checkout. */
  readonly excludedPaths: readonly string[];
  /** The epic's snapshot refs at the start of the run. They can outlive the journal, and must not be overwritten. */
  readonly existingRefs: ReadonlySet<string>;
  getBranchTip(): string;
}

export interface OpenAttempt {
  /** The reducer keeps it up to date. */
  readonly state: Readonly<AttemptState>;
  readonly workspace: Workspace;
}

type AttemptFields = Pick<EventOf<"attempt_started">, "todo" | "role" | "model" | "isRescue">;

export class AttemptStore {
  readonly #options: AttemptStoreOptions;

  constructor(options: AttemptStoreOptions) {
    this.#options = options;
  }

  /** Resumes the attempt that an earlier run left open if its workspace still exists, and otherwise starts the next. */
  async open(fields: AttemptFields, signal: AbortSignal): Promise<OpenAttempt> {
    const { journal, workspaces, sessionsDirectory, existingRefs, getBranchTip } = this.#options;
    const { todo, role, model, isRescue } = fields;
    const { openAttempt, attempts } = journal.state.getTodo(todo);
    const previousWorkspace = openAttempt && (await workspaces.reacquire(openAttempt.start.lane));
    if (openAttempt && previousWorkspace) {
      journal.emit({ ...openAttempt.start, role, model, base: openAttempt.base, isResumed: true });
      return { state: openAttempt, workspace: previousWorkspace };
    }
    const base = getBranchTip();
    const workspace = await workspaces.acquire(base, signal);
    let attempt = (attempts.at(-1)?.start.attempt ?? 0) + 1;
    while (existingRefs.has(this.#formatRef(todo, attempt))) attempt++;
    const location = { lane: workspace.path, base, session: join(sessionsDirectory, `${todo}-${attempt}.jsonl`) };
    journal.emit({ type: "attempt_started", todo, attempt, role, model, isRescue, isResumed: false, ...location });
    return { state: attempts.at(-1) as AttemptState, workspace };
  }

  release({ workspace }: OpenAttempt): void {
    this.#options.workspaces.release(workspace);
  }

  /** Commits the workspace's files to the attempt's ref. Undefined if they equal the base. */
  async saveSnapshot(
    { state, workspace }: OpenAttempt,
    title: string,
    mode?: SnapshotMode,
  ): Promise<ChangeSet | undefined> {
    const { journal, excludedPaths } = this.#options;
    const { todo, attempt } = state.start;
    const ref = this.#formatRef(todo, attempt);
    const message = formatCommitMessage(todo, title, `Attempt ${attempt}, not checked.`);
    const changeSet = await workspace.worktree.saveSnapshot({ base: state.base, ref, message, excludedPaths, mode });
    if (changeSet) journal.emit({ type: "work_kept", todo, ref, commit: changeSet.commit });
    return changeSet;
  }

  #formatRef(todoId: string, attempt: number): string {
    return `${getAttemptRefPrefix(this.#options.epicId)}${todoId}-${attempt}`;
  }
}
