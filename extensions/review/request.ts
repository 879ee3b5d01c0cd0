/** Builds a ReviewRequest from the arguments of /review, or from its picker. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { UserError } from "../../orchestrator/system/errors.ts";
import { toSingleLine } from "../../orchestrator/system/text.ts";
import { splitArguments } from "../shared/slash-commands.ts";
import { readGitLines, resolveDefaultBranch, runGit } from "./repository.ts";
import { getReviewSettings } from "./state.ts";

export type ReviewTarget =
  | { readonly kind: "uncommitted" }
  | { readonly kind: "branch" | "commit" | "pr"; readonly ref: string }
  | { readonly kind: "folder"; readonly paths: readonly string[] };

export interface ReviewRequest {
  readonly target: ReviewTarget;
  readonly extraInstructions: string;
  readonly shouldFix: boolean;
  readonly isInPlace: boolean;
}

const USAGE =
  "Usage: /review [uncommitted | branch <base> | commit <ref> | pr <number|url> | folder <paths>] [--fix] [--here] [--extra <text>]";

const TARGET_LABELS: Readonly<Record<ReviewTarget["kind"], string>> = {
  uncommitted: "Uncommitted changes",
  branch: "This branch against another",
  commit: "A commit",
  pr: "A pull request",
  folder: "Directories or files",
};

/** Returns undefined if the user cancels. */
export async function resolveReviewRequest(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  args: string,
): Promise<ReviewRequest | undefined> {
  const [, optionText = "", extraText = ""] = /^(.*?)(?:(?:^|\s)--extra(?:[=\s](.*))?)?$/s.exec(args) ?? [];
  const tokens = splitArguments(optionText);
  const [kindArgument, ...targetArguments] = tokens.filter((token) => token !== "--fix" && token !== "--here");
  const kind = kindArgument ?? (ctx.hasUI ? await promptForTargetKind(pi, ctx) : await detectTargetKind(ctx.cwd));
  if (kind === undefined) return undefined;
  const values = targetArguments.length > 0 || !ctx.hasUI ? targetArguments : await promptForTargetArguments(ctx, kind);
  if (values === undefined) return undefined;

  const target = await resolveReviewTarget(ctx.cwd, kind, values);
  if (kind === "commit" && tokens.includes("--fix")) {
    throw new UserError("--fix cannot modify an existing commit. Use /review branch <parent commit> --fix.");
  }
  const shouldFix =
    kind !== "commit" && (tokens.includes("--fix") || getReviewSettings(ctx).loopFixingEnabled === true);
  return { target, extraInstructions: extraText.trim(), shouldFix, isInPlace: tokens.includes("--here") };
}

async function resolveReviewTarget(cwd: string, kind: string, values: readonly string[]): Promise<ReviewTarget> {
  const [ref] = values;
  if (values.some((value) => value.startsWith("-"))) throw new UserError(USAGE);
  if (kind === "uncommitted" && ref === undefined) return { kind };
  if (kind === "folder" && ref !== undefined) return { kind, paths: values };
  if (values.length > 1) throw new UserError(USAGE);
  if (kind === "commit") return { kind, ref: ref ?? "HEAD" };
  if (kind === "branch") return { kind, ref: ref ?? (await resolveDefaultBranch(cwd)) ?? "main" };
  if (kind === "pr" && ref !== undefined) return { kind, ref: ref.replace(/^#/, "") };
  throw new UserError(USAGE);
}

async function detectTargetKind(cwd: string): Promise<ReviewTarget["kind"]> {
  if (await runGit(cwd, "status", "--porcelain")) return "uncommitted";
  const defaultBranch = await resolveDefaultBranch(cwd);
  return defaultBranch && (await runGit(cwd, "rev-list", "-1", `${defaultBranch}..HEAD`, "--")) ? "branch" : "commit";
}

async function promptForTargetKind(pi: ExtensionAPI, ctx: ExtensionContext): Promise<string | undefined> {
  const suggestedLabel = TARGET_LABELS[await detectTargetKind(ctx.cwd)];
  for (;;) {
    const settings = getReviewSettings(ctx);
    const fixLoopLabel = `Fix and review again until clean: ${settings.loopFixingEnabled ? "on" : "off"}`;
    const instructionsLabel = `Instructions for every review: ${toSingleLine(settings.customInstructions || "none", 40)}`;
    const choice = await ctx.ui.select("Review", [
      ...new Set([suggestedLabel, ...Object.values(TARGET_LABELS)]),
      fixLoopLabel,
      instructionsLabel,
    ]);
    if (choice === fixLoopLabel) {
      pi.appendEntry("review-settings", { ...settings, loopFixingEnabled: !settings.loopFixingEnabled });
    } else if (choice === instructionsLabel) {
      const customInstructions = await ctx.ui.editor("Instructions for every review", settings.customInstructions);
      if (customInstructions !== undefined) pi.appendEntry("review-settings", { ...settings, customInstructions });
    } else return Object.entries(TARGET_LABELS).find(([, label]) => label === choice)?.[0];
  }
}

async function promptForTargetArguments({ cwd, ui }: ExtensionContext, kind: string): Promise<string[] | undefined> {
  const selectRef = async (title: string, lines: readonly string[]): Promise<string[] | undefined> =>
    (await ui.select(title, [...new Set(lines.map((line) => toSingleLine(line, 100)))]))?.split(" ", 1);
  switch (kind) {
    case "branch": {
      const format = "--format=%(if)%(HEAD)%(then)%(else)%(refname:short)%(end)";
      const otherBranches = await readGitLines(
        cwd,
        "for-each-ref",
        "--count=15",
        "--sort=-committerdate",
        format,
        "refs/heads",
      );
      const defaultBranch = await resolveDefaultBranch(cwd);
      return selectRef("Compare with", defaultBranch ? [defaultBranch, ...otherBranches] : otherBranches);
    }
    case "commit":
      return selectRef("Commit", await readGitLines(cwd, "log", "-15", "--no-show-signature", "--format=%h %s"));
    case "pr":
    case "folder": {
      const text = await ui.input(kind === "pr" ? "Number or URL of the pull request" : TARGET_LABELS.folder);
      return text ? splitArguments(text) : undefined;
    }
    default:
      return [];
  }
}
