/**
 * Parses a Markdown checklist: each checkbox item is a todo, nesting defines parents, and the text indented under an
 * item is its body.
 *
 * Nesting is computed from indentation and not taken from the lexer, because handwritten checklists use forms that
 * CommonMark does not nest or does not recognize as items: one-space indentation, `-[x]`, `• [ ]` or no bullet.
 */
import { createHash } from "node:crypto";
import { UserError } from "../../system/errors.ts";
import { lexLines, type MarkdownLine } from "./markdown.ts";
import type { ImportDraft, ParsedImport } from "./parsed.ts";

interface ChecklistItem {
  readonly lineNumber: number;
  readonly indent: number;
  readonly title: string;
  readonly isChecked: boolean;
  readonly parent: ChecklistItem | undefined;
  readonly heading: string;
  readonly source: string;
  readonly bodyLines: MarkdownLine[];
}

/** Captures the character inside the checkbox, and the title. `[x](url)` and `[x]: url` are links. */
const CHECKBOX = /^(?:(?:[-*+•–]|\d+[.)])\s*)?\[\s?([xX✓✔/~>?!*-]?)\s?\](?![(:])\s*(.*)$/;
const CHECKED_MARKER = /[xX✓✔]/;

/** An item's `source` consists of `sourceName` and a hash of its heading, its ancestors' titles and its title. */
export function parseChecklist(text: string, sourceName: string): ParsedImport {
  const items: ChecklistItem[] = [];
  const notes: string[] = [];
  const allocateSource = createSourceAllocator(sourceName);
  let currentItem: ChecklistItem | undefined;
  let heading = "";

  for (const line of lexLines(text)) {
    const { lineNumber, indent } = line;
    const [, marker = "", title] = (line.isLiteral ? null : CHECKBOX.exec(line.text)) ?? [];
    // As in Markdown, a continuation line belongs to the current item regardless of its indentation.
    if (line.isBlockStart || title !== undefined) currentItem = findEnclosingItem(currentItem, indent);

    if (title === undefined) {
      if (currentItem) currentItem.bodyLines.push(line);
      else heading = line.heading ?? heading;
    } else if (title === "") {
      notes.push(`Line ${lineNumber} has a checkbox without a title, and was skipped.`);
    } else {
      const isChecked = CHECKED_MARKER.test(marker);
      if (marker && !isChecked) notes.push(`Line ${lineNumber} is marked [${marker}], and was imported as open.`);
      const source = allocateSource(currentItem?.source ?? heading, title);
      currentItem = { lineNumber, indent, title, isChecked, parent: currentItem, heading, source, bodyLines: [] };
      items.push(currentItem);
    }
  }
  if (items.length === 0) throw new UserError('the file has no checklist items. Write each todo as "- [ ] Title".');
  return { drafts: items.map(toImportDraft), notes };
}

/** Returns the nearest of `item` and its ancestors that is indented less than `indent`. */
function findEnclosingItem(item: ChecklistItem | undefined, indent: number): ChecklistItem | undefined {
  let candidate = item;
  while (candidate && candidate.indent >= indent) candidate = candidate.parent;
  return candidate;
}

/** Items with the same scope and title are distinguished by occurrence number. The result is stored in todo files. */
function createSourceAllocator(sourceName: string): (scope: string, title: string) => string {
  const occurrenceCounts = new Map<string, number>();
  return (scope, title) => {
    const identity = JSON.stringify([scope, title.replace(/\s+/g, " ").normalize()]);
    const occurrence = (occurrenceCounts.get(identity) ?? 0) + 1;
    occurrenceCounts.set(identity, occurrence);
    const digest = createHash("sha256").update(`${identity}${occurrence}`).digest("hex");
    return `${sourceName}#${digest.slice(0, 16)}`;
  };
}

function toImportDraft(item: ChecklistItem): ImportDraft {
  // A top-level title such as "Add tests" is ambiguous without its heading.
  const headingNote = !item.parent && item.heading && `Listed under: ${item.heading}`;
  return {
    key: formatDraftKey(item),
    source: item.source,
    title: item.title,
    status: item.isChecked ? "closed" : "open",
    parent: item.parent && formatDraftKey(item.parent),
    body: [dedentLines(item.bodyLines), headingNote].filter(Boolean).join("\n\n"),
  };
}

function formatDraftKey({ lineNumber }: ChecklistItem): string {
  return `line ${lineNumber}`;
}

function dedentLines(lines: readonly MarkdownLine[]): string {
  const minIndent = lines
    .filter(({ text }) => text !== "")
    .reduce((minimum, { indent }) => Math.min(minimum, indent), Number.POSITIVE_INFINITY);
  return lines
    .map(({ indent, text }) => " ".repeat(Math.max(0, indent - minIndent)) + text)
    .join("\n")
    .trimEnd();
}
