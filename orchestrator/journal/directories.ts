/** The layout of the state directory: each repository's workspaces, and each run's journal and session files. */
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { ignoreMissing } from "../system/errors.ts";
import { getStateDirectory } from "../system/paths.ts";

/** All fields are paths. */
export interface RunDirectory {
  readonly path: string;
  readonly journal: string;
  readonly sessions: string;
  /** Held by the run that owns the epic. */
  readonly lock: string;
  readonly processTagFile: string;
}

export type StandaloneRunKind = "plan" | "task";

export function getWorkspacesDirectory(checkout: string): string {
  return join(getRepositoryDirectory(checkout), "lanes");
}

/** `name` is an epic's id, or the name of a standalone run. */
export function getRunDirectory(checkout: string, name: string): RunDirectory {
  const path = join(getRepositoryDirectory(checkout), name);
  return {
    path,
    journal: join(path, "journal.jsonl"),
    sessions: join(path, "sessions"),
    lock: join(path, "lock"),
    processTagFile: join(path, "mark"),
  };
}

export function createRunDirectory(checkout: string, name: string): RunDirectory {
  const directory = getRunDirectory(checkout, name);
  mkdirSync(directory.path, { recursive: true, mode: 0o700 });
  writeFileSync(join(getRepositoryDirectory(checkout), "checkout"), checkout, { mode: 0o600 });
  return directory;
}

/** The ids of the epics that have been run in `checkout`. */
export function listKnownEpics(checkout: string): string[] {
  return listRunNames(checkout, /^[0-9a-f]+$/);
}

/** The names of the plans and subagent calls in `checkout`, such as `task-3fa91c07`. */
export function listStandaloneRuns(checkout: string): string[] {
  return listRunNames(checkout, /^(plan|task)-/);
}

function listRunNames(checkout: string, pattern: RegExp): string[] {
  return (ignoreMissing(() => readdirSync(getRepositoryDirectory(checkout))) ?? []).filter((name) =>
    pattern.test(name),
  );
}

function getRepositoryDirectory(checkout: string): string {
  const safeName = basename(checkout).replace(/[^\w-]/g, "");
  return join(getStateDirectory(), `${safeName.slice(0, 32)}-${hash("sha256", checkout).slice(0, 8)}`);
}
