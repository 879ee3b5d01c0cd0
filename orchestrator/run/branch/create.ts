/** Selects the commit from which an epic's branch continues, and rejects one that lacks files the todos need. */
import { readdirSync, rmSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { extractMentionedPaths, replacePath } from "../../child/prompts/task-prompt.ts";
import { containsChanges, getAttemptRefPrefix, getEpicBranch } from "../../git/history.ts";
import type { Repository } from "../../git/repository.ts";
import { ignoreMissing, UserError } from "../../system/errors.ts";
import { formatList } from "../../system/text.ts";
import type { TodoGraph } from "../../todos/graph.ts";
import { formatTodoId, isClosed } from "../../todos/todo.ts";
import { findMissingCommits, listPrerequisiteTodos } from "./history.ts";

export interface BranchPlan {
  readonly branch: string;
  /** Undefined if the branch does not exist yet. */
  readonly currentTip: string | undefined;
  /** The commit from which the run continues. */
  readonly tip: string;
  /** The branch of the user's checkout. */
  readonly target: string | undefined;
  readonly description: string;
}

const FROM_HINT = "Or pass `--from HEAD` to go ahead without.";

/** `from` is the value of `--from`. This function changes nothing. */
export async function planBranch(
  repository: Repository,
  graph: TodoGraph,
  epicId: string,
  from: string | undefined,
): Promise<BranchPlan> {
  const branch = getEpicBranch(epicId);
  const [head, currentTip, target] = await Promise.all([
    repository.resolveCommit(from ?? "HEAD"),
    repository.resolveCommit(`refs/heads/${branch}`),
    repository.git.tryRun(["symbolic-ref", "--quiet", "--short", "HEAD"]),
  ]);
  if (head === undefined && from !== undefined)
    throw new UserError(`--from ${from} names no commit. See \`git branch --all\`.`);
  if (head === undefined) throw new UserError("This repository has no commit yet. Make one, then run again.");
  const createPlan = (tip: string, explanation: string): BranchPlan => ({
    branch,
    currentTip,
    tip,
    target,
    description: `${branch}, ${explanation} (${tip.slice(0, 8)})`,
  });
  const origin = from ?? target ?? "HEAD";

  if (currentTip !== undefined) {
    const canMove = head !== currentTip && !repository.findWorktreeForRef(`refs/heads/${branch}`);
    return canMove && (await containsChanges(repository, head, currentTip))
      ? createPlan(head, `going on from ${origin}, which holds its work`)
      : createPlan(currentTip, "going on from its tip");
  }
  if ((await repository.resolveCommit("refs/heads/swarm")) !== undefined) {
    throw new UserError(
      `git cannot make ${branch} beside a branch called swarm. Rename that: \`git branch -m swarm other\`.`,
    );
  }
  if (from === undefined) {
    await Promise.all([
      assertContainsPrerequisites(repository, graph, epicId, head),
      assertNoUncommittedInputs(repository, graph, epicId),
    ]);
  }
  return createPlan(head, `new from ${origin}`);
}

/** Creates or moves the branch. The caller holds the epic's lock, so any lock file on the epic's refs is stale. */
export async function openBranch(repository: Repository, epicId: string, plan: BranchPlan): Promise<void> {
  const { branch, currentTip, tip } = plan;
  const refsDirectory = join(repository.commonDir, getAttemptRefPrefix(epicId));
  const lockNames = (ignoreMissing(() => readdirSync(refsDirectory)) ?? []).filter((name) => name.endsWith(".lock"));
  for (const name of lockNames) rmSync(join(refsDirectory, name), { force: true });
  rmSync(join(repository.commonDir, `refs/heads/${branch}.lock`), { force: true });
  if (tip !== currentTip)
    await repository.git.run(["update-ref", "-m", "pi-swarm", `refs/heads/${branch}`, tip, currentTip ?? ""]);
}

async function assertContainsPrerequisites(
  repository: Repository,
  graph: TodoGraph,
  epicId: string,
  head: string,
): Promise<void> {
  const missing = await findMissingCommits(repository, head, listPrerequisiteTodos(graph, epicId));
  const branch = (missing.find((landed) => landed.branch === getEpicBranch(epicId)) ?? missing[0])?.branch;
  if (branch === undefined) return;
  const affected = missing.filter((landed) => landed.branch === branch);
  const todoNames = affected.map(({ id }) => formatTodoId(id));
  const names = formatList(todoNames, 20);
  if ((await repository.resolveCommit(`refs/heads/${branch}`)) !== undefined) {
    throw new UserError(
      `The work of ${names} is on ${branch}, and HEAD lacks it. Run \`git merge ${branch}\` first, or pass \`--from ${branch}\`. ${FROM_HINT}`,
    );
  }
  const newest = await repository.git.tryRun(["merge-base", "--independent", ...affected.map(({ commit }) => commit)]);
  const fixPrefix = newest ? `Restore it with \`git branch ${branch} ${newest.slice(0, 12)}\`, or have` : "Have";
  throw new UserError(
    `The branch ${branch} is gone, and with it the work of ${names}. ${fixPrefix} them done again with \`pi-swarm todo reopen\`. ${FROM_HINT}`,
  );
}

/** Rejects modified tracked files, and untracked files that a todo mentions. */
async function assertNoUncommittedInputs(
  { git, checkout }: Repository,
  graph: TodoGraph,
  epicId: string,
): Promise<void> {
  const flags = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=untracked"];
  const status = await git.runAndSplit(["status", ...flags]);
  const todoDirectory = process.env.PI_TODO_PATH && relative(checkout, resolve(process.env.PI_TODO_PATH));
  const entries = status.filter((entry) => !/(^...|\/)\.pi\//.test(entry) && !entry.startsWith(`${todoDirectory}/`, 3));
  const modifiedPaths = entries.filter((entry) => !entry.startsWith("??")).map((entry) => entry.slice(3));
  if (modifiedPaths.length > 0) {
    throw new UserError(
      `Children start from HEAD, and would miss your changes to ${formatList(modifiedPaths)}. Commit or stash them. ${FROM_HINT}`,
    );
  }
  const untrackedPaths = new Set(entries.map((entry) => entry.slice(3)));
  if (untrackedPaths.size === 0) return;
  const mentionedPaths = [...graph.getAncestors(epicId), ...graph.getSubtree(epicId)]
    .filter((todo) => !isClosed(todo))
    .flatMap(({ title, body, verify = "" }) =>
      extractMentionedPaths(replacePath(`${title}\n${body}\n${verify}`, checkout, ".")),
    );
  const missingPaths = [...new Set(mentionedPaths).intersection(untrackedPaths)];
  if (missingPaths.length > 0) {
    throw new UserError(
      `The todos name ${formatList(missingPaths)}, which git does not track, so children would not see it. Commit it. ${FROM_HINT}`,
    );
  }
}
