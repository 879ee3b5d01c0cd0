/** Commits the current state of the user's working tree without modifying its index, its files or any branch. */
import { cpSync, lstatSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { formatCount } from "../system/text.ts";
import type { Repository } from "./repository.ts";
import { DEFAULT_EXCLUDES } from "./worktree.ts";

export interface TreeSnapshot {
  /** Equals HEAD if the working tree has no changes. */
  readonly commit: string;
  /** Untracked files larger than `MAX_UNTRACKED_BYTES`, which are not in `commit`. */
  readonly omittedPaths: readonly string[];
}

/** Model weights and data sets are often untracked, and their objects would remain in .git for weeks. */
const MAX_UNTRACKED_BYTES = 16 * 2 ** 20;
const MAX_UNTRACKED_FILES = 20_000;

/** `temporaryDirectory` must be private to the caller: the temporary index is written there. */
export async function snapshotWorkingTree(repository: Repository, temporaryDirectory: string): Promise<TreeSnapshot> {
  const { checkout } = repository;
  const head = await repository.resolveCommit("HEAD");
  if (head === undefined) throw new UserError(`${checkout} has no commit yet. Make the first one, then try again.`);
  const indexFile = join(temporaryDirectory, "snapshot-index");
  const userIndexFile = resolve(checkout, await repository.git.run(["rev-parse", "--git-path", "index"]));
  // Preserve the mtime: git trusts an index entry's cached stat data only if it is older than the index file.
  ignoreMissing(() => cpSync(userIndexFile, indexFile, { preserveTimestamps: true }));
  const git = repository.git.withOptions({ env: { GIT_INDEX_FILE: indexFile } });
  try {
    await git.run(["add", "--update"]);
    const excludes = DEFAULT_EXCLUDES.map((pattern) => `--exclude=${pattern}`);
    const listedPaths = await git.runAndSplit(["ls-files", "-z", "--others", "--exclude-standard", ...excludes]);
    // A nested repository is listed as a directory, with a trailing slash.
    const untracked = listedPaths.filter((path) => !path.endsWith("/") && !path.startsWith(".pi/todos/"));
    if (untracked.length > MAX_UNTRACKED_FILES) {
      const fileCount = formatCount(untracked.length, "untracked file");
      throw new UserError(`${checkout} has ${fileCount}, too many to snapshot. Add their directories to .gitignore.`);
    }
    const readSizeBytes = (path: string): number => ignoreMissing(() => lstatSync(join(checkout, path)).size) ?? 0;
    const { included = [], omitted = [] } = Object.groupBy(untracked, (path) =>
      readSizeBytes(path) > MAX_UNTRACKED_BYTES ? "omitted" : "included",
    );
    const input = included.map((path) => `${path}\0`).join("");
    await git.run(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], { input });
    const tree = await git.run(["write-tree"]);
    const isUnchanged = tree === (await git.run(["rev-parse", `${head}^{tree}`]));
    return {
      commit: isUnchanged ? head : await repository.createUnsignedCommit(tree, head, "Uncommitted changes\n"),
      omittedPaths: omitted,
    };
  } finally {
    rmSync(indexFile, { force: true });
  }
}
