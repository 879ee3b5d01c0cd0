/** The backend for this machine: creates resource groups with the plain or systemd driver and samples their usage. */
import { availableParallelism } from "node:os";
import bytes from "bytes";
import { formatCount } from "../../system/text.ts";
import type { ResourceLimits } from "../limits.ts";
import { formatTreeTag, listProcesses } from "../processes.ts";
import type { ResourceGroup } from "../resource-group.ts";
import { checkSandboxSupport } from "../sandbox/bubblewrap.ts";
import { readAvailableMemoryBytes } from "../usage.ts";
import type { Backend } from "./backend.ts";
import { LocalResourceGroup, type ResourceController } from "./local-resource-group.ts";

/** The part of a local backend that differs between plain processes and systemd. */
export interface LocalDriver extends Pick<Backend, "kind" | "cleanupCommand" | "limitEnforcementFix"> {
  /** Completes the phrase "each child runs". */
  readonly description: string;
  /** Whether the kernel enforces each limit. */
  readonly enforcedLimits: { readonly memory: boolean; readonly cpu: boolean };
  createResourceController(groupId: number): Promise<ResourceController>;
  close(): Promise<void>;
}

/** Short enough to detect a process over its memory limit before it exhausts the machine's memory. */
const SAMPLE_INTERVAL_MS = 250;
/** A group with no running command is sampled once in this many intervals. */
const IDLE_SAMPLE_INTERVAL_TICKS = 8;
/** The approximate memory usage of Pi alone, assumed until a child has been measured. */
const MIN_PEAK_BYTES = 200 * 2 ** 20;
/** Reserved for the model server and the desktop. */
const RESERVED_MEMORY_BYTES = 512 * 2 ** 20;

export class LocalBackend implements Backend {
  readonly kind: Backend["kind"];
  readonly cleanupCommand: readonly string[];
  readonly limitEnforcementFix: string | undefined;
  readonly hasLimitedSlots = false;
  readonly #driver: LocalDriver;
  readonly #runTag: string;
  readonly #limits: ResourceLimits;
  readonly #groups = new Set<LocalResourceGroup>();
  #sampleTimer: NodeJS.Timeout | undefined;
  #peakBytes = MIN_PEAK_BYTES;
  /** Groups and process trees share one id sequence. */
  #lastId = 0;

  constructor(driver: LocalDriver, runTag: string, limits: ResourceLimits) {
    this.kind = driver.kind;
    this.cleanupCommand = driver.cleanupCommand;
    this.limitEnforcementFix = driver.limitEnforcementFix;
    this.#driver = driver;
    this.#runTag = runTag;
    this.#limits = limits;
    this.#scheduleSample(0);
  }

  get maxConcurrentChecks(): number {
    return availableParallelism();
  }

  async start(): Promise<undefined> {}

  async openResourceGroup(): Promise<ResourceGroup> {
    const group: LocalResourceGroup = new LocalResourceGroup({
      resourceController: await this.#driver.createResourceController(++this.#lastId),
      limits: this.#limits,
      enforcesMemoryLimit: !this.#driver.enforcedLimits.memory,
      allocateTree: () => {
        const treeId = ++this.#lastId;
        return { treeId, processTag: formatTreeTag(this.#runTag, treeId) };
      },
      onClose: () => this.#groups.delete(group),
    });
    this.#groups.add(group);
    return group;
  }

  /** Returns how many children fit in memory if each reaches the highest peak usage measured so far. */
  getMaxChildren(): number {
    const usedBytes = this.#groups.values().reduce((total, group) => total + group.usage.memoryBytes, 0);
    return Math.max(1, Math.floor((readAvailableMemoryBytes() + usedBytes - RESERVED_MEMORY_BYTES) / this.#peakBytes));
  }

  checkSandboxSupport(): Promise<string | undefined> {
    return checkSandboxSupport();
  }

  async assertReachable(): Promise<void> {}

  describeLimits(): string {
    const { description, enforcedLimits } = this.#driver;
    const memory = `${bytes(this.#limits.memoryBytes)} of memory (${enforcedLimits.memory ? "enforced" : "monitored"})`;
    const cpu = enforcedLimits.cpu ? `${formatCount(this.#limits.cpus, "core")} (enforced)` : "no CPU quota";
    return `each child runs ${description}, with ${memory} and ${cpu}`;
  }

  async close(): Promise<void> {
    clearTimeout(this.#sampleTimer);
    this.#sampleTimer = undefined;
    await Promise.all([...this.#groups].map((group) => group.close()));
    await this.#driver.close();
  }

  #scheduleSample(tick: number): void {
    this.#sampleTimer = setTimeout(async () => {
      const includesIdleGroups = (tick + 1) % IDLE_SAMPLE_INTERVAL_TICKS === 0;
      const groups = [...this.#groups].filter(
        (group) => includesIdleGroups || group.hasCommandOlderThan(SAMPLE_INTERVAL_MS / 2),
      );
      const processTable = groups.length > 0 ? listProcesses() : [];
      for (const group of groups) {
        await group.sampleUsage(processTable);
        this.#peakBytes = Math.max(this.#peakBytes, group.usage.peakBytes);
      }
      if (this.#sampleTimer) this.#scheduleSample(tick + 1);
    }, SAMPLE_INTERVAL_MS).unref();
  }
}
