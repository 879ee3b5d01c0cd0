/** The interface that each way of launching processes implements: plain processes, systemd scopes and Slurm jobs. */
import type { ProcessRole, ResourceGroup } from "../resource-group.ts";

export interface BackendListener {
  /** Called if `start` has to wait for its job in a queue. */
  readonly onFirstJobQueued: (text: string) => void;
  /** Called when a later job is queued, terminated or rejected. */
  readonly onNotice: (text: string) => void;
}

/** The batch queue in which a remote backend's jobs wait. */
export interface JobQueue {
  /** The queue's name and the most recent reason for a pending job. */
  readonly description: string;
  /** The commands with which a user inspects the queue. */
  readonly statusCommands: readonly string[];
}

/** The job in which a remote backend verified its first node. */
export interface FirstJob {
  readonly jobId: string;
  readonly nodeName: string;
}

export interface Backend {
  readonly kind: "systemd" | "process" | "slurm";
  /** Removes what the backend created for this run. It works after the orchestrator has exited. */
  readonly cleanupCommand: readonly string[];
  /** Replaces the run's temporary directory if children cannot access this machine's. */
  readonly sharedTempDirectory?: string;
  /** Absent if processes start immediately. */
  readonly queue?: JobQueue;
  /** What currently prevents a new process from starting. */
  readonly waitReason?: string;
  /** Whether an idle child occupies a slot that a new child may need. */
  readonly hasLimitedSlots: boolean;
  readonly maxConcurrentChecks: number;
  /** How to configure the machine if the kernel could enforce the resource limits and does not. */
  readonly limitEnforcementFix?: string;

  /** Must be called before `openResourceGroup`. A remote backend waits for its first job and returns it. */
  start(signal: AbortSignal, listener: BackendListener): Promise<FirstJob | undefined>;
  /** `role` is the role of the first process that the group will start. */
  openResourceGroup(role: ProcessRole): Promise<ResourceGroup>;
  /** Returns how many children can run concurrently: at least one. */
  getMaxChildren(): number;
  /** Returns the reason if commands cannot run in the sandbox. */
  checkSandboxSupport(): Promise<string | undefined>;
  /** Throws a UserError if children run on another machine that cannot connect to one of `urls`. */
  assertReachable(urls: readonly string[]): Promise<void>;
  /** Returns a sentence that states where children run and their resource limits. */
  describeLimits(): string;
  /** Kills the processes of every resource group, and releases the backend's units or jobs. */
  close(): Promise<void>;
}
