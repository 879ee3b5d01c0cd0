/**
 * The pool of a repository's workspaces. Reuse across todos and runs preserves their dependencies and caches.
 *
 * The file `<workspace>.owner` names the epic that has claimed a workspace. It persists after a crash, so that only the
 * same epic can reacquire unfinished work.
 */
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Repository } from "../git/repository.ts";
import { Worktree } from "../git/worktree.ts";
import { buildCommandEnvironment, type Environment } from "../process/environment.ts";
import type { Launcher } from "../process/launcher.ts";
import { ensurePackageCaches } from "../process/sandbox/bubblewrap.ts";
import { Shell } from "../process/shell.ts";
import type { Settings } from "../settings/settings.ts";
import { hasErrorCode, ignoreMissing } from "../system/errors.ts";
import { WaitQueue } from "../system/wait-queue.ts";
import { listIncludedPaths } from "./included-files.ts";
import { Workspace } from "./workspace.ts";

export interface WorkspacePoolOptions {
  readonly repository: Repository;
  readonly launcher: Launcher;
  readonly settings: Settings;
  readonly env: Environment;
  readonly isSandboxed: boolean;
  readonly directory: string;
  readonly owner: string;
  /** The parent of each workspace's temporary directory. */
  readonly tempDirectory: string;
  /** Paths that commands must not write to, even inside a writable directory. */
  readonly readOnly: readonly string[];
  readonly onSlowSetup: (text: string) => void;
}

export class WorkspacePool {
  readonly #options: WorkspacePoolOptions;
  /** The paths of the workspaces that are in use or contain unfinished work. */
  readonly #acquiredPaths = new Set<string>();
  readonly #idleWorkspaces: Workspace[] = [];
  /** The commit to which each new workspace was reset. The entry is removed when it is first acquired. */
  readonly #preparedCommits = new Map<Workspace, string>();
  /** The paths of the workspaces that did not exist before this run. */
  readonly #createdPaths: string[] = [];
  readonly #pendingCreations = new Set<Promise<void>>();
  readonly #closeController = new AbortController();
  readonly #waiters = new WaitQueue<undefined, Workspace>((workspace) => this.release(workspace));
  #includedPaths: Promise<string[]> | undefined;
  #packageCaches: string[] | undefined;

  constructor(options: WorkspacePoolOptions) {
    this.#options = options;
  }

  /** Prevents `acquire` from returning the workspace at `path`, which contains an earlier run's unfinished work. */
  reserve(path: string): void {
    this.#acquiredPaths.add(path);
  }

  unreserve(path: string): void {
    this.#acquiredPaths.delete(path);
  }

  /** Returns a workspace with `commit` checked out and its dependencies installed. */
  async acquire(commit: string, signal: AbortSignal): Promise<Workspace> {
    const workspace = this.#acquireIdleWorkspace() ?? (await this.#waitForWorkspace(commit, signal));
    return this.#prepareWorkspace(workspace, async () => {
      if (this.#preparedCommits.get(workspace) !== commit) await workspace.reset(commit, signal);
    });
  }

  /** Returns a workspace with `commit` checked out, without installing dependencies, for a child that only reads. */
  async acquireReadOnly(commit: string): Promise<Workspace> {
    const workspace = this.#acquireIdleWorkspace() ?? (await this.#openNewWorkspace(commit));
    return this.#prepareWorkspace(workspace, () => workspace.worktree.checkOut(commit));
  }

  /** Returns the workspace at `path` with an earlier run's changes, or undefined if it was removed or reassigned. */
  async reacquire(path: string): Promise<Workspace | undefined> {
    const { repository, owner } = this.#options;
    const worktree = readWorkspaceOwner(path) === owner ? Worktree.find(repository, path) : undefined;
    if (!worktree) this.#acquiredPaths.delete(path);
    return worktree && this.#openWorkspace(worktree);
  }

  /** Returns `workspace` to the pool. The next `acquire` discards its contents. */
  release(workspace: Workspace): void {
    this.#acquiredPaths.delete(workspace.path);
    this.#idleWorkspaces.push(workspace);
    this.#waiters.dispatch(() => this.#acquireIdleWorkspace());
  }

  /** Aborts the setup of the workspaces that are still being created, and waits for it to stop. */
  async cancelPendingCreations(): Promise<void> {
    this.#closeController.abort();
    await Promise.all(this.#pendingCreations);
  }

  /** Removes the workspaces that this pool created. Called if the run fails to start. */
  async removeCreatedWorkspaces(): Promise<void> {
    await this.cancelPendingCreations();
    for (const path of this.#createdPaths) {
      await Worktree.remove(this.#options.repository, path);
      this.#acquiredPaths.delete(path);
    }
  }

  /** Removes this owner's claim on each workspace without unfinished work, so that other epics can use it. */
  close(): void {
    for (const path of listWorkspaces(this.#options.directory)) {
      if (!this.#acquiredPaths.has(path) && readWorkspaceOwner(path) === this.#options.owner)
        rmSync(getOwnerFile(path), { force: true });
    }
  }

  #acquireIdleWorkspace(): Workspace | undefined {
    const workspace = this.#idleWorkspaces.pop();
    if (workspace) this.#acquiredPaths.add(workspace.path);
    return workspace;
  }

  /** Setup can take minutes, so this resolves to the new workspace or to a released one, whichever is ready first. */
  #waitForWorkspace(commit: string, signal: AbortSignal): Promise<Workspace> {
    const pendingWorkspace = this.#waiters.wait(undefined, signal);
    if (this.#pendingCreations.size < this.#waiters.size) this.#startCreation(commit);
    return pendingWorkspace;
  }

  #startCreation(commit: string): void {
    const createWorkspace = async (): Promise<void> => {
      let workspace: Workspace | undefined;
      try {
        workspace = await this.#openNewWorkspace(commit);
        await workspace.reset(commit, this.#closeController.signal);
        this.#preparedCommits.set(workspace, commit);
      } catch (error) {
        this.#waiters.reject(error, 1);
      }
      this.#pendingCreations.delete(creation);
      if (workspace) this.release(workspace);
    };
    const creation = createWorkspace();
    this.#pendingCreations.add(creation);
  }

  async #openNewWorkspace(commit: string): Promise<Workspace> {
    const { repository } = this.#options;
    const path = this.#claimPath();
    if (!Worktree.find(repository, path)) this.#createdPaths.push(path);
    return this.#openWorkspace(await Worktree.open(repository, path, commit));
  }

  /** Releases `workspace` if `prepare` rejects. */
  async #prepareWorkspace(workspace: Workspace, prepare: () => Promise<unknown>): Promise<Workspace> {
    try {
      await prepare();
      return workspace;
    } catch (error) {
      this.release(workspace);
      throw error;
    } finally {
      this.#preparedCommits.delete(workspace);
    }
  }

  /** Claims the lowest-numbered path that neither this pool nor another owner uses. */
  #claimPath(): string {
    const { directory, owner } = this.#options;
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    for (let workspaceNumber = 1; ; workspaceNumber++) {
      const path = join(directory, String(workspaceNumber));
      const isInPool = this.#acquiredPaths.has(path) || this.#idleWorkspaces.some((idle) => idle.path === path);
      if (isInPool || !claimWorkspace(path, owner)) continue;
      this.#acquiredPaths.add(path);
      return path;
    }
  }

  async #openWorkspace(worktree: Worktree): Promise<Workspace> {
    const { repository, launcher, settings, env, isSandboxed, tempDirectory, readOnly, onSlowSetup } = this.#options;
    const tmpDir = join(tempDirectory, `tmp-${basename(worktree.path)}`);
    mkdirSync(tmpDir, { recursive: true });
    const gitSettings: [string, string][] = [
      ...repository.getPushBlockingSettings(),
      ["core.excludesFile", worktree.excludesFile],
      ["commit.gpgSign", "false"],
      ["gc.auto", "0"],
    ];
    this.#packageCaches ??= isSandboxed ? ensurePackageCaches() : [];
    const gitDirectories = [worktree.gitDir, join(repository.commonDir, "objects"), join(repository.commonDir, "lfs")];
    const writable = [worktree.path, tmpDir, ...gitDirectories, ...this.#packageCaches, ...settings.writable];
    const shell = new Shell({
      resourceGroup: await launcher.openResourceGroup(),
      cwd: worktree.path,
      env: buildCommandEnvironment(
        { ...env, ...repository.identity },
        { workspacePath: worktree.path, tmpDir, limits: launcher.limits, gitSettings },
      ),
      sandbox: isSandboxed ? { writable, readOnly } : undefined,
      stallMs: settings.stallMs,
    });
    this.#includedPaths ??= listIncludedPaths(repository);
    return new Workspace({
      repository,
      worktree,
      shell,
      tmpDir,
      setupCommand: settings.setup,
      setupTimeoutMs: settings.deadlines.checkMs,
      includedPaths: await this.#includedPaths,
      onSlowSetup,
    });
  }
}

/** Returns the path of each workspace in `directory`, including one of which only the owner file exists. */
export function listWorkspaces(directory: string): string[] {
  const names = (ignoreMissing(() => readdirSync(directory)) ?? []).flatMap((entry) => /^\d+/.exec(entry) ?? []);
  return [...new Set(names)].map((name) => join(directory, name));
}

export function readWorkspaceOwner(workspacePath: string): string | undefined {
  return ignoreMissing(() => readFileSync(getOwnerFile(workspacePath), "utf8"));
}

/** Returns false if another owner has claimed `workspacePath`. */
export function claimWorkspace(workspacePath: string, owner: string): boolean {
  try {
    writeFileSync(getOwnerFile(workspacePath), owner, { flag: "wx", mode: 0o600 });
    return true;
  } catch (error) {
    if (hasErrorCode(error, "EEXIST")) return readWorkspaceOwner(workspacePath) === owner;
    throw error;
  }
}

function getOwnerFile(workspacePath: string): string {
  return `${workspacePath}.owner`;
}
