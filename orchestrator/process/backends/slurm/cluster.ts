/**
 * The pool of a run's Slurm jobs: submits jobs on demand, assigns their slots, and releases idle jobs.
 *
 * Each job has one slot for an agent and one for a command or check. With separate jobs, agents could fill the cluster
 * and deadlock waiting for their commands to be scheduled. Jobs are reused, so most commands do not wait in the queue.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { raceWithSignal } from "../../../system/clock.ts";
import { UserError } from "../../../system/errors.ts";
import { WaitQueue } from "../../../system/wait-queue.ts";
import type { ProcessRole } from "../../resource-group.ts";
import type { BackendListener } from "../backend.ts";
import { findNodeProblem, findNodeStartupProblem, type SlurmConfig } from "./config.ts";
import { SlurmJob } from "./job.ts";
import type { NodeInspection } from "./protocol.ts";

export interface JobSlot {
  readonly job: SlurmJob;
  release(): void;
}

interface SlotRequest {
  readonly role: ProcessRole;
  readonly preferredJob: SlurmJob | undefined;
}

interface RunningJob {
  readonly job: SlurmJob;
  readonly occupiedRoles: Set<ProcessRole>;
  readonly idleTimer: NodeJS.Timeout;
}

const IDLE_TIMEOUT_MS = 60_000;
const RESUBMIT_DELAY_MS = 5000;
/** A shorter wait is Slurm's normal scheduling latency, and is not reported. */
const QUEUE_NOTICE_DELAY_MS = 3000;
/** Unless EnforcePartLimits is set, a job that exceeds the cluster's limits stays pending with one of these reasons. */
const UNSCHEDULABLE_REASON =
  /^(Partition(Config|\w+Limit)|BadConstraints|Invalid\w+|\w*Max\w+Per(Job|Node)\w*|MaxMemPerLimit)$/;

export class Cluster {
  /** Undefined if the sandbox works on the first node. */
  sandboxUnavailableReason: string | undefined;
  readonly #config: SlurmConfig;
  readonly #queuedJobs = new Set<SlurmJob>();
  readonly #runningJobs = new Set<RunningJob>();
  readonly #excludedNodes = new Set<string>();
  readonly #closeController = new AbortController();
  readonly #waiters = new WaitQueue<SlotRequest, JobSlot>((slot) => slot.release());
  #onNotice: (text: string) => void = () => {};
  #lastNotice = "";
  #pendingReason: string | undefined;

  constructor(config: SlurmConfig) {
    this.#config = config;
  }

  get queueDescription(): string {
    return `Slurm's queue${this.#pendingReason ? ` (${this.#pendingReason})` : ""}`;
  }

  /** Defined while any caller of `acquire` is waiting for a slot. */
  get waitReason(): string | undefined {
    return this.#waiters.size > 0 ? this.queueDescription : undefined;
  }

  /** Waits for the first job. A problem with that job is treated as a configuration error, and throws a UserError. */
  async open(signal: AbortSignal, { onFirstJobQueued, onNotice }: BackendListener): Promise<NodeInspection> {
    this.#onNotice = onNotice;
    const unschedulableController = new AbortController();
    const job = this.#submitJob((text) => {
      if (!UNSCHEDULABLE_REASON.test(this.#pendingReason ?? "")) return onFirstJobQueued(text);
      unschedulableController.abort(
        this.#config.createStartupError(`Slurm queued a job that it can never start (${this.#pendingReason})`),
      );
    });
    const inspection = await raceWithSignal(
      job.inspectNode(this.#config.sharedPaths, []),
      AbortSignal.any([signal, unschedulableController.signal]),
    );
    if (inspection === undefined) throw this.#config.createStartupError((await job.terminated) ?? "");
    this.sandboxUnavailableReason = inspection.sandboxUnavailableReason;
    assertNodeUsable(inspection);
    this.#registerJob(job);
    return inspection;
  }

  /** Pi sends its requests from the node, where an address such as localhost refers to a different machine. */
  async assertUrlsReachable(urls: readonly string[]): Promise<void> {
    const [runningJob] = this.#runningJobs;
    const inspection = await runningJob?.job.inspectNode([], [...new Set(urls)]);
    if (inspection) assertNodeUsable(inspection);
  }

  /** Resolves to the first slot for `role` that becomes available, in a running job or in a new one. */
  acquire(
    role: ProcessRole,
    preferredJob?: SlurmJob,
    signal: AbortSignal = this.#closeController.signal,
  ): Promise<JobSlot> {
    const pendingSlot = this.#waiters.wait({ role, preferredJob }, signal);
    this.#assignSlots();
    return pendingSlot;
  }

  async close(): Promise<void> {
    this.#closeController.abort();
    const jobs = [...this.#queuedJobs, ...this.#runningJobs.values().map(({ job }) => job)];
    await Promise.all(jobs.map((job) => job.release()));
    await this.#config.close();
  }

  /** Assigns the free slots, and submits enough jobs for the requests that remain. */
  #assignSlots(): void {
    if (this.#closeController.signal.aborted) return;
    this.#waiters.dispatch((request) => this.#allocateSlot(request));
    const agentCount = this.#waiters.requests.filter(({ role }) => role === "agent").length;
    const commandCount = this.#waiters.size - agentCount;
    while (this.#queuedJobs.size < Math.max(agentCount, commandCount)) void this.#addJob();
  }

  #allocateSlot({ role, preferredJob }: SlotRequest): JobSlot | undefined {
    const candidates = [...this.#runningJobs].filter(
      ({ job, occupiedRoles }) => !job.isTerminated && !job.isUnresponsive && !occupiedRoles.has(role),
    );
    const selected = candidates.find(({ job }) => job === preferredJob) ?? candidates[0];
    if (selected === undefined) return undefined;
    selected.occupiedRoles.add(role);
    return {
      job: selected.job,
      release: (): void => {
        selected.occupiedRoles.delete(role);
        selected.idleTimer.refresh();
        this.#assignSlots();
      },
    };
  }

  async #addJob(): Promise<void> {
    const job = this.#submitJob((text) => this.#waiters.size > 0 && this.#emitNotice(text));
    const inspection = await job.inspectNode(this.#config.sharedPaths, []);
    const nodeName = inspection?.nodeName ?? job.failedNodeName;
    const problem = inspection
      ? findNodeProblem(inspection, { requiresSandbox: this.sandboxUnavailableReason === undefined })
      : findNodeStartupProblem(nodeName, (await job.terminated) ?? "");
    if (inspection && !problem) return this.#registerJob(job);
    if (nodeName !== undefined && problem) {
      this.#excludedNodes.add(nodeName);
      this.#emitNotice(`${problem} This run continues without that node.`);
      await job.release();
    } else if (!this.#closeController.signal.aborted) {
      // The failure can be transient: the controller is restarting, or the user's job quota is exhausted.
      this.#emitNotice(`${await job.terminated}. Resubmitting the job.`);
      await sleep(RESUBMIT_DELAY_MS, undefined, { ref: false });
    }
    this.#queuedJobs.delete(job);
    this.#assignSlots();
  }

  #submitJob(onPending: (text: string) => void): SlurmJob {
    const job = new SlurmJob(this.#config.buildSrunArgs([...this.#excludedNodes]), this.#config.env);
    this.#queuedJobs.add(job);
    void this.#reportPendingReason(job, onPending);
    return job;
  }

  /** Polls with backoff: the controller has no reason until its scheduler evaluates the job, which can take minutes. */
  async #reportPendingReason(job: SlurmJob, onPending: (text: string) => void): Promise<void> {
    const isQueued = (): boolean => job.nodeName === undefined && !job.isTerminated;
    for (let delayMs = QUEUE_NOTICE_DELAY_MS; isQueued(); delayMs *= 2) {
      await sleep(delayMs, undefined, { ref: false });
      const reason = isQueued() ? await job.fetchPendingReason() : undefined;
      if (reason === undefined || !isQueued()) continue;
      this.#pendingReason = reason;
      return onPending(`Waiting in ${this.queueDescription}. The wait does not count as an attempt.`);
    }
  }

  #registerJob(job: SlurmJob): void {
    const occupiedRoles = new Set<ProcessRole>();
    const idleTimer = setTimeout(() => occupiedRoles.size === 0 && job.release(), IDLE_TIMEOUT_MS).unref();
    const runningJob = { job, occupiedRoles, idleTimer };
    this.#queuedJobs.delete(job);
    this.#runningJobs.add(runningJob);
    // A request that skipped this job while it was unresponsive may never get a slot in another job.
    job.onNodeResponsive = (): void => this.#assignSlots();
    void job.terminated.then((reason) => {
      clearTimeout(idleTimer);
      this.#runningJobs.delete(runningJob);
      if (reason !== undefined) this.#emitNotice(`${reason}. Its work continues in another job, in the same attempt.`);
      this.#assignSlots();
    });
    this.#assignSlots();
  }

  #emitNotice(text: string): void {
    if (text !== this.#lastNotice && !this.#closeController.signal.aborted) this.#onNotice(text);
    this.#lastNotice = text;
  }
}

function assertNodeUsable(inspection: NodeInspection): void {
  const problem = findNodeProblem(inspection, { requiresSandbox: false });
  if (problem) throw new UserError(problem);
}
