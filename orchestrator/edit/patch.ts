/** Parses the Codex patch format. */
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";

export interface HunkLine {
  readonly prefix: " " | "-" | "+";
  readonly text: string;
}

export interface Hunk {
  /** The text after each `@@`, outermost first. The hunk is searched for after these lines. */
  readonly anchors: string[];
  readonly lines: HunkLine[];
  isAtEnd: boolean;
}

export type PatchOperation =
  | { readonly kind: "add"; readonly path: string; readonly text: string }
  | { readonly kind: "delete"; readonly path: string }
  | { readonly kind: "update"; readonly path: string; readonly hunks: readonly Hunk[]; readonly moveTo?: string };

interface PatchSection {
  readonly action: string;
  readonly path: string;
  readonly body: string[];
}

const FILE_HEADER = /^\*\*\* (Add|Delete|Update) File:\s*(\S.*)$/i;
const MOVE_HEADER = /^\*\*\* Move to:\s*(\S.*)$/i;
const UNIFIED_HEADER = /^@@ -\d+(,\d+)? \+\d+(,\d+)? @@.*/;
const EXAMPLE_PATCH =
  "*** Begin Patch\n*** Update File: app.py\n@@\n unchanged line\n-old line\n+new line\n*** End Patch";

/** `path` is the target file of a patch that has hunks but no file header. */
export function parsePatch(patch: string, path?: string): PatchOperation[] {
  const sections: PatchSection[] = [];
  for (const line of extractPatchLines(patch)) {
    const [, action, headerPath] = FILE_HEADER.exec(line) ?? [];
    if (action && headerPath) sections.push({ action: action.toLowerCase(), path: headerPath.trim(), body: [] });
    else if (sections.length > 0) sections.at(-1)?.body.push(line);
    else if (path && line.startsWith("@@")) sections.push({ action: "update", path, body: [line] });
  }
  if (sections.length === 0) throw new UserError(`The patch names no file. Write it like this:\n${EXAMPLE_PATCH}`);
  return sections.map(parseSection);
}

/** Removes Markdown fences and the Begin Patch and End Patch lines, which models often repeat for each file. */
function extractPatchLines(patch: string): string[] {
  const lines = patch.trimStart().split(/\r?\n/);
  const isEndMarker = (line: string): boolean => /^\+?\*\*\* End Patch[\s*]*$/i.test(line);
  const endIndex = lines.findLastIndex(isEndMarker);
  if (endIndex < 0 && /^\*\*\* Begin Patch/im.test(patch)) {
    throw new UserError('The patch has no "*** End Patch" line, so it may have been cut off. Send it whole.');
  }
  const patchLines = lines.slice(0, endIndex < 0 ? undefined : endIndex);
  const trailingHeader = lines.slice(patchLines.length).find((line) => FILE_HEADER.test(line));
  if (trailingHeader)
    throw new UserError(`"${trailingHeader}" comes after "*** End Patch". End the patch after its last file.`);
  return patchLines.filter(
    (line) => !/^(```\w*|\*\*\* (Begin|End) Patch[\s*]*|\\ No newline at end of file)$/i.test(line),
  );
}

function parseSection({ action, path, body }: PatchSection): PatchOperation {
  while (body.at(-1) === "") body.pop();
  if (action === "delete") return { kind: "delete", path };
  if (action === "add") {
    const lines = body.filter((line) => line !== "@@" && !isEndOfFile(line));
    const unprefixedLine = lines.find((line) => line !== "" && !line.startsWith("+"));
    if (unprefixedLine) throw createMissingPrefixError(path, unprefixedLine, "Start every line of a new file with +.");
    return { kind: "add", path, text: lines.map((line) => `${line.slice(1)}\n`).join("") };
  }
  const moveTo = MOVE_HEADER.exec(body[0] ?? "")?.[1]?.trim();
  const hunks = parseHunks(path, moveTo ? body.slice(1) : body);
  if (!moveTo && !hunks.some(({ lines }) => lines.some(({ prefix }) => prefix !== " "))) {
    throw new UserError(`The patch of ${path} changes nothing. Mark old lines with - and new lines with +.`);
  }
  return { kind: "update", path, hunks, moveTo };
}

function parseHunks(path: string, body: readonly string[]): Hunk[] {
  let hunk: Hunk = { anchors: [], lines: [], isAtEnd: false };
  const hunks = [hunk];
  for (const line of body) {
    const prefix = line[0] ?? " ";
    if (line.startsWith("@@")) {
      if (hunk.lines.length > 0) {
        hunk = { anchors: [], lines: [], isAtEnd: false };
        hunks.push(hunk);
      }
      // Line numbers from a model are unreliable, so a unified diff header is ignored.
      const anchor = line.replace(UNIFIED_HEADER, "").replace(/^@@|@@$/g, "");
      if (anchor.trim()) hunk.anchors.push(anchor.replace(/^ /, ""));
    } else if (isEndOfFile(line)) hunk.isAtEnd = true;
    else if (prefix === " " || prefix === "-" || prefix === "+") hunk.lines.push({ prefix, text: line.slice(1) });
    else
      throw createMissingPrefixError(
        path,
        line,
        "Start unchanged lines with a space, old lines with - and new lines with +.",
      );
  }
  return hunks.filter(({ lines }) => lines.length > 0);
}

function isEndOfFile(line: string): boolean {
  return /^\*\*\* End of File\s*$/i.test(line);
}

function createMissingPrefixError(path: string, line: string, suggestedFix: string): UserError {
  return new UserError(`The patch of ${path} has a line with no mark: "${toSingleLine(line, 80)}". ${suggestedFix}`);
}
