/** Reads a todo's changes from its workspace, its snapshot ref or its landed commit. */
import { copyFile, mkdtempDisposable, stat, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Repository } from "../git/repository.ts";
import { Worktree } from "../git/worktree.ts";
import type { TodoState } from "../journal/todo-state.ts";
import { getInheritedEnvironment } from "../process/environment.ts";
import { sanitizeText, truncateMiddle } from "../system/text.ts";

export interface TodoDiff {
  /** The location of the changes, such as "landed as 1a2b3c4d". */
  readonly source: string;
  /** Sanitized text: the diffstat, then the patch. */
  readonly text: string;
}

const MAX_DIFF_CHARS = 500_000;
const DIFF_FLAGS = ["--patch-with-stat", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color"];

/** Returns undefined if there are no changes, or `clean` removed them. Modifies neither the workspace nor its index. */
export async function readTodoDiff(
  checkout: string,
  { closed, workspace, snapshot }: TodoState,
): Promise<TodoDiff | undefined> {
  const repository = await Repository.open(checkout, getInheritedEnvironment(checkout));
  const readCommitDiff = (commit: string): Promise<string | undefined> =>
    repository.git.tryRun(["diff", ...DIFF_FLAGS, `${commit}^`, commit, "--"]);
  const createDiff = (source: string, text: string | undefined): TodoDiff | undefined =>
    text ? { source, text: sanitizeText(truncateMiddle(text, MAX_DIFF_CHARS)) } : undefined;

  if (closed)
    return closed.commit
      ? createDiff(`landed as ${closed.commit.slice(0, 8)}`, await readCommitDiff(closed.commit))
      : undefined;
  const worktree = workspace && Worktree.find(repository, workspace.path);
  if (workspace && worktree) return createDiff("in its workspace", await readWorkspaceDiff(worktree, workspace.base));
  return snapshot && createDiff(`saved at ${snapshot.ref}`, await readCommitDiff(snapshot.commit));
}

/** `git diff` omits untracked files, so they are added to a temporary copy of the index. */
async function readWorkspaceDiff(worktree: Worktree, base: string): Promise<string | undefined> {
  await using temporaryDirectory = await mkdtempDisposable(join(tmpdir(), "pi-swarm-diff-"));
  const indexPath = join(worktree.gitDir, "index");
  const indexCopyPath = join(temporaryDirectory.path, "index");
  const { mtime } = await stat(indexPath);
  await copyFile(indexPath, indexCopyPath);
  // Git uses the index's mtime to detect files that were modified in the same instant ("racy git"), so preserve it.
  await utimes(indexCopyPath, mtime, mtime);
  const git = worktree.git.withOptions({
    env: { GIT_INDEX_FILE: indexCopyPath },
    flags: ["-c", "core.splitIndex=false"],
  });
  await git.runUnchecked(["add", "--intent-to-add", "--ignore-errors", "--all"]);
  return await git.tryRun(["diff", ...DIFF_FLAGS, base, "--"]);
}
