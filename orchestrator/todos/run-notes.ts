/** Formats and parses the claims and notes that a run writes to todo files, which outlive the journal. */
import { sanitizeText, toSingleLine, truncateMiddle } from "../system/text.ts";
import type { Todo } from "./todo.ts";

export interface LandedCommit {
  readonly commit: string;
  readonly branch: string;
}

const CLAIM_PREFIX = "pi-swarm:";
const DONE_HEADING = "## Done";
const NOT_DONE_HEADING = "## Not done";
const LANDED_LINE = /^Landed as `([0-9a-f]{12,})` on `(swarm\/[0-9a-f]+)`\.$/gm;
export const MAX_SUMMARY_CHARS = 16_000;
const MAX_EVIDENCE_CHARS = 1500;

/** Identical for every run of an epic, so that a rerun recognizes the claims of a crashed run. */
export function formatClaim(epicId: string): string {
  return CLAIM_PREFIX + epicId;
}

/** Returns the id of the epic whose run made `claim`, or undefined if no run made it. */
export function parseClaimEpic(claim: string): string | undefined {
  return claim.startsWith(CLAIM_PREFIX) ? claim.slice(CLAIM_PREFIX.length) : undefined;
}

export function formatClosingNote(
  summary: string,
  warnings: readonly string[],
  landed: LandedCommit | undefined,
): string {
  const landedLine = landed && `Landed as \`${landed.commit.slice(0, 12)}\` on \`${landed.branch}\`.`;
  return joinParagraphs(
    DONE_HEADING,
    escapeNoteMarkers(summary),
    ...warnings.map((warning) => `Look at this: ${toSingleLine(warning)}.`),
    landedLine,
  );
}

export function formatFailureNote(
  reason: string,
  failures: readonly { why: string; evidence: string }[],
  ref: string | undefined,
): string {
  const evidence = truncateMiddle(failures.at(-1)?.evidence ?? "", MAX_EVIDENCE_CHARS);
  return joinParagraphs(
    NOT_DONE_HEADING,
    failures.length > 1
      ? failures.map((failure, index) => `- Attempt ${index + 1}: ${toSingleLine(failure.why)}`).join("\n")
      : escapeNoteMarkers(reason),
    evidence && sanitizeText(evidence).replace(/^/gm, "    "),
    ref && `The work is kept at \`${ref}\`.`,
  );
}

/** Returns the commit and branch of the todo's most recent landing. */
export function parseLandedCommit({ body }: Todo): LandedCommit | undefined {
  const [, commit, branch] =
    [...body.slice(Math.max(0, body.lastIndexOf(DONE_HEADING))).matchAll(LANDED_LINE)].at(-1) ?? [];
  return commit && branch ? { commit, branch } : undefined;
}

/** Returns the summary in the todo's closing note, or the whole body if it was closed manually. */
export function parseSummary({ body }: Todo): string {
  const headingIndex = body.lastIndexOf(DONE_HEADING);
  if (headingIndex < 0) return body;
  const note = body.slice(headingIndex + DONE_HEADING.length);
  return note.replace(LANDED_LINE, "").trim();
}

/** Prevents model output from being parsed as a note marker. */
function escapeNoteMarkers(text: string): string {
  return sanitizeText(text)
    .replace(/^Landed as/gm, "It landed as")
    .replaceAll(DONE_HEADING, "Done")
    .trim();
}

function joinParagraphs(...parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join("\n\n");
}
