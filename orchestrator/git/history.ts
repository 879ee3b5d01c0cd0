/** Formats a todo's commit message, and detects landed changes in a history after a merge, a rebase or a squash. */

import { sanitizeText, toSingleLine, truncateMiddle } from "../system/text.ts";
import { formatTodoId } from "../todos/todo.ts";
import type { Repository } from "./repository.ts";

const TODO_TRAILER = /^\s*(?:\* )?Todo: TODO-([0-9a-f]+)\s*$/gm;
const MAX_SUMMARY_CHARS = 4000;
/** Maximum number of commits that `containsChanges` tests as the squash commit. */
const MAX_SQUASH_CANDIDATES = 20;

export function getEpicBranch(epic: string): string {
  return `swarm/${epic}`;
}

/** Returns the prefix of the refs that store the unlanded attempts of `epic`. */
export function getAttemptRefPrefix(epic: string): string {
  return `refs/pi-swarm/${epic}/`;
}

export function formatCommitMessage(id: string, subject: string, body: string): string {
  // Quote the lines of the model's `body` that would parse as a trailer or as git's `---` patch separator.
  const quotedBody = truncateMiddle(sanitizeText(body), MAX_SUMMARY_CHARS)
    .replace(/^\s*(?=(\* )?Todo:|---)/gim, "> ")
    .trim();
  const firstLine = toSingleLine(subject, 200).replace(/^(\* )?Todo:/i, "Todo") || formatTodoId(id);
  return appendTodoTrailer([firstLine, quotedBody].filter(Boolean).join("\n\n"), id);
}

export function appendTodoTrailer(message: string, id: string): string {
  const trailer = `Todo: ${formatTodoId(id)}`;
  const hasTrailer = message.split("\n").includes(trailer);
  return hasTrailer ? `${message.trimEnd()}\n` : `${message.trimEnd()}\n\n${trailer}\n`;
}

/** Whether `head` contains the changes of `commit` and its ancestors: merged, rebased or squashed. */
export async function containsChanges(repository: Repository, head: string, commit: string): Promise<boolean> {
  if (await repository.isAncestor(commit, head)) return true;
  const { git } = repository;
  if ((await git.tryRun(["merge-base", head, commit])) === undefined) return false;
  const missingMessages = await git.runAndSplit(["log", "-z", "--no-merges", "--format=%B", `${head}..${commit}`]);
  const landedIds = new Set(parseTodoTrailers(await git.run(["log", "--format=%B", `${commit}..${head}`])));
  if (missingMessages.every((message) => parseTodoTrailers(message).some((id) => landedIds.has(id)))) return true;

  const changedPaths = await git.runAndSplit(["diff", "--name-only", "--no-renames", "-z", `${head}...${commit}`]);
  const revListArgs = ["rev-list", "--reverse", `${commit}..${head}`, "--", ...changedPaths.slice(0, 1)];
  const revList = await git.withOptions({ flags: ["--literal-pathspecs"] }).run(revListArgs);
  const candidates = revList.split("\n").filter(Boolean);
  for (const candidate of [head, ...candidates.slice(0, MAX_SQUASH_CANDIDATES)]) {
    const { tree, conflicts } = await repository.mergeCommits(candidate, commit);
    if (conflicts.length === 0 && tree === (await git.run(["rev-parse", `${candidate}^{tree}`]))) return true;
  }
  return false;
}

/** Returns the ids in the `Todo:` trailers of the commits reachable from `head`. */
export async function readLandedTodoIds({ git }: Repository, head: string): Promise<Set<string>> {
  return new Set(
    parseTodoTrailers(await git.run(["log", "--format=%B", "--fixed-strings", "--grep=Todo: TODO-", head])),
  );
}

function parseTodoTrailers(messages: string): string[] {
  return [...messages.matchAll(TODO_TRAILER)].map(([, id = ""]) => id);
}
