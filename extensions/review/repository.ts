/** Runs git and gh for a review. Only checkOutPullRequest() modifies the working tree or the index. */
import { copyFileSync, mkdtempDisposableSync, statSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { ignoreMissing, UserError } from "../../orchestrator/system/errors.ts";
import { toSingleLine } from "../../orchestrator/system/text.ts";

const MAX_OUTPUT_MB = 32;
const PLAIN_DIFF_FLAGS = ["--no-color", "--no-ext-diff", "--no-relative"];

export function runGit(cwd: string, ...args: string[]): Promise<string> {
  return runProgram(cwd, "git", args);
}

export async function readGitLines(cwd: string, ...args: string[]): Promise<string[]> {
  return (await runGit(cwd, ...args)).split("\n").filter(Boolean);
}

export async function resolveDefaultBranch(cwd: string): Promise<string | undefined> {
  const format = "--format=%(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)";
  for (const ref of ["remotes/origin/HEAD", "heads/main", "heads/master"]) {
    const [name] = await readGitLines(cwd, "for-each-ref", format, `refs/${ref}`);
    if (name) return name;
  }
  return undefined;
}

export async function resolveCommit(cwd: string, ref: string): Promise<string> {
  return runGit(cwd, "rev-parse", "--verify", `${ref}^{commit}`).catch(() => {
    throw new UserError(`There is no branch or commit "${ref}" in this repository. Check the name, or fetch it.`);
  });
}

export function readCommitDiff(cwd: string, commit: string): Promise<string> {
  return runGit(cwd, "show", ...PLAIN_DIFF_FLAGS, "--diff-merges=first-parent", commit, "--");
}

/** Returns the diff from `base` (default: HEAD) to the working tree, including untracked files. */
export async function readWorkingTreeDiff(cwd: string, base?: string): Promise<string> {
  const baseRevision =
    base ?? (await resolveCommit(cwd, "HEAD").catch(() => runGit(cwd, "hash-object", "-t", "tree", "/dev/null")));
  const indexPath = await resolveGitPath(cwd, "index");
  using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), "pi-review-"));
  const env = { GIT_INDEX_FILE: join(temporaryDirectory.path, "index") };
  ignoreMissing(() => {
    copyFileSync(indexPath, env.GIT_INDEX_FILE);
    // Preserve the mtime: git trusts the cached stat data of any file that is older than the index.
    utimesSync(env.GIT_INDEX_FILE, new Date(), statSync(indexPath).mtime);
  });
  await runProgram(cwd, "git", ["add", "--intent-to-add", "--", ":/"], env);
  return await runProgram(cwd, "git", ["diff", ...PLAIN_DIFF_FLAGS, baseRevision, "--"], env);
}

export async function resolveGitPath(cwd: string, name: string): Promise<string> {
  return resolve(cwd, await runGit(cwd, "rev-parse", "--git-path", name));
}

/** Passes `ref` to gh unparsed, so that a URL can refer to another repository. */
export function fetchPullRequestDiff(cwd: string, ref: string): Promise<string> {
  return runProgram(cwd, "gh", ["pr", "diff", ref, "--color=never"]);
}

/** Checks out the pull request `ref`. Returns the previous branch name, or the commit if HEAD was detached. */
export async function checkOutPullRequest(cwd: string, ref: string): Promise<string> {
  if (await hasTrackedChanges(cwd)) {
    throw new UserError(
      `Checking out pull request ${ref} requires a clean working tree. Commit or stash your changes.`,
    );
  }
  const formerHead = (await runGit(cwd, "branch", "--show-current")) || (await resolveCommit(cwd, "HEAD"));
  await runProgram(cwd, "gh", ["pr", "checkout", ref]);
  return formerHead;
}

export async function hasTrackedChanges(cwd: string): Promise<boolean> {
  return (await runGit(cwd, "status", "--porcelain", "--untracked-files=no")) !== "";
}

async function runProgram(cwd: string, program: string, args: string[], env?: Record<string, string>): Promise<string> {
  const result = await execa(program, args, {
    cwd,
    env,
    reject: false,
    stdin: "ignore",
    maxBuffer: MAX_OUTPUT_MB * 1e6,
  });
  if (!result.failed) return result.stdout;
  if (result.code === "ENOENT") throw new UserError(`This review requires ${program}. Install it and add it to PATH.`);
  if (result.isMaxBuffer)
    throw new UserError(
      `The output of ${program} ${args[0]} exceeds ${MAX_OUTPUT_MB} MB. Review a subset of the changes.`,
    );
  throw new UserError(
    `${program} ${args[0]} failed: ${toSingleLine(result.stderr || `exit code ${result.exitCode}`, 400)}`,
  );
}
