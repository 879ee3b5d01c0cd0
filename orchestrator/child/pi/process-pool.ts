/**
 * A pool of Pi processes. Starting a process costs over ten times as much CPU time as reusing one.
 *
 * A conversation holds a child only while it runs turns, and releases it while its submission is verified.
 */
import { availableParallelism } from "node:os";
import type { Model } from "../../models/model.ts";
import type { Environment } from "../../process/environment.ts";
import type { Launcher } from "../../process/launcher.ts";
import { raceWithSignal } from "../../system/clock.ts";
import { getErrorMessage, UserError } from "../../system/errors.ts";
import { WaitQueue } from "../../system/wait-queue.ts";
import type { PiInstallation } from "./installation.ts";
import { buildChildArgv, Child } from "./process.ts";
import { ModelCatalog } from "./rpc-messages.ts";

export interface ChildPoolOptions {
  readonly pi: PiInstallation;
  readonly launcher: Launcher;
  readonly agentDir: string;
  readonly env: Environment;
}

/** The role extensions that a child loads. A child is reused only for an identical list. */
type Extensions = readonly string[];

/** While children are released at shorter intervals than this, another child would only compete for the CPU. */
const SCALE_UP_DELAY_MS = 250;
const START_TIMEOUT_MS = 5 * 60_000;
const MAX_START_ATTEMPTS = 5;
const EXIT_GRACE_MS = 1000;
const MAX_CHILD_MEMORY_BYTES = 320 * 2 ** 20;
const MAX_CHILD_USES = 100;

export class ChildPool {
  readonly #options: ChildPoolOptions;
  readonly #children = new Map<Child, { useCount: number }>();
  readonly #pendingStarts: Extensions[] = [];
  readonly #waitQueue = new WaitQueue<Extensions, Child>((child) => this.release(child));
  #idleChildren: Child[] = [];
  #failedStartCount = 0;
  #scaleUpTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(options: ChildPoolOptions) {
    this.#options = options;
  }

  /** Returns the models that are available to Pi. */
  async fetchModelCatalog(signal: AbortSignal): Promise<Model[]> {
    for (let attempt = 1; ; attempt++) {
      const child = await this.acquire([], signal);
      try {
        return ModelCatalog.parse(await raceWithSignal(child.sendCommand("get_available_models"), signal)).models;
      } catch (error) {
        if (child.isAlive || attempt === MAX_START_ATTEMPTS) throw error;
      } finally {
        this.release(child);
      }
    }
  }

  /** Starts up to `count` children, at most one per core. The first starts alone, because the run waits for it. */
  async prestartChildren(count: number): Promise<void> {
    await this.#startChild([]);
    if (this.#isClosed) return;
    const missingCount = Math.min(count, availableParallelism()) - this.#children.size - this.#pendingStarts.length;
    for (let index = 0; index < missingCount; index++) void this.#startChild([]);
  }

  async acquire(extensions: Extensions, signal: AbortSignal): Promise<Child> {
    signal.throwIfAborted();
    const pendingChild = this.#waitQueue.wait(extensions, signal);
    this.#assignIdleChildren();
    if (this.#children.size + this.#pendingStarts.length === 0) this.#scaleUp();
    return pendingChild;
  }

  /** `child` must be idle or have exited. If it is over its use or memory limit, a replacement starts at once. */
  release(child: Child): void {
    const record = this.#children.get(child);
    if (!record || !child.isAlive || this.#isClosed) return;
    record.useCount++;
    const { extensions, resourceGroup } = child;
    const isOverLimit = record.useCount >= MAX_CHILD_USES || resourceGroup.usage.memoryBytes > MAX_CHILD_MEMORY_BYTES;
    // A subprocess of a role extension may hold state of the previous todo.
    if (isOverLimit || (extensions.length > 0 && resourceGroup.countProcesses() > 1)) {
      void child.terminate(EXIT_GRACE_MS);
      void this.#startChild(extensions);
      return;
    }
    this.#idleChildren.push(child);
    this.#cancelScaleUp();
    this.#assignIdleChildren();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isClosed = true;
    this.#cancelScaleUp();
    await Promise.all(this.#children.keys().map((child) => child.terminate(EXIT_GRACE_MS)));
  }

  #assignIdleChildren(): void {
    this.#waitQueue.dispatch((extensions) => {
      const child = this.#idleChildren.find((idle) => idle.isAlive && areExtensionsEqual(idle.extensions, extensions));
      this.#idleChildren = this.#idleChildren.filter((idle) => idle !== child && idle.isAlive);
      return child;
    });
    if (this.#waitQueue.size === 0) return;
    // On a cluster, an idle child that matches no waiter may occupy the only job slot.
    if (this.#options.launcher.hasLimitedSlots) void this.#idleChildren.shift()?.terminate(EXIT_GRACE_MS);
    if (!this.#isClosed) this.#scaleUpTimer ??= setTimeout(() => this.#scaleUp(), SCALE_UP_DELAY_MS);
  }

  #cancelScaleUp(): void {
    clearTimeout(this.#scaleUpTimer);
    this.#scaleUpTimer = undefined;
  }

  /** Starts a child for each waiter that no pending start matches. */
  #scaleUp(): void {
    this.#cancelScaleUp();
    const unassignedStarts = [...this.#pendingStarts];
    for (const extensions of this.#waitQueue.requests) {
      const index = unassignedStarts.findIndex((pending) => areExtensionsEqual(pending, extensions));
      if (index >= 0) unassignedStarts.splice(index, 1);
      else if (this.#pendingStarts.length < availableParallelism()) void this.#startChild(extensions);
    }
  }

  async #startChild(extensions: Extensions): Promise<void> {
    const { launcher, pi, agentDir, env } = this.#options;
    this.#pendingStarts.push(extensions);
    let child: Child | undefined;
    try {
      const resourceGroup = await launcher.openResourceGroup("agent");
      if (this.#isClosed) return await resourceGroup.close();
      const argv = buildChildArgv(pi, agentDir, extensions);
      const newChild = new Child({ argv, cwd: agentDir, env, resourceGroup, extensions });
      child = newChild;
      this.#children.set(newChild, { useCount: 0 });
      void newChild.exited.then(() => this.#children.delete(newChild));
      await raceWithSignal(newChild.sendCommand("get_state"), AbortSignal.timeout(START_TIMEOUT_MS));
      this.#failedStartCount = 0;
      this.#idleChildren.push(newChild);
    } catch (error) {
      await child?.kill("it did not start");
      this.#failedStartCount++;
      if (this.#failedStartCount >= MAX_START_ATTEMPTS) {
        const message = `Pi failed to start ${this.#failedStartCount} times: ${getErrorMessage(error)}.`;
        this.#waitQueue.reject(new UserError(`${message} Check that \`pi\` runs, and the \`--memory\` limit.`));
      }
    } finally {
      this.#pendingStarts.splice(this.#pendingStarts.indexOf(extensions), 1);
      this.#assignIdleChildren();
    }
  }
}

function areExtensionsEqual(left: Extensions, right: Extensions): boolean {
  return left.join("\0") === right.join("\0");
}
