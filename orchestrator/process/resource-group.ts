/** A resource group: the process trees of one child or workspace, under one set of resource limits. */
import type { Readable, Writable } from "node:stream";
import type { ResourceLimits } from "./limits.ts";

/** An `agent` has a writable stdin. A `command` has none, and is killed first when the memory limit is exceeded. */
export type ProcessRole = "agent" | "command";

export interface ProcessTreeOptions {
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  readonly role: ProcessRole;
}

export interface ProcessTree {
  readonly process: { readonly stdin: Writable | null; readonly stdout: Readable; readonly stderr: Readable };
  /** The exit code of the root process, or undefined if it was killed or failed to spawn. */
  readonly exited: Promise<number | undefined>;
  /** Resolves like `exited`, after the output has been read. Does not wait for a daemon that inherited the pipes. */
  drainOutput(): Promise<number | undefined>;
  /** Kills the root process and all its descendants, including daemons. */
  kill(): Promise<void>;
  /** Stops tracking a tree that is known to have no processes. */
  untrack(): void;
  /** Set if the tree exited because its cluster job was terminated, which does not mean that the process failed. */
  jobTerminationReason?: string;
}

export interface ResourceUsage {
  /** `cpuMs` and `ioBytes` are cumulative over all samples of the group. */
  readonly cpuMs: number;
  readonly ioBytes: number;
  readonly memoryBytes: number;
  readonly peakBytes: number;
}

export interface ResourceGroup {
  readonly usage: ResourceUsage;
  readonly limits: ResourceLimits;
  /** How many processes have been killed for exceeding the memory limit. */
  readonly oomKillCount: number;
  /** What blocks a tree on a cluster, such as the job queue. While it is set, timeouts and stall detection pause. */
  readonly waitReason?: string | undefined;
  startProcess(argv: readonly string[], options: ProcessTreeOptions): ProcessTree;
  /** Returns the current number of processes in the group. */
  countProcesses(): number;
  close(): Promise<void>;
}
