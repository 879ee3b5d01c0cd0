/** Rejects a submission whose report or change set is invalid, before any command runs. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { ChangeSet } from "../git/worktree.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import type { AttemptFailure, Submission } from "./submission.ts";

const CONFLICT_MARKER = /^(<{7}|>{7}) [0-9a-f]{40,}(:.*)?\r?$/m;

export async function validateSubmission(
  { report, workspace, repairs }: Submission,
  changeSet: ChangeSet | undefined,
): Promise<AttemptFailure | undefined> {
  if (report.status === "blocked") return { kind: "blocked", reason: report.summary, feedback: "" };
  if (report.status === "too_big")
    return { kind: "too_big", reason: `it is too big: ${toSingleLine(report.summary, 300)}`, feedback: "" };

  const paths = changeSet?.changes.map(({ path }) => path) ?? [];
  const gitlinks = changeSet?.changes.filter((change) => change.isSubmodule).map(({ path }) => path) ?? [];
  const submodules = formatList([...new Set([...gitlinks, ...(await workspace.worktree.listModifiedSubmodules())])]);
  if (submodules) {
    return createFailure(
      `it changed the submodule ${submodules}`,
      `${submodules} is a git repository of its own, and changes to it cannot land. Undo them, or report blocked.`,
    );
  }
  if (report.status === "no_change") {
    const feedback = `You reported no_change, but you changed ${formatList(paths)}. Report done to keep that, or undo it.`;
    return changeSet && createFailure("it reported no change, but changed files", feedback);
  }
  if (changeSet === undefined) {
    const ignored = formatList(await workspace.listChangedIgnoredFiles());
    const hint = ignored ? ` Git ignores ${ignored}, so that does not count.` : "";
    return createFailure(
      "it reported done, but changed nothing",
      `You reported done, but no file has changed.${hint} Make the change.`,
    );
  }
  if (!repairs.includes("conflict")) return undefined;
  const unresolved = formatList(paths.filter((path) => hasConflictMarkers(join(workspace.path, path))));
  if (unresolved === "") return undefined;
  return createFailure(
    `it left conflict markers in ${unresolved}`,
    `${unresolved} still has <<<<<<< or >>>>>>> lines. Edit them out.`,
  );
}

function createFailure(reason: string, feedback: string): AttemptFailure {
  return { kind: "unfit", reason, feedback };
}

function hasConflictMarkers(path: string): boolean {
  try {
    return CONFLICT_MARKER.test(readFileSync(path, "latin1"));
  } catch {
    return false;
  }
}
