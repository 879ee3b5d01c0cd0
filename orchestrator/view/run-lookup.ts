/** Lists the runs of a checkout, and selects one by todo id. */
import { readFileSync, statSync } from "node:fs";
import { getRunDirectory, listKnownEpics, type RunDirectory } from "../journal/directories.ts";
import type { EventOf, RunEvent } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import type { TodoState } from "../journal/todo-state.ts";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { readLockHolderPid } from "../system/lock.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import { formatTodoId, parseTodoId } from "../todos/todo.ts";
import { RunTailer } from "./run-tailer.ts";

/** The location of an epic's journal, before it is read. */
export interface RunLocation {
  readonly epic: string;
  readonly directory: RunDirectory;
  /** Whether a live process holds the epic's lock. */
  readonly isLocked: boolean;
  readonly changedAt: number;
}

export interface OpenedRun extends RunLocation {
  /** The events that the journal contained when it was opened. */
  readonly events: readonly RunEvent[];
  readonly state: RunState;
  readonly start: EventOf<"run_started">;
  /** Applies the events that were appended since the last call to `state`, and returns them. */
  readNewEvents(): RunEvent[];
}

export interface SelectedRun extends OpenedRun {
  /** The requested todo, or the epic if no id was given. */
  readonly todo: TodoState;
}

/** Sorted with live runs first, then by the journal's modification time, newest first. */
export function findRuns(checkout: string): RunLocation[] {
  return listKnownEpics(checkout)
    .flatMap((epic) => {
      const directory = getRunDirectory(checkout, epic);
      const changedAt = statSync(directory.journal, { throwIfNoEntry: false })?.mtimeMs;
      return changedAt ? { epic, directory, changedAt, isLocked: readLockHolderPid(directory.lock) !== undefined } : [];
    })
    .sort((a, b) => Number(b.isLocked) - Number(a.isLocked) || b.changedAt - a.changedAt);
}

/**
 * Selects the run that contains the todo with the given id or id prefix. Without an id, selects the live run, or else
 * the latest.
 */
export function selectRun(checkout: string, idArgument?: string): SelectedRun {
  const prefix = idArgument === undefined ? undefined : parseTodoId(idArgument);
  if (idArgument !== undefined && prefix === undefined) {
    throw new UserError(`"${toSingleLine(idArgument, 60)}" is not a todo id. Ids look like TODO-3fa91c07.`);
  }
  const runs = findRuns(checkout);
  const liveEpics = runs.filter(({ isLocked }) => isLocked).map(({ epic }) => formatTodoId(epic));
  if (prefix === undefined && liveEpics.length > 1)
    throw new UserError(`${formatList(liveEpics)} are all running. Specify one epic.`);

  const prefixMatches = new Map<string, SelectedRun>();
  for (const location of runs) {
    const run = prefix === undefined || mayContainTodo(location, prefix) ? openRun(location) : undefined;
    if (run === undefined) continue;
    const exactMatch = run.state.todos.get(prefix ?? run.epic);
    if (exactMatch) return { ...run, todo: exactMatch };
    for (const [id, todo] of run.state.todos) {
      if (prefix && id.startsWith(prefix) && !prefixMatches.has(id)) prefixMatches.set(id, { ...run, todo });
    }
  }
  const [firstMatch, secondMatch] = prefixMatches.values();
  if (secondMatch)
    throw new UserError(
      `"${idArgument}" is ambiguous: it matches ${formatList([...prefixMatches.keys()].map(formatTodoId))}. Use a longer id prefix.`,
    );
  if (firstMatch) return firstMatch;
  const cause = prefix
    ? `No run in this repository contains ${formatTodoId(prefix)}`
    : "Nothing has run in this repository";
  throw new UserError(`${cause}. Start an epic with \`pi-swarm run TODO-<epic>\`.`);
}

/** A substring search of the journal is many times faster than parsing its events. */
function mayContainTodo({ directory }: RunLocation, prefix: string): boolean {
  return ignoreMissing(() => readFileSync(directory.journal))?.includes(`"id":"${prefix}`) ?? false;
}

/** Returns undefined if the journal has no `run_started` event. */
function openRun(location: RunLocation): OpenedRun | undefined {
  const tailer = new RunTailer(location.directory.journal);
  const events = tailer.readNewEvents();
  const { state } = tailer;
  return state.start && { ...location, events, state, start: state.start, readNewEvents: () => tailer.readNewEvents() };
}
