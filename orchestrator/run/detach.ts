/** `run --detach`: starts a run in the background, and waits for its `run_started` event. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRunDirectory } from "../journal/directories.ts";
import type { EventOf, RunEvent } from "../journal/events.ts";
import { JournalReader } from "../journal/reader.ts";
import { startInBackground } from "../process/background.ts";
import { UserError } from "../system/errors.ts";
import { getPid, readProcessIdentity } from "../system/identity.ts";
import { readLockHolderPid } from "../system/lock.ts";
import { resolvePackagePath } from "../system/paths.ts";
import { createAlreadyRunningError } from "./epic.ts";

export interface DetachedRun {
  readonly start: EventOf<"run_started">;
  /** The file that receives the run's output. */
  readonly logPath: string;
  readonly warnings: readonly string[];
}

const POLL_INTERVAL_MS = 50;

/** `args` are the arguments of `pi-swarm`, without `--detach`. If the run cannot start, its output is thrown. */
export async function detachRun(checkout: string, epicId: string, args: readonly string[]): Promise<DetachedRun> {
  const { path: directory, lock, journal } = createRunDirectory(checkout, epicId);
  const holderPid = readLockHolderPid(lock);
  if (holderPid) throw createAlreadyRunningError(epicId, holderPid);
  const logPath = join(directory, "run.log");
  writeFileSync(logPath, "", { mode: 0o600 });
  const startedAt = Date.now();
  const argv = [process.execPath, resolvePackagePath("bin/pi-swarm.js"), ...args];
  const { pid, warnings, cancel } = await startInBackground({ argv, cwd: process.cwd(), directory, logFile: logPath });

  const isExpectedStart = (event: RunEvent): event is DetachedRun["start"] =>
    event.type === "run_started" && event.at >= startedAt && (pid === 0 || getPid(event.process) === pid);
  const reader = new JournalReader(journal);
  for (let isAlive = true; isAlive; await sleep(POLL_INTERVAL_MS)) {
    // Checked before the read, because a short run may start and exit between two polls.
    isAlive = readProcessIdentity(pid) !== undefined;
    const start = reader.readNewEvents().find(isExpectedStart);
    if (start !== undefined) return { start, logPath, warnings };
  }
  await cancel();
  const output = readFileSync(logPath, "utf8").replace("pi-swarm: ", "").trim();
  throw new UserError(output || "The run was killed as it started.");
}
