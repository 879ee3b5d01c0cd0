/**
 * Finds and kills the processes of a run by their inherited process tag, never by name.
 *
 * A process tag is a number: the run tag followed by the tree id. It is stored in the environment and, on Linux, in the
 * file-lock limit, which the kernel ignores and which survives `env -i` and daemons that overwrite their environment.
 */
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hasErrorCode } from "../system/errors.ts";
import { readProcStatFields } from "../system/identity.ts";

export const PROCESS_TAG_VARIABLE = "PI_SWARM_MARK";

export interface ProcessInfo {
  readonly pid: number;
  readonly parentPid: number;
  readonly processGroupId: number;
  readonly processTag: string | undefined;
  /** The CPU time of the children that the process has reaped, which samples of running processes would miss. */
  readonly reapedCpuMs: number;
}

const MS_PER_TICK = 10;
const MAX_KILL_ITERATIONS = 100;
const PROCESS_TAG_PATTERN = new RegExp(`(?:^|[\\0 ])${PROCESS_TAG_VARIABLE}=(\\d+)`);

export function createRunTag(): string {
  return String(randomInt(1e9, 9e9));
}

export function formatTreeTag(runTag: string, treeId: number): string {
  return runTag + String(treeId).padStart(8, "0");
}

/** The name contains `runTag`, so that the reaper and the next run can find and remove the directory. */
export function getRunTempDirectory(runTag: string): string {
  return join(tmpdir(), `pi-swarm-${runTag}`);
}

export function listProcesses(): ProcessInfo[] {
  return process.platform === "linux" ? listProcessesFromProc() : listProcessesFromPs();
}

/** Returns the processes whose tag starts with `tagPrefix`, their process groups and all their descendants. */
export function findTaggedProcesses(
  tagPrefix: string,
  processTable: readonly ProcessInfo[] = listProcesses(),
): ProcessInfo[] {
  const taggedProcesses = processTable.filter(
    (entry) => entry.processTag?.startsWith(tagPrefix) && entry.pid !== process.pid,
  );
  const taggedPids = new Set(taggedProcesses.map((entry) => entry.pid));
  const matches = new Set([
    ...taggedProcesses,
    ...processTable.filter((entry) => taggedPids.has(entry.processGroupId)),
  ]);
  const childrenByParentPid = Map.groupBy(processTable, (entry) => entry.parentPid);
  for (const entry of matches) for (const child of childrenByParentPid.get(entry.pid) ?? []) matches.add(child);
  return [...matches];
}

/** Repeats until `listPids` returns no process, because a process can fork between the listing and the signal. */
export async function killProcesses(listPids: () => readonly number[]): Promise<void> {
  let pids = listPids();
  for (let iteration = 0; pids.length > 0 && iteration < MAX_KILL_ITERATIONS; iteration++) {
    for (const pid of pids) sendSignal(pid, "SIGKILL");
    await sleep(iteration + 1);
    pids = listPids();
  }
}

/** Kills a run's processes and removes its temporary directory. SIGTERM is sent first so that git removes its locks. */
export async function killTaggedProcesses(runTag: string): Promise<void> {
  const listPids = (): number[] => findTaggedProcesses(runTag).map((entry) => entry.pid);
  for (const pid of listPids()) sendSignal(pid, "SIGTERM");
  for (let waitMs = 2; waitMs <= 32 && listPids().length > 0; waitMs *= 2) await sleep(waitMs);
  await killProcesses(listPids);
  // Removal fails if a test left a read-only directory.
  await rm(getRunTempDirectory(runTag), { recursive: true, force: true }).catch(() => {});
}

export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (!hasErrorCode(error, "ESRCH", "EPERM")) throw error;
  }
}

/** Returns an empty string if the process has exited or belongs to another user. */
export function readProcFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "latin1");
  } catch {
    return "";
  }
}

/** Keyed by pid and start time. An untagged process is cached only after two seconds, since exec may still tag it. */
let processTagCache = new Map<string, string | undefined>();

function listProcessesFromProc(): ProcessInfo[] {
  const processTable: ProcessInfo[] = [];
  const updatedCache = new Map<string, string | undefined>();
  const maxCacheableStartTicks = (Number.parseFloat(readFileSync("/proc/uptime", "latin1")) - 2) * (1000 / MS_PER_TICK);
  for (const pid of readdirSync("/proc").map(Number).filter(Number.isInteger)) {
    const fields = readProcStatFields(pid);
    if (fields === undefined || fields[0] === "Z") continue;
    const key = `${pid}.${fields[19]}`;
    const processTag = processTagCache.has(key) ? processTagCache.get(key) : readProcessTag(pid);
    if (processTag !== undefined || Number(fields[19]) < maxCacheableStartTicks) updatedCache.set(key, processTag);
    const reapedCpuMs = (Number(fields[13]) + Number(fields[14])) * MS_PER_TICK;
    processTable.push({
      pid,
      parentPid: Number(fields[1]),
      processGroupId: Number(fields[2]),
      processTag,
      reapedCpuMs,
    });
  }
  processTagCache = updatedCache;
  return processTable;
}

function readProcessTag(pid: number): string | undefined {
  const environmentMatch = PROCESS_TAG_PATTERN.exec(readProcFile(pid, "environ"));
  return (environmentMatch ?? /^Max file locks +(\d{18}) /m.exec(readProcFile(pid, "limits")))?.[1];
}

function listProcessesFromPs(): ProcessInfo[] {
  const { stdout } = spawnSync("ps", ["-xwwE", "-o", "pid=,ppid=,pgid=,command="], { maxBuffer: 2 ** 28 });
  return String(stdout)
    .trim()
    .split("\n")
    .map((line) => {
      const [pid = 0, parentPid = 0, processGroupId = 0] = line.trim().split(/\s+/, 3).map(Number);
      return {
        pid,
        parentPid,
        processGroupId,
        processTag: PROCESS_TAG_PATTERN.exec(line)?.[1],
        reapedCpuMs: 0,
      };
    });
}
