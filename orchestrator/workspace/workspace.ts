/** A workspace: a git worktree, the project's installed dependencies, and the shell that runs commands in it. */
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import type { Worktree } from "../git/worktree.ts";
import type { Shell } from "../process/shell.ts";
import { DEPENDENCY_DIRECTORY, DependencyInstaller, type DependencyInstallerOptions } from "./dependency-installer.ts";
import { copyToWorkspace } from "./included-files.ts";

export { SetupError } from "./dependency-installer.ts";

export interface WorkspaceOptions extends DependencyInstallerOptions {
  readonly tmpDir: string;
}

/** Caches that tools write at run time and regenerate from the sources. They do not count as changes by a child. */
const TOOL_CACHE = /(^|\/)(\.cache|\.vite(-temp|st)?|\.tmp|__pycache__|\.pytest_cache)\/|(^|\/)\.venv\/\.lock$/;
const PATHS_PER_FIND = 500;

export class Workspace {
  readonly path: string;
  readonly worktree: Worktree;
  readonly shell: Shell;
  readonly tmpDir: string;
  readonly #options: WorkspaceOptions;
  readonly #dependencyInstaller: DependencyInstaller;
  /** Exists from the start of a child until the next reset. Ignored files that are newer were written by the child. */
  readonly #childStartMarkerFile: string;
  #hasRemovedStaleCopies = false;

  constructor(options: WorkspaceOptions) {
    this.#options = options;
    this.worktree = options.worktree;
    this.shell = options.shell;
    this.tmpDir = options.tmpDir;
    this.path = this.worktree.path;
    this.#dependencyInstaller = new DependencyInstaller(options);
    this.#childStartMarkerFile = join(this.worktree.gitDir, "pi-swarm-handed-over");
  }

  /**
   * Checks out `commit`, installs its dependencies, and removes everything else that a child wrote.
   * Returns the ignored files that it removed. Throws a SetupError when the dependencies cannot be installed.
   */
  async reset(commit: string, signal: AbortSignal): Promise<string[]> {
    const isNew = !existsSync(join(this.worktree.gitDir, "index"));
    const pendingCheckout = this.worktree.checkOut(commit);
    await (isNew ? this.#dependencyInstaller.reportIfSlow("checking out the files", pendingCheckout) : pendingCheckout);
    const removedPaths = await this.#removeChangedIgnoredFiles();
    const { repository, includedPaths } = this.#options;
    if (!this.#hasRemovedStaleCopies) for (const path of includedPaths) await this.#removePath(path);
    this.#hasRemovedStaleCopies = true;
    await copyToWorkspace(repository.checkout, this.path, includedPaths, signal);
    await this.#dependencyInstaller.ensureInstalled(commit, signal);
    return removedPaths;
  }

  /** Records the time after which changes to ignored files are attributed to a child. */
  recordChildStart(): void {
    if (!existsSync(this.#childStartMarkerFile)) writeFileSync(this.#childStartMarkerFile, "");
  }

  /** Returns the ignored files that a child has created or modified. They are never committed. */
  async listChangedIgnoredFiles(): Promise<string[]> {
    const markerFile = this.#childStartMarkerFile;
    if (!existsSync(markerFile)) return [];
    const entries = (await this.worktree.listUntrackedPaths("ignored")).map((entry) => `./${entry.replace(/\/$/, "")}`);
    // pnpm and uv hard-link one file into every workspace, and each new link updates its ctime. The ctime is therefore
    // compared only for files with one link.
    const changedFileExpression = ["(", "-newer", markerFile, "-o", "-links", "1", "-cnewer", markerFile, ")"];
    const files = new Set<string>();
    for (let offset = 0; offset < entries.length; offset += PATHS_PER_FIND) {
      const args = [
        ...entries.slice(offset, offset + PATHS_PER_FIND),
        "!",
        "-type",
        "d",
        ...changedFileExpression,
        "-print0",
      ];
      const { stdout } = await execa("find", args, { cwd: this.path, reject: false });
      for (const file of stdout.split("\0").filter(Boolean)) files.add(file.slice(2));
    }
    return [...files].filter((file) => !TOOL_CACHE.test(file));
  }

  async #removeChangedIgnoredFiles(): Promise<string[]> {
    const files = await this.listChangedIgnoredFiles();
    this.#dependencyInstaller.invalidateOutputs(files);
    const paths = [...new Set(files.map((file) => DEPENDENCY_DIRECTORY.exec(file)?.[1] ?? file))];
    for (const path of paths) await this.#removePath(path);
    for (const directory of new Set(paths.map(dirname))) await this.#removeEmptyDirectories(directory);
    rmSync(this.#childStartMarkerFile, { force: true });
    return paths;
  }

  #removePath(path: string): Promise<void> {
    return rm(join(this.path, path), { recursive: true, force: true });
  }

  /** Removes `directory` and its ancestors while they are empty. A leftover directory could make a check pass. */
  async #removeEmptyDirectories(directory: string): Promise<void> {
    if (directory === ".") return;
    await rmdir(join(this.path, directory)).then(
      () => this.#removeEmptyDirectories(dirname(directory)),
      () => {},
    );
  }
}
