/** The backend that runs every child and command in a Slurm job. */
import bytes from "bytes";
import { formatCount } from "../../../system/text.ts";
import type { ResourceLimits } from "../../limits.ts";
import type { ProcessRole, ResourceGroup } from "../../resource-group.ts";
import type { Backend, BackendListener, FirstJob, JobQueue } from "../backend.ts";
import { Cluster } from "./cluster.ts";
import { SlurmConfig, type SlurmOptions } from "./config.ts";
import { SlurmResourceGroup } from "./resource-group.ts";

export class SlurmBackend implements Backend {
  readonly kind = "slurm";
  readonly cleanupCommand: readonly string[];
  readonly sharedTempDirectory: string;
  readonly hasLimitedSlots = true;
  /** Checks run on the nodes, so this machine's core count does not apply. */
  readonly maxConcurrentChecks = 16;
  readonly #limits: ResourceLimits;
  readonly #cluster: Cluster;

  constructor(runTag: string, limits: ResourceLimits, options: SlurmOptions) {
    const config = new SlurmConfig(runTag, limits, options);
    this.cleanupCommand = config.cleanupCommand;
    this.sharedTempDirectory = config.tempDirectory;
    this.#limits = limits;
    this.#cluster = new Cluster(config);
  }

  get queue(): JobQueue {
    return { description: this.#cluster.queueDescription, statusCommands: ["squeue --start", "sinfo"] };
  }

  get waitReason(): string | undefined {
    return this.#cluster.waitReason;
  }

  start(signal: AbortSignal, listener: BackendListener): Promise<FirstJob> {
    return this.#cluster.open(signal, listener);
  }

  /** An agent's slot is acquired here, so that time in the queue does not count toward Pi's startup timeout. */
  async openResourceGroup(role: ProcessRole): Promise<ResourceGroup> {
    const reservedSlot = role === "agent" ? await this.#cluster.acquire(role) : undefined;
    return new SlurmResourceGroup(this.#cluster, this.#limits, reservedSlot);
  }

  /** Slurm's scheduler limits the number of children. */
  getMaxChildren(): number {
    return Number.POSITIVE_INFINITY;
  }

  async checkSandboxSupport(): Promise<string | undefined> {
    return this.#cluster.sandboxUnavailableReason;
  }

  assertReachable(urls: readonly string[]): Promise<void> {
    return this.#cluster.assertUrlsReachable(urls);
  }

  describeLimits(): string {
    const cpus = formatCount(Math.ceil(this.#limits.cpus), "CPU");
    return `each child runs in a Slurm job, with ${bytes(this.#limits.memoryBytes)} of memory (monitored) and ${cpus}`;
  }

  close(): Promise<void> {
    return this.#cluster.close();
  }
}
