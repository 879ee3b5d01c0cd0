/** One Slurm job: its srun process, the connection to its node agent, and the detection of its termination. */
import { execa } from "execa";
import { raceWithSignal, startTicker } from "../../../system/clock.ts";
import { BoundedOutput } from "../../bounded-output.ts";
import { getTerminationCause, isJobTerminated } from "./job-termination.ts";
import {
  HEARTBEAT_INTERVAL_MS,
  type NodeAgentCommand,
  NodeAgentMessage,
  type NodeInspection,
  ORPHAN_TIMEOUT_MS,
  readMessages,
} from "./protocol.ts";

/** Receives the messages about one process tree. */
export interface ProcessTreeListener {
  onMessage(message: Exclude<NodeAgentMessage, NodeInspection>): void;
  onJobTerminated(reason: string): void;
}

/** After this long without a message, the controller is polled for the job state and the watchdogs pause. */
const HEARTBEAT_TIMEOUT_MS = 4 * HEARTBEAT_INTERVAL_MS;
const JOB_POLL_INTERVAL_MS = 5000;
/** By this time a running node agent has killed its processes. Slurm takes five minutes to detect a node failure. */
const NODE_FAILURE_TIMEOUT_MS = ORPHAN_TIMEOUT_MS + 15_000;
const CONTROLLER_TIMEOUT_MS = 10_000;

export class SlurmJob {
  /** Defined once the job is queued or has started. */
  id: string | undefined;
  /** Defined after the first inspection. */
  nodeName: string | undefined;
  /** Resolves to the termination reason as a sentence, or to undefined if the job was released. */
  readonly terminated: Promise<string | undefined>;
  readonly treeListeners = new Map<number, ProcessTreeListener>();
  /** Called when a message arrives from a node that was unresponsive. */
  onNodeResponsive: () => void = () => {};
  readonly #env: Readonly<Record<string, string>>;
  readonly #writeLine: (line: string) => void;
  readonly #stderr = new BoundedOutput();
  readonly #terminationController = new AbortController();
  readonly #pendingInspections: ((inspection: NodeInspection) => void)[] = [];
  #isReleased = false;
  #exitCode: number | undefined;
  #sinceLastMessageMs = 0;
  #sinceLastPollMs = JOB_POLL_INTERVAL_MS;

  constructor(srunArgs: readonly string[], env: Readonly<Record<string, string>>) {
    this.#env = env;
    // Detached, because srun would forward the terminal's Ctrl-C to the job.
    const options = { cwd: "/", env, extendEnv: false, detached: true, buffer: false, reject: false } as const;
    const srun = execa("srun", srunArgs, options);
    this.#writeLine = (line: string): void => void srun.stdin.write(line);
    srun.stdin.on("error", () => {});
    srun.stderr.on("data", (chunk: Buffer) => {
      this.#stderr.appendChunk(chunk);
      this.id ??= /\bjob (\d+) queued/.exec(this.#stderr.toString())?.[1];
    });
    readMessages(srun.stdout, NodeAgentMessage, (message) => this.#handleMessage(message));
    void srun.then(({ exitCode }) => {
      this.#exitCode = exitCode ?? 1;
      this.#terminationController.abort();
    });
    const stopLivenessCheck = startTicker((elapsedMs) => this.#checkLiveness(elapsedMs));
    this.terminated = new Promise((resolve) =>
      this.#terminationController.signal.addEventListener("abort", resolve),
    ).then(async () => {
      stopLivenessCheck();
      const reason = this.#isReleased ? undefined : await this.#describeTermination();
      // The node agent exits at the end of its stdin, and Slurm then records the job as completed.
      srun.stdin.end();
      if (this.nodeName !== undefined && !this.isUnresponsive)
        await raceWithSignal(srun, AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS)).catch(() => {});
      if (this.#exitCode === undefined && this.id !== undefined) await this.#runSlurmCommand("scancel", this.id);
      srun.kill();
      for (const listener of this.treeListeners.values())
        listener.onJobTerminated(reason ?? "its Slurm job was released");
      return reason;
    });
  }

  get isTerminated(): boolean {
    return this.#terminationController.signal.aborted;
  }

  /** Whether the node has missed several heartbeats. */
  get isUnresponsive(): boolean {
    return this.#sinceLastMessageMs > HEARTBEAT_TIMEOUT_MS;
  }

  /** The node on which the node agent exited with an error. srun reports it even if the agent sent no message. */
  get failedNodeName(): string | undefined {
    return /(\S+): task 0: Exited/.exec(this.#stderr.toString())?.[1];
  }

  sendCommand(command: NodeAgentCommand): void {
    if (!this.isTerminated) this.#writeLine(`${JSON.stringify(command)}\n`);
  }

  /** Waits while the job is queued. Resolves to undefined if the job terminates first. */
  inspectNode(paths: readonly string[], urls: readonly string[]): Promise<NodeInspection | undefined> {
    this.sendCommand({ type: "inspect", paths, urls });
    const inspection = new Promise<NodeInspection>((resolve) => this.#pendingInspections.push(resolve));
    return Promise.race([inspection, this.terminated.then(() => undefined)]);
  }

  /** Returns Slurm's reason code for a pending job, such as `Resources` or `Priority`. */
  async fetchPendingReason(): Promise<string | undefined> {
    return /\bReason=(?!None)(\w+)/.exec(await this.#fetchJobRecord())?.[1];
  }

  async release(): Promise<void> {
    this.#isReleased ||= !this.isTerminated;
    this.#terminationController.abort();
    await this.terminated;
  }

  #handleMessage(message: NodeAgentMessage): void {
    const wasUnresponsive = this.isUnresponsive;
    this.#sinceLastMessageMs = 0;
    if (wasUnresponsive) this.onNodeResponsive();
    if (message.type === "inspection") {
      this.id = message.jobId;
      this.nodeName = message.nodeName;
      this.#pendingInspections.shift()?.(message);
    } else if (message.type === "heartbeat") {
      this.sendCommand({ type: "heartbeat" });
      for (const listener of this.treeListeners.values()) listener.onMessage(message);
    } else this.treeListeners.get(message.treeId)?.onMessage(message);
  }

  #checkLiveness(elapsedMs: number): void {
    if (this.nodeName === undefined) return;
    this.#sinceLastMessageMs += elapsedMs;
    this.#sinceLastPollMs += elapsedMs;
    if (this.#sinceLastMessageMs > NODE_FAILURE_TIMEOUT_MS) this.#terminationController.abort();
    if (!this.isUnresponsive || this.#sinceLastPollMs < JOB_POLL_INTERVAL_MS) return;
    this.#sinceLastPollMs = 0;
    void this.#fetchJobRecord().then((jobRecord) => isJobTerminated(jobRecord) && this.#terminationController.abort());
  }

  async #describeTermination(): Promise<string> {
    const cause = getTerminationCause({
      jobRecord: await this.#fetchJobRecord(),
      stderr: this.#stderr.toString(),
      exitCode: this.#exitCode,
    });
    return [this.id ? `Slurm job ${this.id}` : "A Slurm job", this.nodeName && `on ${this.nodeName}`, cause]
      .filter(Boolean)
      .join(" ");
  }

  async #fetchJobRecord(): Promise<string> {
    return this.id === undefined ? "" : this.#runSlurmCommand("scontrol", "show", "job", this.id);
  }

  async #runSlurmCommand(program: string, ...args: string[]): Promise<string> {
    const options = { env: this.#env, extendEnv: false, reject: false, timeout: CONTROLLER_TIMEOUT_MS } as const;
    return (await execa(program, args, { ...options, stdin: "ignore" })).stdout ?? "";
  }
}
