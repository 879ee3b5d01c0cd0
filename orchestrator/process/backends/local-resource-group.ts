/** A resource group on this machine: spawns its process trees, measures their usage and kills them. */
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import type { ResourceLimits } from "../limits.ts";
import {
  findTaggedProcesses,
  killProcesses,
  listProcesses,
  PROCESS_TAG_VARIABLE,
  type ProcessInfo,
  sendSignal,
} from "../processes.ts";
import type { ProcessRole, ProcessTree, ProcessTreeOptions, ResourceGroup, ResourceUsage } from "../resource-group.ts";
import { measureProcessUsage, type ProcessUsage } from "../usage.ts";

/** The kernel mechanism, such as a cgroup, that applies the limits of one resource group. */
export interface ResourceController {
  /** Returns the arguments to prepend to a command so that it starts under this controller. */
  getCommandPrefix(treeId: number): readonly string[];
  /** Returns the processes that the kernel attributes to `treeId`. */
  listPids(treeId: number): readonly number[];
  /** Returns how many processes the kernel's OOM killer has killed under this controller. */
  readOomKillCount(): number;
  close(): Promise<void>;
}

export interface ResourceGroupOptions {
  readonly resourceController: ResourceController;
  readonly limits: ResourceLimits;
  /** Whether `sampleUsage` enforces the memory limit, because the kernel does not. */
  readonly enforcesMemoryLimit: boolean;
  readonly allocateTree: () => { readonly treeId: number; readonly processTag: string };
  readonly onClose: () => void;
}

interface TrackedTree {
  readonly role: ProcessRole;
  readonly startedMs: number;
  readonly selectProcesses: (processTable: readonly ProcessInfo[]) => ProcessInfo[];
}

const DRAIN_TIMEOUT_MS = 1000;

export class LocalResourceGroup implements ResourceGroup {
  usage: ResourceUsage = { cpuMs: 0, ioBytes: 0, memoryBytes: 0, peakBytes: 0 };
  readonly limits: ResourceLimits;
  readonly #options: ResourceGroupOptions;
  readonly #trees = new Map<ProcessTree, TrackedTree>();
  #lastTotals = { cpuMs: 0, ioBytes: 0 };
  #userspaceOomKillCount = 0;

  constructor(options: ResourceGroupOptions) {
    this.#options = options;
    this.limits = options.limits;
  }

  get oomKillCount(): number {
    return this.#userspaceOomKillCount + this.#options.resourceController.readOomKillCount();
  }

  startProcess(argv: readonly string[], { cwd, env, role }: ProcessTreeOptions): ProcessTree {
    const { resourceController, allocateTree } = this.#options;
    const { treeId, processTag } = allocateTree();
    const [program = "", ...args] = [...resourceController.getCommandPrefix(treeId), ...argv];
    const subprocess = execa(program, args, {
      cwd,
      env: { ...env, [PROCESS_TAG_VARIABLE]: processTag },
      extendEnv: false,
      // A new session has no controlling terminal to prompt on, and Ctrl-C signals only the orchestrator.
      detached: true,
      stdin: role === "agent" ? "pipe" : "ignore",
      buffer: false,
      reject: false,
    });
    // execa settles only after the pipes close, and a daemon can keep them open.
    const exited = new Promise<number | undefined>((resolve) => {
      subprocess.nodeChildProcess.on("exit", (code) => resolve(code ?? undefined));
      void subprocess.then(({ exitCode }) => resolve(exitCode));
    });
    const selectProcesses = (processTable: readonly ProcessInfo[]): ProcessInfo[] => {
      const memberPids = new Set(resourceController.listPids(treeId));
      return [
        ...new Set([
          ...findTaggedProcesses(processTag, processTable),
          ...processTable.filter(({ pid }) => memberPids.has(pid)),
        ]),
      ];
    };
    const tree: ProcessTree = {
      process: subprocess,
      exited,
      drainOutput: async (): Promise<number | undefined> => {
        await Promise.race([subprocess, sleep(DRAIN_TIMEOUT_MS, undefined, { ref: false })]);
        subprocess.stdout.destroy();
        subprocess.stderr.destroy();
        return exited;
      },
      untrack: () => void this.#trees.delete(tree),
      kill: async (): Promise<void> => {
        await killProcesses(() => selectProcesses(listProcesses()).map(({ pid }) => pid));
        // A process that has not called exec yet does not have its tag.
        subprocess.kill("SIGKILL");
        tree.untrack();
      },
    };
    this.#trees.set(tree, { role, selectProcesses, startedMs: performance.now() });
    return tree;
  }

  hasCommandOlderThan(ageMs: number): boolean {
    return this.#trees.values().some((tree) => tree.role === "command" && performance.now() - tree.startedMs > ageMs);
  }

  countProcesses(): number {
    const processTable = listProcesses();
    return this.#trees.values().reduce((total, tree) => total + tree.selectProcesses(processTable).length, 0);
  }

  async sampleUsage(processTable: readonly ProcessInfo[]): Promise<void> {
    const measureRole = (role: ProcessRole): Promise<ProcessUsage[]> =>
      measureProcessUsage(
        [...this.#trees.values()].flatMap((tree) => (tree.role === role ? tree.selectProcesses(processTable) : [])),
      );
    const commandUsages = await measureRole("command");
    const agentUsages = await measureRole("agent");
    const sumField = (field: keyof ProcessUsage): number =>
      [...commandUsages, ...agentUsages].reduce((total, usage) => total + usage[field], 0);

    const totals = { cpuMs: sumField("cpuMs"), ioBytes: sumField("ioBytes") };
    const memoryBytes = sumField("memoryBytes");
    this.usage = {
      // The totals decrease when a tree exits, so only increases are accumulated.
      cpuMs: this.usage.cpuMs + Math.max(0, totals.cpuMs - this.#lastTotals.cpuMs),
      ioBytes: this.usage.ioBytes + Math.max(0, totals.ioBytes - this.#lastTotals.ioBytes),
      memoryBytes,
      peakBytes: Math.max(this.usage.peakBytes, Math.min(memoryBytes, this.limits.memoryBytes)),
    };
    this.#lastTotals = totals;
    if (this.#options.enforcesMemoryLimit)
      this.#enforceMemoryLimit(commandUsages.length > 0 ? commandUsages : agentUsages, memoryBytes);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#trees.keys()].map((tree) => tree.kill()));
    await this.#options.resourceController.close();
    this.#options.onClose();
  }

  /** Emulates the kernel's OOM killer: kills the largest `candidates` until the usage is within the limit. */
  #enforceMemoryLimit(candidates: readonly ProcessUsage[], memoryBytes: number): void {
    let excessBytes = memoryBytes - this.limits.memoryBytes;
    for (const candidate of candidates.toSorted((a, b) => b.memoryBytes - a.memoryBytes)) {
      if (excessBytes <= 0) return;
      this.#userspaceOomKillCount++;
      sendSignal(candidate.pid, "SIGKILL");
      excessBytes -= candidate.memoryBytes;
    }
  }
}
