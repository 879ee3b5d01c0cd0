/** A git worktree outside the checkout. Its HEAD is always detached, so commits made in it never move a branch. */
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { ignoreMissing } from "../system/errors.ts";
import { expandHome } from "../system/paths.ts";
import type { Git } from "./git.ts";
import type { Repository } from "./repository.ts";

export interface PathChange {
  readonly path: string;
  /** Added, modified, deleted, or changed in type. */
  readonly status: "A" | "M" | "D" | "T";
  readonly isSubmodule: boolean;
}

/** All changes in a worktree, as one commit whose parent is `base`. */
export interface ChangeSet {
  readonly base: string;
  readonly tree: string;
  readonly commit: string;
  readonly changes: readonly PathChange[];
}

/**
 * Git cannot add some paths, such as a nested repository without commits. `complete` throws on such a path, and `best
 * effort` omits it.
 */
export type SnapshotMode = "complete" | "best effort";

export interface SnapshotRequest {
  readonly base: string;
  readonly ref: string;
  readonly message: string;
  /** Directories whose changes are omitted. */
  readonly excludedPaths: readonly string[];
  /** The default is `complete`. */
  readonly mode?: SnapshotMode | undefined;
}

/** Generated directories that are excluded even if the project's .gitignore does not list them. */
export const DEFAULT_EXCLUDES: readonly string[] = [
  "node_modules/",
  ".venv/",
  "__pycache__/",
  ".pytest_cache/",
  ".mypy_cache/",
  ".ruff_cache/",
];
/** Entries that a killed git process, or a child's unfinished rebase, leaves in the worktree's git directory. */
const STALE_STATE_PATHS = ["index.lock", "HEAD.lock", "rebase-merge", "rebase-apply", "sequencer"];
const SUBMODULE_MODE = "160000";

export class Worktree {
  readonly path: string;
  /** The worktree's git directory, under the repository's `worktrees/`. */
  readonly gitDir: string;
  readonly git: Git;
  readonly #repository: Repository;
  readonly #excludesFile: string;

  /**
   * Opens the worktree at `path`. If it is missing or incomplete, recreates it at `commit` with no files checked out.
   */
  static async open(repository: Repository, path: string, commit: string): Promise<Worktree> {
    const existing = Worktree.find(repository, path);
    if (existing) return existing;
    await Worktree.remove(repository, path);
    await repository.withWorktreeLock(() =>
      repository.git.run(["worktree", "add", "--force", "--force", "--detach", "--no-checkout", path, commit]),
    );
    const gitDir = resolve(path, readFileSync(join(path, ".git"), "utf8").replace("gitdir: ", "").trim());
    const worktree = new Worktree(repository, path, gitDir);
    worktree.setExcludedPaths([]);
    // This file marks the worktree as complete. It is outside the worktree, so a child cannot remove it.
    writeFileSync(`${path}.gitdir`, gitDir);
    return worktree;
  }

  static find(repository: Repository, path: string): Worktree | undefined {
    const gitDir = ignoreMissing(() => readFileSync(`${path}.gitdir`, "utf8"));
    const isComplete = gitDir && existsSync(path) && existsSync(join(gitDir, "pi-swarm-excludes"));
    return isComplete ? new Worktree(repository, path, gitDir) : undefined;
  }

  static async remove(repository: Repository, path: string): Promise<void> {
    rmSync(`${path}.gitdir`, { force: true });
    if (!existsSync(path)) return;
    await rm(path, { recursive: true, force: true });
    await repository.withWorktreeLock(() =>
      repository.git.runUnchecked(["worktree", "remove", "--force", "--force", path]),
    );
  }

  private constructor(repository: Repository, path: string, gitDir: string) {
    this.path = path;
    this.gitDir = gitDir;
    this.#repository = repository;
    this.#excludesFile = join(gitDir, "pi-swarm-excludes");
    const flags = [`--git-dir=${gitDir}`, `--work-tree=${path}`, "-c", `core.excludesFile=${this.#excludesFile}`];
    this.git = repository.git.withOptions({ cwd: path, flags });
  }

  get excludesFile(): string {
    return this.#excludesFile;
  }

  /** Ignores `paths`, in addition to the user's global excludes and `DEFAULT_EXCLUDES`. */
  setExcludedPaths(paths: readonly string[]): void {
    const userExcludesFile =
      this.#repository.getSetting("core.excludesFile") ??
      join(process.env.XDG_CONFIG_HOME || "~/.config", "git/ignore");
    const userExcludes = ignoreMissing(() => readFileSync(expandHome(userExcludesFile), "utf8")) ?? "";
    const patterns = paths.map((path) => `/${path.replace(/[\\*?[ ]/g, "\\$&")}`);
    writeFileSync(this.#excludesFile, [userExcludes, ...DEFAULT_EXCLUDES, ...patterns, ""].join("\n"));
  }

  /** Resets the files to `commit`. Ignored files, such as installed dependencies, are kept for the next attempt. */
  async checkOut(commit: string): Promise<void> {
    this.#removeStaleState();
    await this.git.run(["checkout", "--quiet", "--force", "--detach", commit]);
    await this.git.run(["clean", "--quiet", "-ffd"]);
    const gitFile = join(this.path, ".git");
    rmSync(gitFile, { recursive: true, force: true });
    writeFileSync(gitFile, `gitdir: ${this.gitDir}\n`);
    if (this.#hasSubmodules()) await this.#checkOutSubmodules();
  }

  /** Moves HEAD to `base` and keeps the files, so the checked-out commit becomes uncommitted changes. */
  async resetKeepingChanges(base: string): Promise<void> {
    await this.git.run(["reset", "--quiet", "--intent-to-add", base]);
  }

  /** Commits the current files to `ref`, ignoring the child's own commits. Undefined if nothing differs from `base`. */
  async saveSnapshot({ base, ref, message, excludedPaths, mode }: SnapshotRequest): Promise<ChangeSet | undefined> {
    this.#removeStaleState();
    const bestEffortResult =
      mode === "best effort" ? await this.git.runUnchecked(["add", "--all", "--ignore-errors"]) : undefined;
    // Exit code 1 means that paths were omitted. After any other failure the index is stale, and must not be committed.
    if (bestEffortResult?.exitCode !== 0 && bestEffortResult?.exitCode !== 1) await this.git.run(["add", "--all"]);
    const allChanges = parseChanges(await this.git.runAndSplit(["diff-index", "--cached", "--no-renames", "-z", base]));
    const changedExcludes = excludedPaths.filter((directory) =>
      allChanges.some(({ path }) => path.startsWith(`${directory}/`)),
    );
    if (changedExcludes.length > 0) await this.git.run(["reset", "--quiet", base, "--", ...changedExcludes]);
    const changes = allChanges.filter(
      ({ path }) => !changedExcludes.some((directory) => path.startsWith(`${directory}/`)),
    );
    if (changes.length === 0) return undefined;
    const tree = await this.git.run(["write-tree"]);
    const commit = await this.#repository.createUnsignedCommit(tree, base, message);
    await this.#repository.git.run(["update-ref", ref, commit]);
    return { base, tree, changes, commit };
  }

  /** Runs `action`, then undoes its changes to files that are not ignored. The worktree's index is not touched. */
  async preserveFiles<T>(action: () => Promise<T>): Promise<T> {
    const indexFile = join(this.gitDir, "pi-swarm-preserved-index");
    rmSync(`${indexFile}.lock`, { force: true });
    cpSync(join(this.gitDir, "index"), indexFile, { preserveTimestamps: true });
    const git = this.git.withOptions({ env: { GIT_INDEX_FILE: indexFile } });
    await git.runUnchecked(["add", "--all", "--ignore-errors"]);
    const tree = await git.tryRun(["write-tree"]);
    const result = await action();
    await git.runUnchecked(["add", "--all", "--ignore-errors"]);
    if (tree) await git.run(["read-tree", "--reset", "-u", tree]);
    return result;
  }

  /** Returns untracked paths. A fully untracked directory is one entry with a trailing slash. */
  listUntrackedPaths(kind: "ignored" | "not ignored"): Promise<string[]> {
    const ignoredFlags = kind === "ignored" ? ["--ignored"] : [];
    return this.git.runAndSplit(["ls-files", "-z", "--others", "--exclude-standard", "--directory", ...ignoredFlags]);
  }

  /** Returns the submodules that contain modified or untracked files. A snapshot does not include those changes. */
  async listModifiedSubmodules(): Promise<string[]> {
    if (!this.#hasSubmodules()) return [];
    const entries = await this.git.runAndSplit([
      "status",
      "--porcelain=v2",
      "-z",
      "--no-renames",
      "--ignore-submodules=none",
    ]);
    return entries.flatMap((entry) => /^1 .. S.(?:M.|.U) (?:\S+ ){5}(.*)$/s.exec(entry)?.[1] ?? []);
  }

  #hasSubmodules(): boolean {
    return existsSync(join(this.path, ".gitmodules"));
  }

  #removeStaleState(): void {
    for (const name of STALE_STATE_PATHS) rmSync(join(this.gitDir, name), { recursive: true, force: true });
  }

  /** Clones each submodule from the user's checkout, which needs no network and includes unpushed commits. */
  async #checkOutSubmodules(): Promise<void> {
    const pathEntries = await this.git.tryRun(["config", "-z", "--file", ".gitmodules", "--get-regexp", "\\.path$"]);
    const localSubmodules = (pathEntries ?? "").split("\0").flatMap((entry) => {
      const [key = "", path = ""] = entry.split("\n");
      const source = join(this.#repository.checkout, path);
      const name = key.slice(0, -".path".length);
      return path && existsSync(join(source, ".git"))
        ? [{ path, settings: [`${name}.url=${source}`, `${name}.active=true`] }]
        : [];
    });
    if (localSubmodules.length === 0) return;
    const settings = ["protocol.file.allow=always", ...localSubmodules.flatMap((submodule) => submodule.settings)];
    const flags = settings.flatMap((setting) => ["-c", setting]);
    const git = this.#repository.git.withOptions({ cwd: this.path, flags });
    const paths = localSubmodules.map((submodule) => submodule.path);
    await git.run(["submodule", "update", "--quiet", "--init", "--recursive", "--checkout", "--force", "--", ...paths]);
    await git.run(["submodule", "foreach", "--quiet", "--recursive", "git clean --quiet -ffd"]);
  }
}

/** Parses the NUL-separated fields of git's raw diff format: modes, hashes and status, then the path. */
function parseChanges(fields: readonly string[]): PathChange[] {
  const changes: PathChange[] = [];
  for (let index = 0; index < fields.length; index += 2) {
    const [, mode, , , status] = (fields[index] ?? "").split(" ");
    changes.push({
      path: fields[index + 1] ?? "",
      status: status as PathChange["status"],
      isSubmodule: mode === SUBMODULE_MODE,
    });
  }
  return changes;
}
