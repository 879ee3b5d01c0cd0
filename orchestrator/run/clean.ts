/** `pi-swarm clean`: removes the workspaces, refs and branches of past runs. By default it keeps unlanded work. */
import { existsSync, rmSync } from "node:fs";
import { getAttemptRefPrefix, getEpicBranch } from "../git/history.ts";
import { Repository } from "../git/repository.ts";
import { Worktree } from "../git/worktree.ts";
import { getRunDirectory, getWorkspacesDirectory, listKnownEpics, listStandaloneRuns } from "../journal/directories.ts";
import { readJournal } from "../journal/reader.ts";
import { RunState } from "../journal/run-state.ts";
import { getInheritedEnvironment } from "../process/environment.ts";
import { cleanUpPreviousRun } from "../process/launcher.ts";
import { acquireLock, readLockHolderPid } from "../system/lock.ts";
import { formatCount } from "../system/text.ts";
import type { TodoSnapshot } from "../todos/snapshot.ts";
import { TodoStore } from "../todos/store.ts";
import { formatTodoId, isClosed } from "../todos/todo.ts";
import { claimWorkspace, listWorkspaces, readWorkspaceOwner } from "../workspace/pool.ts";

export interface CleanOptions {
  /** Also removes unlanded work, journals and session files. */
  readonly removesUnlandedWork: boolean;
}

/** The state before anything was removed. Both maps are from ref to commit. */
interface Inventory {
  readonly repository: Repository;
  readonly todos: TodoSnapshot;
  readonly workspacePaths: readonly string[];
  readonly snapshotRefs: ReadonlyMap<string, string>;
  readonly mergedBranches: ReadonlyMap<string, string>;
}

/** The owner under which idle workspaces are claimed, so that no run acquires one while it is being removed. */
const CLEAN_OWNER = "clean";
const LOCK_TIMEOUT_MS = 100;

/** Returns one line for each item that it removed or kept. */
export async function cleanUpRuns(checkout: string, options: CleanOptions): Promise<string[]> {
  const repository = await Repository.open(checkout, getInheritedEnvironment(checkout));
  const todos = TodoStore.open(checkout).load();
  const workspacePaths = listWorkspaces(getWorkspacesDirectory(checkout));
  const snapshotRefs = await readRefs(repository, "refs/pi-swarm/");
  const mergedBranches = await readRefs(repository, "--merged=HEAD", `refs/heads/${getEpicBranch("")}`);
  // All checkouts of a repository share its refs. The epics of other checkouts are skipped.
  const refOwners = [...snapshotRefs.keys()]
    .map((ref) => ref.split("/")[2] ?? "")
    .filter((name) => todos.graph.get(name) || existsSync(getRunDirectory(checkout, name).path));
  const workspaceOwners = workspacePaths.flatMap((path) => readWorkspaceOwner(path) ?? []);
  const runNames = [...listKnownEpics(checkout), ...listStandaloneRuns(checkout)];
  const cleaner = new Cleaner({ repository, todos, workspacePaths, snapshotRefs, mergedBranches }, options);
  for (const owner of new Set([CLEAN_OWNER, ...runNames, ...refOwners, ...workspaceOwners]))
    await cleaner.cleanOwner(owner);
  return cleaner.formatSummary();
}

class Cleaner {
  readonly #inventory: Inventory;
  readonly #removesUnlandedWork: boolean;
  readonly #lines: string[] = [];
  #removedWorkspaceCount = 0;
  #hasKeptWork = false;

  constructor(inventory: Inventory, { removesUnlandedWork }: CleanOptions) {
    this.#inventory = inventory;
    this.#removesUnlandedWork = removesUnlandedWork;
  }

  formatSummary(): string[] {
    const keptLine = "Kept the unlanded work of open todos and subagents. `pi-swarm clean --all` removes that too.";
    const removedLine = `Removed ${formatCount(this.#removedWorkspaceCount, "workspace")}.`;
    return [removedLine, ...this.#lines, ...(this.#hasKeptWork ? [keptLine] : [])];
  }

  /** `owner` is an epic's id, or the name of a standalone run. */
  async cleanOwner(owner: string): Promise<void> {
    const { path, lock, journal, processTagFile } = getRunDirectory(this.#inventory.repository.checkout, owner);
    const unlock = await acquireLock(lock, { signal: AbortSignal.timeout(LOCK_TIMEOUT_MS) }).catch(() => undefined);
    if (unlock === undefined) {
      const name = this.#inventory.todos.graph.get(owner) ? formatTodoId(owner) : owner;
      this.#lines.push(`Left ${name} alone: process ${readLockHolderPid(lock)} is running it.`);
      return;
    }
    try {
      await cleanUpPreviousRun(processTagFile);
      await this.#removeWorkspaces(owner, journal);
      await this.#removeRefs(owner);
      if (this.#isClosedOrDeleted(owner)) await this.#removeMergedBranch(getEpicBranch(owner));
    } finally {
      unlock();
    }
    if (this.#removesUnlandedWork || owner === CLEAN_OWNER) rmSync(path, { recursive: true, force: true });
  }

  async #removeWorkspaces(owner: string, journalPath: string): Promise<void> {
    const { workspacePaths, repository } = this.#inventory;
    const ownedPaths = workspacePaths.filter((path) =>
      owner === CLEAN_OWNER ? claimWorkspace(path, CLEAN_OWNER) : readWorkspaceOwner(path) === owner,
    );
    const state = new RunState();
    if (ownedPaths.length > 0 && !this.#removesUnlandedWork)
      for (const event of readJournal(journalPath)) state.apply(event);
    const resumableAttempts = state.openAttempts.filter(({ start }) => !this.#isClosedOrDeleted(start.todo));
    for (const path of ownedPaths) {
      if (resumableAttempts.some(({ start }) => start.lane === path)) this.#hasKeptWork = true;
      // A subagent releases its workspace after saving a snapshot, so one that it still owns has the only copy.
      else if (isSubagentRun(owner) && !this.#removesUnlandedWork)
        this.#lines.push(`Kept ${path}, where a subagent was cut off.`);
      else {
        await Worktree.remove(repository, path);
        rmSync(`${path}.owner`);
        this.#removedWorkspaceCount++;
      }
    }
  }

  async #removeRefs(owner: string): Promise<void> {
    const { snapshotRefs, repository, todos } = this.#inventory;
    const ownedRefs = [...snapshotRefs.keys()].filter((ref) => ref.startsWith(getAttemptRefPrefix(owner)));
    const appliedRefs =
      isSubagentRun(owner) && !this.#removesUnlandedWork ? await findAppliedRefs(repository, ownedRefs) : [];
    const belongsToClosedTodo = (ref: string): boolean =>
      todos.graph.get(owner) !== undefined && this.#isClosedOrDeleted(/([0-9a-f]+)-\d+$/.exec(ref)?.[1] ?? owner);
    const obsoleteRefs = ownedRefs.filter(
      (ref) => this.#removesUnlandedWork || appliedRefs.includes(ref) || belongsToClosedTodo(ref),
    );
    this.#hasKeptWork ||= obsoleteRefs.length < ownedRefs.length;
    await repository.deleteRefs(obsoleteRefs);
    for (const ref of obsoleteRefs) this.#lines.push(`Removed ${ref} (was ${snapshotRefs.get(ref)?.slice(0, 12)}).`);
  }

  async #removeMergedBranch(branch: string): Promise<void> {
    const { mergedBranches, repository } = this.#inventory;
    const ref = `refs/heads/${branch}`;
    const tip = mergedBranches.get(ref);
    if (tip === undefined || repository.findWorktreeForRef(ref)) return;
    // This fails if a run has moved the branch since it was listed.
    const { exitCode } = await repository.git.runUnchecked(["update-ref", "-d", ref, tip]);
    if (exitCode === 0) this.#lines.push(`Removed the merged branch ${branch}.`);
  }

  #isClosedOrDeleted(id: string): boolean {
    const { graph, invalidFiles } = this.#inventory.todos;
    return !invalidFiles.some((file) => file.id === id) && isClosed(graph.get(id) ?? { status: "closed" });
  }
}

function isSubagentRun(owner: string): boolean {
  return owner.startsWith("task-");
}

/** Returns an empty map if git fails, as `--merged=HEAD` does in a repository without commits. */
async function readRefs({ git }: Repository, ...filters: string[]): Promise<Map<string, string>> {
  const listing = (await git.tryRun(["for-each-ref", "--format=%(refname) %(objectname)", ...filters])) ?? "";
  return new Map(listing.matchAll(/^(\S+) (\S+)$/gm).map(([, ref = "", commit = ""]) => [ref, commit]));
}

/** Returns the refs for which every changed file has the same content in HEAD. */
async function findAppliedRefs({ git }: Repository, refs: readonly string[]): Promise<string[]> {
  const appliedRefs: string[] = [];
  for (const ref of refs) {
    const listDifferingPaths = async (revision: string): Promise<Set<string>> =>
      new Set(await git.runAndSplit(["diff-tree", "-r", "-z", "--name-only", "--no-renames", revision, ref]));
    if ((await listDifferingPaths("HEAD")).isDisjointFrom(await listDifferingPaths(`${ref}^`))) appliedRefs.push(ref);
  }
  return appliedRefs;
}
