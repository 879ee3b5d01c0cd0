/** Unique process identifiers. Pids are reused, so an identity also includes the start time and the boot id. */
import { readFileSync } from "node:fs";
import { ignoreMissing } from "./errors.ts";

/** `<pid>.<start time>.<boot id>`. Valid as part of a file name. */
export type ProcessIdentity = string;

let cachedOwnIdentity: ProcessIdentity | undefined;

export function getOwnIdentity(): ProcessIdentity {
  cachedOwnIdentity ??= readProcessIdentity(process.pid) ?? String(process.pid);
  return cachedOwnIdentity;
}

export function getPid(identity: ProcessIdentity): number {
  return Number.parseInt(identity, 10);
}

export function isProcessAlive(identity: ProcessIdentity): boolean {
  return identity === getOwnIdentity() || readProcessIdentity(getPid(identity)) === identity;
}

/** Returns undefined if no process has `pid`, or if it is a zombie. */
export function readProcessIdentity(pid: number): ProcessIdentity | undefined {
  if (process.platform !== "linux") return readIdentityFromPs(pid);
  const fields = readProcStatFields(pid);
  if (fields === undefined || fields[0] === "Z") return undefined;
  const startTime = fields[19];
  const bootId = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").slice(0, 8);
  return `${pid}.${startTime}.${bootId}`;
}

/** Returns the fields of Linux's /proc/PID/stat after `comm`: field 3 of proc(5) is at index 0. */
export function readProcStatFields(pid: number): string[] | undefined {
  const stat = ignoreMissing(() => readFileSync(`/proc/${pid}/stat`, "latin1"));
  return stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
}

/** `ps` reports the start time as a date, which is unique across boots, so the boot id is always 0. */
function readIdentityFromPs(pid: number): ProcessIdentity | undefined {
  const { stdout } = process.getBuiltinModule("node:child_process").spawnSync("ps", ["-o", "lstart=", "-p", `${pid}`], {
    encoding: "utf8",
    env: { ...process.env, LC_ALL: "C", TZ: "UTC" },
  });
  return stdout.trim() === "" ? undefined : `${pid}.${stdout.replace(/\W/g, "")}.0`;
}
