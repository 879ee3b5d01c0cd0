/**
 * Parses the issues.jsonl of the beads tracker, which encodes hierarchy as `parent-child` links, dotted ids, or an
 * epic's `blocks` links.
 */
import * as z from "zod";
import { getErrorMessage, UserError } from "../../system/errors.ts";
import { formatList } from "../../system/text.ts";
import { MAX_DEPTH } from "../todo.ts";
import type { ImportDraft, ParsedImport } from "./parsed.ts";

const OptionalString = z.string().nullish();
const Issue = z.object({
  id: z.string().trim().min(1),
  title: z.string().trim().min(1),
  status: OptionalString,
  issue_type: OptionalString,
  priority: z.union([z.number(), z.string()]).nullish(),
  created_at: OptionalString,
  updated_at: OptionalString,
  description: OptionalString,
  design: OptionalString,
  acceptance_criteria: OptionalString,
  notes: OptionalString,
  close_reason: OptionalString,
  labels: z.array(z.string()).nullish(),
  comments: z.array(z.object({ author: OptionalString, text: OptionalString })).nullish(),
  dependencies: z.array(z.object({ depends_on_id: z.string().trim(), type: OptionalString })).nullish(),
});
type Issue = z.infer<typeof Issue>;
const Tombstone = z.object({ id: z.string(), status: z.literal("tombstone"), updated_at: OptionalString });

/** `findImportedId` returns the id of the todo that an earlier import created from `source`. */
export function parseBeads(text: string, findImportedId: (source: string) => string | undefined): ParsedImport {
  const issues = parseIssues(text);
  const notes: string[] = [];
  const resolveLinks = (issue: Issue, type: string): string[] =>
    (issue.dependencies ?? []).flatMap((edge) => {
      if ((edge.type || "blocks").toLowerCase() !== type) return [];
      const key = edge.depends_on_id.toLowerCase();
      const target = issues.has(key) ? issues.get(key)?.id : findImportedId(formatSourceId(key));
      if (!target && !issues.has(key))
        notes.push(`${issue.id} links to ${edge.depends_on_id}, which is not in the file.`);
      return target ?? [];
    });

  const activeIssues = [...issues.values()].filter((issue) => issue !== undefined);
  const blockers = new Map(activeIssues.map((issue) => [issue.id, resolveLinks(issue, "blocks")]));
  const parents = new Map<string, string>();
  for (const issue of activeIssues) {
    const [firstParent, ...extraParents] = new Set(resolveLinks(issue, "parent-child"));
    if (extraParents.length > 0)
      notes.push(`${issue.id} has several parents, and was imported under the first, ${firstParent}.`);
    const parent = firstParent ?? issues.get(/^(.+)\.\d+$/.exec(issue.id.toLowerCase())?.[1] ?? "")?.id;
    if (parent !== undefined) parents.set(issue.id, parent);
  }
  notes.push(...inferEpicChildren(activeIssues, blockers, parents));

  const isDescendant = (id: string, ancestor: string): boolean => {
    let parentId = parents.get(id);
    for (let depth = 0; parentId !== undefined && parentId !== ancestor && depth < MAX_DEPTH; depth++)
      parentId = parents.get(parentId);
    return parentId === ancestor;
  };
  const drafts = activeIssues.map((issue) =>
    // Parent links already order an ancestor and its descendant. A dependency between them would deadlock.
    toImportDraft(
      issue,
      parents.get(issue.id),
      blockers
        .get(issue.id)
        ?.filter((blockerId) => !isDescendant(blockerId, issue.id) && !isDescendant(issue.id, blockerId)),
    ),
  );
  return { drafts, notes };
}

/**
 * Returns issues by lower-case id, with undefined for a deleted issue. A git merge can duplicate an issue; the record
 * with the later `updated_at` is used.
 */
function parseIssues(text: string): Map<string, Issue | undefined> {
  if (text.trimStart().startsWith("[")) {
    throw new UserError("the file is a JSON array, not one issue per line. Import .beads/issues.jsonl instead.");
  }
  const latestById = new Map<string, { issue: Issue | undefined; updatedMs: number }>();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    if (line.trim() === "") continue;
    const record = parseIssueLine(line, index + 1);
    const key = record.id.toLowerCase();
    const updatedMs = Date.parse(record.updated_at ?? "") || 0;
    if (updatedMs < (latestById.get(key)?.updatedMs ?? 0)) continue;
    latestById.set(key, { issue: "title" in record ? record : undefined, updatedMs });
  }
  return new Map(Array.from(latestById, ([key, { issue }]) => [key, issue]));
}

function parseIssueLine(line: string, lineNumber: number): Issue | z.infer<typeof Tombstone> {
  if (line.startsWith("<<<<<<<")) throw new UserError(`line ${lineNumber} starts a merge conflict. Resolve it first.`);
  let value: unknown;
  try {
    value = JSON.parse(line.trim());
  } catch (error) {
    throw new UserError(
      `line ${lineNumber} is not JSON (${getErrorMessage(error)}). Each line must contain one complete issue.`,
    );
  }
  const { data, error } = (Tombstone.safeParse(value).success ? Tombstone : Issue).safeParse(value);
  if (data) return data;
  const problems = error.issues.map(({ path, message }) => `${path.join(".") || "the line"}: ${message}`);
  throw new UserError(`line ${lineNumber} is not a beads issue (${formatList(problems, 3)}). Correct or remove it.`);
}

/**
 * An epic without children is linked to its tasks by `blocks` edges: from the epic or, in some files, to it. Records
 * the epic in `parents` for each such task that has no parent. Returns notes for the user.
 */
function inferEpicChildren(
  issues: readonly Issue[],
  blockers: ReadonlyMap<string, readonly string[]>,
  parents: Map<string, string>,
): string[] {
  const isEpic = (issue: Issue): boolean => issue.issue_type?.toLowerCase() === "epic";
  const taskIds = new Set(issues.filter((issue) => !isEpic(issue)).map(({ id }) => id));
  const edges = [...blockers].flatMap(([from, targets]) => targets.map((to) => ({ from, to })));
  const edgesByTarget = Map.groupBy(edges, ({ to }) => to);
  const parentIds = new Set(parents.values());
  const isParentlessTask = (id: string): boolean => taskIds.has(id) && !parents.has(id);
  return issues
    .filter((issue) => isEpic(issue) && !parentIds.has(issue.id))
    .flatMap(({ id }) => {
      const blockingTaskIds = blockers.get(id)?.filter((blockerId) => taskIds.has(blockerId)) ?? [];
      const childIds = (
        blockingTaskIds.length > 0 ? blockingTaskIds : (edgesByTarget.get(id) ?? []).map(({ from }) => from)
      ).filter(isParentlessTask);
      for (const childId of childIds) parents.set(childId, id);
      return childIds.length === 0
        ? []
        : `The epic ${id} has only "blocks" links. Its children are now ${formatList(childIds)}.`;
    });
}

function toImportDraft(
  issue: Issue,
  parent: string | undefined,
  dependsOn: readonly string[] | undefined,
): ImportDraft {
  const comments = issue.comments?.map(({ author, text }) => [author, text].filter(Boolean).join(": ")).join("\n\n");
  const sections = Object.entries({
    Design: issue.design,
    "Acceptance criteria": issue.acceptance_criteria,
    Notes: issue.notes,
    Comments: comments,
    "Close reason": issue.close_reason,
  }).map(([heading, content]) => content?.trim() && `## ${heading}\n\n${content.trim()}`);
  const createdMs = Date.parse(issue.created_at ?? "");
  const priority = `${issue.priority ?? ""}`;
  return {
    key: issue.id,
    source: formatSourceId(issue.id),
    title: issue.title,
    status: issue.status ?? undefined,
    createdAt: Number.isNaN(createdMs) ? undefined : new Date(createdMs).toISOString(),
    tags: [...(issue.labels ?? []), issue.issue_type ?? "", priority && `priority:${priority}`],
    parent,
    dependsOn,
    body: [issue.description?.trim(), ...sections].filter(Boolean).join("\n\n"),
  };
}

function formatSourceId(id: string): string {
  return `beads:${id.toLowerCase()}`;
}
