/**
 * All runs on the machine. Like the terminal board, it reads state from journals and sends commands to control sockets.
 */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Activity } from "../../control/activity.ts";
import { fetchActivity } from "../../control/client.ts";
import type { ControlCommand } from "../../control/protocol.ts";
import { getRunDirectory, listKnownEpics } from "../../journal/directories.ts";
import type { EventOf } from "../../journal/events.ts";
import type { RunState } from "../../journal/run-state.ts";
import { raceWithSignal } from "../../system/clock.ts";
import { ignoreMissing, UserError } from "../../system/errors.ts";
import { getStateDirectory, resolvePackagePath } from "../../system/paths.ts";
import { listDirectoryPaths } from "../../system/pi-session-files.ts";
import { toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { getLatestEventLines } from "../../view/event-lines.ts";
import { RunTailer } from "../../view/run-tailer.ts";
import type { RunHeader, RunRow } from "../protocol/messages.ts";
import { computeFileId, FileCache } from "./file-cache.ts";
import { buildRunRow, type RunRecord } from "./run-view.ts";

const MAX_LOG_LINES = 50;
/** After this timeout, views use only the journal, so that a stopped or overloaded run cannot block them. */
const ACTIVITY_TIMEOUT_MS = 1000;

export class WatchedRun implements RunRecord {
  readonly journal: string;
  log: RunHeader["log"] = [];
  readonly #tailer: RunTailer;

  constructor(journal: string) {
    this.journal = journal;
    this.#tailer = new RunTailer(journal);
  }

  get state(): RunState {
    return this.#tailer.state;
  }

  /** Applies the events appended to the journal since the last call. */
  refresh(): this {
    const newLines = getLatestEventLines(this.#tailer.readNewEvents(), this.state, MAX_LOG_LINES).reverse();
    this.log = [...newLines.map(({ event, text }) => ({ at: event.at, text })), ...this.log].slice(0, MAX_LOG_LINES);
    return this;
  }
}

export class RunRegistry {
  /** Registered runs, keyed by connection. All clients share them, so each journal event is read once. */
  readonly #registeredRuns = new Map<object, WatchedRun>();
  readonly #cache = new FileCache((journal) => {
    const run = new WatchedRun(journal).refresh();
    const row = run.state.start && buildRunRow(run);
    // A live run's row is recomputed on every access, because its process can exit without writing an event.
    return row && (row.isLive ? () => buildRunRow(run.refresh()) : () => row);
  });

  registerRun(connection: object, journal: string | undefined): void {
    if (journal) this.#registeredRuns.set(connection, new WatchedRun(journal));
    else this.#registeredRuns.delete(connection);
  }

  /** Returns live runs first. Each group is sorted by last event time, most recent first. */
  list(): RunRow[] {
    return listJournalFiles()
      .flatMap((journal) => this.#buildRow(journal) ?? [])
      .sort((a, b) => Number(b.isLive) - Number(a.isLive) || b.changedAt - a.changedAt);
  }

  openRun(id: string): WatchedRun {
    const journal = resolveJournalFile(id);
    return (this.#findRegisteredRun(journal) ?? new WatchedRun(journal)).refresh();
  }

  /** Also accepts `resume` and `steer` for a run that has exited. */
  async sendControlCommand(id: string, command: ControlCommand): Promise<string> {
    const { state } = this.openRun(id);
    const start = requireStartEvent(state);
    if (!existsSync(start.checkout)) throw new UserError(`${start.checkout} is gone, and its todos with it.`);
    if (command.type === "resume" && state.hasExited) return resumeRun(start);
    // Imported lazily, to reduce the memory usage of an idle hub.
    const [{ sendControlCommand }, { TodoStore }] = await Promise.all([
      import("../../control/send-command.ts"),
      import("../../todos/store.ts"),
    ]);
    const response = await sendControlCommand({ start, end: state.end }, TodoStore.open(start.checkout), command);
    // For an exited run, `response` suggests a shell command, which a web client cannot run.
    return command.type === "steer" && state.hasExited
      ? "Added to the todo. Resume the run to have it read."
      : response;
  }

  #buildRow(journal: string): RunRow | undefined {
    try {
      const run = this.#findRegisteredRun(journal)?.refresh();
      return run?.state.start ? buildRunRow(run) : this.#cache.get(journal)?.();
    } catch {
      // Omit an unreadable journal, such as one from a newer pi-swarm, instead of failing the whole listing.
      return undefined;
    }
  }

  #findRegisteredRun(journal: string): WatchedRun | undefined {
    return this.#registeredRuns.values().find((run) => run.journal === journal);
  }
}

export function requireStartEvent({ start }: RunState): EventOf<"run_started"> {
  if (start === undefined) throw new UserError("That run has not started yet.");
  return start;
}

export async function tryFetchActivity(state: RunState): Promise<Activity | undefined> {
  if (state.hasExited) return undefined;
  return raceWithSignal(fetchActivity(requireStartEvent(state)), AbortSignal.timeout(ACTIVITY_TIMEOUT_MS)).catch(
    () => undefined,
  );
}

function listJournalFiles(): string[] {
  return listDirectoryPaths(getStateDirectory())
    .flatMap(
      (repositoryDirectory) => ignoreMissing(() => readFileSync(join(repositoryDirectory, "checkout"), "utf8")) ?? [],
    )
    .flatMap((checkout) => listKnownEpics(checkout).map((epic) => getRunDirectory(checkout, epic).journal));
}

function resolveJournalFile(id: string): string {
  const journal = listJournalFiles().find((file) => computeFileId(file) === id);
  if (journal === undefined) throw new UserError(`There is no run ${toSingleLine(id)}. It may have been cleaned away.`);
  return journal;
}

/** Spawns `pi-swarm run --detach`, so that the run behaves like one started from the CLI and outlives the hub. */
async function resumeRun({ checkout, epic, flags }: EventOf<"run_started">): Promise<string> {
  const { execa } = await import("execa");
  const argv = [resolvePackagePath("bin/pi-swarm.js"), "run", formatTodoId(epic), ...flags, "--detach"];
  const { failed, stderr } = await execa(process.execPath, argv, { cwd: checkout, reject: false, stdin: "ignore" });
  if (failed) throw new UserError(stderr.replace("pi-swarm: ", "") || "The run was killed as it started.");
  return "Resumed.";
}
