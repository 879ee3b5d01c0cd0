/** A resource group whose process trees run in Slurm jobs, controlled through the node agent of each job. */
import { PassThrough, Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { ResourceLimits } from "../../limits.ts";
import type { ProcessTree, ProcessTreeOptions, ResourceGroup, ResourceUsage } from "../../resource-group.ts";
import type { Cluster, JobSlot } from "./cluster.ts";
import type { SlurmJob } from "./job.ts";
import type { NodeAgentCommand, UsageSample } from "./protocol.ts";

/** If the node takes longer to kill a tree, the whole job is released. */
const KILL_TIMEOUT_MS = 10_000;

let lastTreeId = 0;

export class SlurmResourceGroup implements ResourceGroup {
  usage: ResourceUsage = { cpuMs: 0, ioBytes: 0, memoryBytes: 0, peakBytes: 0 };
  oomKillCount = 0;
  readonly limits: ResourceLimits;
  readonly #cluster: Cluster;
  /** The job of each tree, or undefined while the tree waits for a slot. */
  readonly #trees = new Map<ProcessTree, SlurmJob | undefined>();
  readonly #usageSamples = new Map<number, UsageSample>();
  #reservedSlot: JobSlot | undefined;
  /** Preferred for the next tree, because its node has the workspace's files in its page cache. */
  #lastJob: SlurmJob | undefined;

  /** The first tree runs in `reservedSlot`, if it is defined. */
  constructor(cluster: Cluster, limits: ResourceLimits, reservedSlot: JobSlot | undefined) {
    this.#cluster = cluster;
    this.limits = limits;
    this.#reservedSlot = reservedSlot;
  }

  get waitReason(): string | undefined {
    for (const job of this.#trees.values()) {
      if (job === undefined) return this.#cluster.waitReason;
      if (job.isUnresponsive || job.isTerminated) return `a heartbeat from node ${job.nodeName}`;
    }
    return undefined;
  }

  startProcess(argv: readonly string[], options: ProcessTreeOptions): ProcessTree {
    const treeId = ++lastTreeId;
    const { promise: exited, resolve: resolveExit } = Promise.withResolvers<number | undefined>();
    const output = { stdout: new PassThrough(), stderr: new PassThrough() };
    const acquireController = new AbortController();
    const slot = this.#reservedSlot ?? this.#cluster.acquire(options.role, this.#lastJob, acquireController.signal);
    this.#reservedSlot = undefined;

    const assignedJob = Promise.resolve(slot).then(({ job, release }) => {
      this.#lastJob = job;
      this.#trees.set(tree, job);
      const onJobTerminated = (reason: string): void => {
        tree.jobTerminationReason = reason;
        resolveExit(undefined);
      };
      job.treeListeners.set(treeId, {
        onJobTerminated,
        onMessage: (message): void => {
          if (message.type === "output") return void output[message.stream].write(message.base64, "base64");
          const sample =
            message.type === "exit" ? message.sample : message.samples.find((candidate) => candidate.treeId === treeId);
          if (sample) this.#recordSample(sample);
          if (message.type === "exit") resolveExit(message.exitCode);
        },
      });
      void exited.then(() => job.treeListeners.delete(treeId)).then(release);
      job.sendCommand({ type: "start", treeId, argv, ...options });
      return job;
    });
    assignedJob.catch(() => resolveExit(undefined));
    const sendCommand = (command: NodeAgentCommand): Promise<void> =>
      assignedJob.then((job) => job.sendCommand(command)).catch(() => {});

    const stdin = new Writable({
      decodeStrings: false,
      write: (data: string, _, callback) => void sendCommand({ type: "input", treeId, data }).then(() => callback()),
      final: (callback) => void sendCommand({ type: "input", treeId }).then(() => callback()),
    });
    const tree: ProcessTree = {
      process: { ...output, stdin: options.role === "agent" ? stdin : null },
      exited,
      drainOutput: () => exited.then((exitCode) => nextTurn(exitCode)),
      untrack: () => {},
      kill: async (): Promise<void> => {
        acquireController.abort();
        await sendCommand({ type: "kill", treeId });
        await Promise.race([exited, sleep(KILL_TIMEOUT_MS, undefined, { ref: false })]);
        await this.#trees.get(tree)?.release();
      },
    };
    this.#trees.set(tree, undefined);
    void exited.then(() => {
      this.#trees.delete(tree);
      this.#usageSamples.delete(treeId);
      this.usage = { ...this.usage, memoryBytes: this.#sumField("memoryBytes") };
    });
    return tree;
  }

  countProcesses(): number {
    return this.#sumField("processCount");
  }

  async close(): Promise<void> {
    this.#reservedSlot?.release();
    this.#reservedSlot = undefined;
    await Promise.all([...this.#trees.keys()].map((tree) => tree.kill()));
  }

  #recordSample(sample: UsageSample): void {
    const previousSample = this.#usageSamples.get(sample.treeId);
    const getIncrease = (field: keyof UsageSample): number => sample[field] - (previousSample?.[field] ?? 0);
    this.#usageSamples.set(sample.treeId, sample);
    const memoryBytes = this.#sumField("memoryBytes");
    this.oomKillCount += getIncrease("oomKillCount");
    this.usage = {
      cpuMs: this.usage.cpuMs + getIncrease("cpuMs"),
      ioBytes: this.usage.ioBytes + getIncrease("ioBytes"),
      memoryBytes,
      peakBytes: Math.max(this.usage.peakBytes, memoryBytes),
    };
  }

  #sumField(field: keyof UsageSample): number {
    return this.#usageSamples.values().reduce((total, sample) => total + sample[field], 0);
  }
}
