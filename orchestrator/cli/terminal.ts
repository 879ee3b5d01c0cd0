/** Detects whether this process can use the terminal interactively. */
import { execFileSync } from "node:child_process";
import { readProcStatFields } from "../system/identity.ts";

/** False for a background job: changing the terminal modes would suspend it (SIGTTOU), including its run. */
export function hasInteractiveTerminal(): boolean {
  return process.stdin.isTTY && process.stdout.isTTY && process.env.TERM !== "dumb" && isInForeground();
}

function isInForeground(): boolean {
  if (process.platform !== "linux") return execFileSync("ps", ["-o", "stat=", "-p", `${process.pid}`]).includes("+");
  const [, , processGroupId, , , foregroundGroupId] = readProcStatFields(process.pid) ?? [];
  return processGroupId === foregroundGroupId;
}
