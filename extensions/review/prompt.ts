/** Builds the reviewer's prompt. It includes the diff, so the reviewer needs only read-only tools and no shell. */
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { REVIEW_RUBRIC } from "../../orchestrator/child/prompts/review-rubric.ts";
import { resolveAbsolutePath } from "../../orchestrator/edit/paths.ts";
import { UserError } from "../../orchestrator/system/errors.ts";
import { findUp, isWithin, requireCheckout } from "../../orchestrator/system/paths.ts";
import { formatCount, truncateMiddle } from "../../orchestrator/system/text.ts";
import { readText } from "../../orchestrator/system/text-file.ts";
import {
  fetchPullRequestDiff,
  readCommitDiff,
  readWorkingTreeDiff,
  resolveCommit,
  resolveGitPath,
  runGit,
} from "./repository.ts";
import type { ReviewRequest, ReviewTarget } from "./request.ts";
import { getReviewSettings } from "./state.ts";

const GUIDELINES_FILE_NAME = "REVIEW_GUIDELINES.md";
/** Limits an inline diff to about a third of the context window. The rest is for reading the surrounding code. */
const DIFF_CHARS_PER_CONTEXT_TOKEN = 1.2;

export async function buildReviewPrompt(
  ctx: ExtensionContext,
  { target, extraInstructions }: ReviewRequest,
): Promise<string> {
  const sections = [
    REVIEW_RUBRIC,
    readGuidelines(ctx.cwd),
    getReviewSettings(ctx).customInstructions,
    extraInstructions,
    await buildTargetSection(ctx, target),
  ];
  return sections.filter(Boolean).join("\n\n");
}

export function describeReviewTarget(target: ReviewTarget): string {
  switch (target.kind) {
    case "uncommitted":
      return "the uncommitted changes";
    case "branch":
      return `the changes since ${target.ref}`;
    case "commit":
      return `commit ${target.ref}`;
    case "pr":
      return `pull request ${target.ref}`;
    case "folder":
      return target.paths.join(", ");
  }
}

async function buildTargetSection(ctx: ExtensionContext, target: ReviewTarget): Promise<string> {
  const subject = describeReviewTarget(target);
  if (target.kind === "folder") {
    const missingPath = target.paths.find((path) => !existsSync(resolveAbsolutePath(ctx.cwd, path)));
    if (missingPath) throw new UserError(`${missingPath} does not exist. Put quotes around a path with spaces.`);
    return `Review the code as it stands in: ${subject}\nList and read the files first.`;
  }
  const diff = (await readTargetDiff(ctx.cwd, target)).trim();
  if (diff === "") throw new UserError(`There is nothing to review in ${subject}.`);
  const task = `Review ${subject}. Paths in the diff start at ${requireCheckout(ctx.cwd)}.`;
  if (diff.length <= (ctx.model?.contextWindow ?? 0) * DIFF_CHARS_PER_CONTEXT_TOKEN)
    return `${task}\n\n<diff>\n${diff}\n</diff>`;

  const diffPath = await resolveGitPath(ctx.cwd, "pi-review.diff");
  writeFileSync(diffPath, diff);
  const lines = diff.split("\n");
  const fileOffsets = lines.flatMap((line, lineIndex) =>
    line.startsWith("diff --git ") ? [`${lineIndex + 1}: ${line.slice(11)}`] : [],
  );
  const tableOfContents = truncateMiddle(fileOffsets.join("\n"), 4000);
  return `${task}\nThe diff has ${formatCount(lines.length, "line")}. Read it from ${diffPath}, a few hundred lines at a time. Its files start at these lines:\n${tableOfContents}`;
}

async function readTargetDiff(cwd: string, target: Exclude<ReviewTarget, { kind: "folder" }>): Promise<string> {
  switch (target.kind) {
    case "uncommitted":
      return readWorkingTreeDiff(cwd);
    case "branch":
      return readWorkingTreeDiff(cwd, await runGit(cwd, "merge-base", "HEAD", await resolveCommit(cwd, target.ref)));
    case "commit":
      return readCommitDiff(cwd, await resolveCommit(cwd, target.ref));
    case "pr": {
      const [diff, uncommittedFixes] = await Promise.all([
        fetchPullRequestDiff(cwd, target.ref),
        runGit(cwd, "diff", "--no-color", "--no-ext-diff", "HEAD", "--"),
      ]);
      return uncommittedFixes ? `${diff}\n\nFixes made since, on top of that:\n${uncommittedFixes}` : diff;
    }
  }
}

function readGuidelines(cwd: string): string | undefined {
  const directory = findUp(cwd, GUIDELINES_FILE_NAME);
  if (directory === undefined || !isWithin(requireCheckout(cwd), directory)) return undefined;
  return `This project's guidelines:\n${readText(join(directory, GUIDELINES_FILE_NAME)).trim()}`;
}
