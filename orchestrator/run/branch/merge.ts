/** `--merge`: fast-forwards the user's checkout to a checked commit that contains the epic's branch. */
import type { Repository } from "../../git/repository.ts";
import { formatList, toSingleLine } from "../../system/text.ts";
import type { AttemptFailure } from "../../verification/submission.ts";

export interface CheckoutMergeRequest {
  readonly branch: string;
  readonly tip: string;
  /** The branch that the checkout was on when the run started. */
  readonly target: string | undefined;
  /** Checks a merge commit. It is not called for a fast-forward to `tip`. */
  checkCommit(commit: string): Promise<AttemptFailure | undefined>;
}

export type CheckoutMergeResult =
  | { readonly kind: "merged"; readonly target: string; readonly commit: string }
  | { readonly kind: "up to date" }
  | { readonly kind: "refused"; readonly reason: string };

export async function mergeIntoCheckout(
  repository: Repository,
  { branch, tip, target, checkCommit }: CheckoutMergeRequest,
): Promise<CheckoutMergeResult> {
  const currentBranch = await repository.git.tryRun(["symbolic-ref", "--quiet", "--short", "HEAD"]);
  const head = await repository.resolveCommit("HEAD");
  if (target === undefined || head === undefined || currentBranch !== target)
    return { kind: "refused", reason: "the checkout is not on the branch that the run started from" };
  if (await repository.isAncestor(tip, head)) return { kind: "up to date" };

  let commit = tip;
  if (!(await repository.isAncestor(head, tip))) {
    const { tree, conflicts } = await repository.mergeCommits(head, tip);
    if (conflicts.length > 0)
      return { kind: "refused", reason: `it conflicts with ${target} in ${formatList(conflicts)}` };
    commit = await repository.createCommit(tree, [head, tip], `Merge branch '${branch}'\n`);
    const failure = await checkCommit(commit);
    if (failure) return { kind: "refused", reason: `merged with ${target}, ${failure.reason}` };
  }
  const flags = ["--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"];
  const { exitCode, stderr } = await repository.git.runUnchecked(["merge", ...flags, commit]);
  return exitCode === 0 ? { kind: "merged", target, commit } : { kind: "refused", reason: toSingleLine(stderr, 300) };
}
