/** Measures the resource usage of processes and the machine's available memory. */
import { spawnSync } from "node:child_process";
import { totalmem } from "node:os";
import pidusage from "pidusage";
import { type ProcessInfo, readProcFile } from "./processes.ts";

export interface ProcessUsage {
  readonly pid: number;
  readonly memoryBytes: number;
  /** `cpuMs` and `ioBytes` are cumulative since the process started, and include the children that it has reaped. */
  readonly cpuMs: number;
  readonly ioBytes: number;
}

/** pidusage keeps each process's /proc file open for this long after its last sample. */
const PIDUSAGE_MAX_AGE_MS = 3000;

export async function measureProcessUsage(processTable: readonly ProcessInfo[]): Promise<ProcessUsage[]> {
  if (processTable.length === 0) return [];
  // pidusage rejects if all of the processes have exited.
  const pids = processTable.map(({ pid }) => pid);
  const stats = await pidusage(pids, { maxage: PIDUSAGE_MAX_AGE_MS }).catch((): Record<string, undefined> => ({}));
  return processTable.flatMap(({ pid, reapedCpuMs }) => {
    const stat = stats[pid];
    return stat ? [{ pid, memoryBytes: stat.memory, cpuMs: stat.ctime + reapedCpuMs, ioBytes: readIoBytes(pid) }] : [];
  });
}

/** Returns how much memory can be allocated without swapping. */
export function readAvailableMemoryBytes(): number {
  if (process.platform !== "darwin") return process.availableMemory();
  // macOS keeps almost no pages free, so process.availableMemory() underestimates.
  return (Number(spawnSync("sysctl", ["-n", "kern.memorystatus_level"]).stdout) / 100) * totalmem();
}

function readIoBytes(pid: number): number {
  const [, readBytes = 0, writtenBytes = 0] = /rchar: (\d+)\nwchar: (\d+)/.exec(readProcFile(pid, "io")) ?? [];
  return Number(readBytes) + Number(writtenBytes);
}
