/** Finds out from the branch's history whether a todo has already landed, or depends on work that the branch lacks. */
import { containsChanges, readLandedTodoIds } from "../../git/history.ts";
import type { Repository } from "../../git/repository.ts";
import type { EventOf } from "../../journal/events.ts";
import { formatList } from "../../system/text.ts";
import type { TodoGraph } from "../../todos/graph.ts";
import { type LandedCommit, parseLandedCommit } from "../../todos/run-notes.ts";
import { formatTodoId, isClosed, type Todo } from "../../todos/todo.ts";
import type { SubmissionResult } from "../../verification/submission.ts";

export interface BranchHistoryQuery {
  readonly todo: Todo;
  readonly graph: TodoGraph;
  readonly branch: string;
  readonly tip: string;
  readonly pendingLanding: EventOf<"landing"> | undefined;
  /** The closed todos whose commits the user has chosen to omit, with `--from`. */
  readonly waivedDependencyIds: ReadonlySet<string>;
}

/** Returns the todo's result if it is decided without an attempt. */
export async function findKnownResult(
  repository: Repository,
  { todo, graph, branch, tip, pendingLanding, waivedDependencyIds }: BranchHistoryQuery,
): Promise<SubmissionResult | undefined> {
  // A crash can occur between landing and closing. A todo whose file names the commit was closed and then reopened.
  if (pendingLanding && !isLandingRecorded(todo, pendingLanding.commit)) {
    const { commit, summary, concerns } = pendingLanding;
    if (await containsChanges(repository, tip, commit))
      return { kind: "accepted", commit, summary, warnings: concerns };
  }
  // A dependency that another epic landed on its own branch is closed, but this branch may lack its commit.
  const externalDependencies = graph
    .getDependencyLeaves(todo.id)
    .filter(
      (dependency) => !waivedDependencyIds.has(dependency.id) && parseLandedCommit(dependency)?.branch !== branch,
    );
  const missing = await findMissingCommits(repository, tip, externalDependencies);
  if (missing.length === 0) return undefined;
  const names = formatList(missing.map(({ id }) => formatTodoId(id)));
  const branches = formatList([...new Set(missing.map((landed) => landed.branch))]);
  return { kind: "unproven", reason: `${branch} lacks the work of ${names}. Merge ${branches} into it`, feedback: "" };
}

/** Whether the closing note in the todo's file names `commit`. */
export function isLandingRecorded(todo: Todo, commit: string): boolean {
  const landed = parseLandedCommit(todo);
  return landed !== undefined && commit.startsWith(landed.commit);
}

/** Returns the landings of the closed `todos` whose changes `head` does not contain. */
export async function findMissingCommits(
  repository: Repository,
  head: string,
  todos: readonly Todo[],
): Promise<(LandedCommit & { id: string })[]> {
  const landings = todos.filter(isClosed).flatMap((todo) => {
    const landed = parseLandedCommit(todo);
    return landed ? [{ ...landed, id: todo.id }] : [];
  });
  if (landings.length === 0) return [];
  const presentIds = await readLandedTodoIds(repository, head);
  const missing: typeof landings = [];
  for (const landed of landings.filter(({ id }) => !presentIds.has(id))) {
    let isPresent = false;
    // A squash merge contains the last tree of the branch, and possibly no earlier one.
    for (const revision of [`refs/heads/${landed.branch}`, landed.commit]) {
      const commit = await repository.resolveCommit(revision);
      isPresent ||= commit !== undefined && (await containsChanges(repository, head, commit));
    }
    if (!isPresent) missing.push(landed);
  }
  return missing;
}

/** The todos whose commits the epic needs: its own, and the subtrees of its dependencies. */
export function listPrerequisiteTodos(graph: TodoGraph, epicId: string): Todo[] {
  const ownTodos = graph.getSubtree(epicId);
  const todos = new Set(ownTodos);
  for (const id of new Set([...graph.getAncestors(epicId), ...ownTodos].flatMap((todo) => todo.dependsOn))) {
    const dependency = graph.get(id);
    if (dependency && !todos.has(dependency)) for (const todo of graph.getSubtree(id)) todos.add(todo);
  }
  return [...todos];
}
