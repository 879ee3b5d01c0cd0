/**
 * Runs the commands of one workspace (tool calls, checks and setup) with resource limits, the sandbox and a watchdog,
 * and kills the processes that they leave running.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import bytes from "bytes";
import prettyMs from "pretty-ms";
import { startTicker } from "../system/clock.ts";
import { ignoreMissing } from "../system/errors.ts";
import { truncateMiddle } from "../system/text.ts";
import { BoundedOutput } from "./bounded-output.ts";
import type { Environment } from "./environment.ts";
import { findSingleWorkerFlag } from "./limits.ts";
import { PROCESS_TAG_VARIABLE } from "./processes.ts";
import type { ResourceGroup } from "./resource-group.ts";
import { buildSandboxArgs, type SandboxPaths } from "./sandbox/bubblewrap.ts";

export interface ShellOptions {
  readonly resourceGroup: ResourceGroup;
  readonly cwd: string;
  readonly env: Environment;
  /** Undefined if bubblewrap is unavailable. */
  readonly sandbox: SandboxPaths | undefined;
  /** The maximum time that a command may run without output, CPU usage or I/O. */
  readonly stallMs: number;
}

export interface CommandOptions {
  readonly timeoutMs: number;
  /** Aborting kills the command, and `run` throws the reason. */
  readonly signal: AbortSignal;
  readonly extraWritablePaths?: readonly string[];
  /** Whether to rerun the command if its cluster job is terminated. Unset for a model's command: the model decides. */
  readonly isRetryable?: boolean;
}

export interface CommandResult {
  readonly passed: boolean;
  readonly exitCode: number | undefined;
  /** Interleaved stdout and stderr. The middle of a long output is omitted. */
  readonly output: string;
  /** Why the command was terminated, as a sentence for the model or the user. */
  readonly terminationReason: string | undefined;
  readonly durationMs: number;
  /** Whether the command's cluster job was terminated. */
  readonly isJobTerminated?: boolean;
}

const MAX_OUTPUT_BYTES = 2 ** 30;
/** Linux limits a single argument to 128 KiB. */
const MAX_COMMAND_BYTES = 120 * 1024;
/** After this many job terminations the command is the likely cause, for example by exceeding the job time limit. */
const MAX_JOB_TERMINATIONS = 5;
/** An idle event loop or a polling `sleep` stays below these thresholds. */
const MIN_ACTIVE_CPU_FRACTION = 0.02;
const MIN_ACTIVE_IO_BYTES_PER_MS = 16;

/**
 * Copies the process tag to the file-lock limit, raises the OOM score so that the kernel kills the command before Pi,
 * and redirects stderr to stdout so that their order is preserved.
 */
const WRAPPER_SCRIPT = `{ ulimit -S -x $${PROCESS_TAG_VARIABLE}; echo 500 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@" 2>&1`;

export class Shell {
  readonly resourceGroup: ResourceGroup;
  readonly #options: ShellOptions;

  constructor(options: ShellOptions) {
    this.#options = options;
    this.resourceGroup = options.resourceGroup;
  }

  async run(command: string, options: CommandOptions): Promise<CommandResult> {
    for (let runCount = 1; ; runCount++) {
      const result = await this.#runOnce(command, options);
      if (!(result.isJobTerminated && options.isRetryable) || runCount === MAX_JOB_TERMINATIONS) return result;
    }
  }

  async #runOnce(
    command: string,
    { timeoutMs, signal, extraWritablePaths = [] }: CommandOptions,
  ): Promise<CommandResult> {
    signal.throwIfAborted();
    if (Buffer.byteLength(command) > MAX_COMMAND_BYTES || command.includes("\0")) {
      const terminationReason = `A command must be text of at most ${bytes(MAX_COMMAND_BYTES)}. Put it in a file.`;
      return { passed: false, exitCode: undefined, output: "", terminationReason, durationMs: 0 };
    }
    const { resourceGroup, cwd, env, sandbox } = this.#options;
    const startedMs = performance.now();
    const initialOomKillCount = resourceGroup.oomKillCount;
    const sandboxArgs = sandbox
      ? buildSandboxArgs({ ...sandbox, writable: [...sandbox.writable, ...extraWritablePaths] })
      : [];
    const argv = ["bash", "-c", WRAPPER_SCRIPT, "pi-swarm", ...sandboxArgs, "bash", "-c", command];
    const tree = resourceGroup.startProcess(argv, { cwd, env, role: "command" });

    const output = new BoundedOutput();
    const { promise: terminationRequest, resolve: terminate } = Promise.withResolvers<string | undefined>();
    for (const stream of [tree.process.stdout, tree.process.stderr]) {
      stream.on("data", (chunk: Buffer) => {
        output.appendChunk(chunk);
        if (output.totalBytes > MAX_OUTPUT_BYTES)
          terminate(`It printed more than ${bytes(MAX_OUTPUT_BYTES)} and was ended.`);
      });
    }
    const onAbort = (): void => terminate("It was interrupted.");
    const stopWatchdog = this.#startWatchdog(output, timeoutMs, terminate);
    signal.addEventListener("abort", onAbort);
    const requestedReason = await Promise.race([terminationRequest, tree.exited.then(() => undefined)]);
    signal.removeEventListener("abort", onAbort);
    stopWatchdog();

    // The sandbox's PID namespace kills the remaining processes on exit. Otherwise they must be found by their tag.
    if (sandbox && requestedReason === undefined) tree.untrack();
    else await tree.kill();
    const exitCode = await tree.drainOutput();
    signal.throwIfAborted();
    const jobTerminationMessage =
      tree.jobTerminationReason && `It was cut off, and may have run in part: ${tree.jobTerminationReason}.`;
    const terminationReason =
      requestedReason ??
      jobTerminationMessage ??
      (resourceGroup.oomKillCount > initialOomKillCount ? this.#formatMemoryLimitMessage(command) : undefined);
    return {
      passed: exitCode === 0 && terminationReason === undefined,
      exitCode,
      output: output.toString(),
      terminationReason,
      durationMs: Math.round(performance.now() - startedMs),
      ...(jobTerminationMessage && !requestedReason && { isJobTerminated: true }),
    };
  }

  /** Output, CPU time and I/O count as activity, so a silent test suite continues and `sleep 1000` is terminated. */
  #startWatchdog(output: BoundedOutput, timeoutMs: number, terminate: (reason: string) => void): () => void {
    const { resourceGroup, stallMs } = this.#options;
    let totalMs = 0;
    let inactiveMs = 0;
    let lastActivity = { ...resourceGroup.usage, outputBytes: 0 };
    return startTicker((elapsedMs) => {
      if (resourceGroup.waitReason) return;
      totalMs += elapsedMs;
      inactiveMs += elapsedMs;
      const windowMs = Math.max(inactiveMs, Math.min(stallMs, 2000));
      const isActive =
        output.totalBytes > lastActivity.outputBytes ||
        resourceGroup.usage.cpuMs - lastActivity.cpuMs > windowMs * MIN_ACTIVE_CPU_FRACTION ||
        resourceGroup.usage.ioBytes - lastActivity.ioBytes > windowMs * MIN_ACTIVE_IO_BYTES_PER_MS;
      if (isActive) {
        inactiveMs = 0;
        lastActivity = { ...resourceGroup.usage, outputBytes: output.totalBytes };
      }
      if (totalMs > timeoutMs) terminate(`It ran for more than ${prettyMs(timeoutMs)} and was ended.`);
      if (inactiveMs > stallMs) {
        terminate(
          `It was silent and idle for ${prettyMs(stallMs)} and was ended. Commands must not wait or keep serving.`,
        );
      }
    });
  }

  #formatMemoryLimitMessage(command: string): string {
    // `npm test` does not name the test runner, but package.json does.
    const manifestFile = /\b(npm|pnpm|yarn|bun)\b/.test(command) ? join(this.#options.cwd, "package.json") : undefined;
    const flag = findSingleWorkerFlag(
      command,
      (manifestFile && ignoreMissing(() => readFileSync(manifestFile, "utf8"))) ?? "",
    );
    const advice = flag ? `Run fewer workers: ${flag}.` : "Use less memory, or run less at once.";
    return `It exceeded the ${bytes(this.resourceGroup.limits.memoryBytes)} memory limit and a process was killed. ${advice}`;
  }
}

/** Formats `output` for the model or the user, followed by the termination reason or a nonzero exit code. */
export function formatCommandResult({ output, exitCode, terminationReason }: CommandResult, maxChars: number): string {
  const status = terminationReason ?? (exitCode === 0 ? "" : `Exit code ${exitCode ?? "unknown: it was killed"}.`);
  return [truncateMiddle(output, maxChars), status].filter(Boolean).join("\n") || "(no output)";
}
