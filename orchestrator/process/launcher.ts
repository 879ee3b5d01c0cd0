/** Owns the processes of one run: opens the backend, starts the reaper, and kills remaining processes on disposal. */
import { mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { ignoreMissing } from "../system/errors.ts";
import { resolvePackagePath } from "../system/paths.ts";
import type { Backend, BackendListener } from "./backends/backend.ts";
import { type BackendKind, cleanUpBackends, openBackend } from "./backends/registry.ts";
import type { SlurmOptions } from "./backends/slurm/config.ts";
import { getUserBusEnvironment } from "./backends/systemd.ts";
import type { ResourceLimits } from "./limits.ts";
import { createRunTag, getRunTempDirectory, killTaggedProcesses, sendSignal } from "./processes.ts";
import type { ProcessRole, ResourceGroup } from "./resource-group.ts";

export interface LauncherOptions {
  readonly kind: BackendKind;
  readonly limits: ResourceLimits;
  /** The file that stores the run's process tag, so that the next run can clean up after a crash. */
  readonly processTagFile: string | undefined;
  readonly slurm?: SlurmOptions;
}

/** The members that delegate to `backend` are documented in `Backend`. */
export class Launcher {
  readonly backend: Backend;
  readonly limits: ResourceLimits;
  readonly processTag: string;
  /** A private directory on this machine, removed when the run exits. */
  readonly tempDirectory: string;
  /** A private directory that children can access, removed when the run exits. */
  readonly sharedTempDirectory: string;
  readonly #processTagFile: string | undefined;
  readonly #cancelReaper: () => void;

  static async open(options: LauncherOptions): Promise<Launcher> {
    const { kind, limits, processTagFile, slurm } = options;
    const runTag = createRunTag();
    if (processTagFile !== undefined) {
      await cleanUpPreviousRun(processTagFile);
      writeFileSync(processTagFile, runTag, { mode: 0o600 });
    }
    return new Launcher(await openBackend(kind, { runTag, limits, slurm }), runTag, options);
  }

  private constructor(backend: Backend, runTag: string, { limits, processTagFile }: LauncherOptions) {
    this.backend = backend;
    this.limits = limits;
    this.processTag = runTag;
    this.#processTagFile = processTagFile;
    this.#cancelReaper = startReaper(runTag, backend.cleanupCommand);
    mkdirSync(getRunTempDirectory(runTag), { mode: 0o700 });
    this.tempDirectory = realpathSync(getRunTempDirectory(runTag));
    this.sharedTempDirectory = backend.sharedTempDirectory ?? this.tempDirectory;
  }

  get waitReason(): string | undefined {
    return this.backend.waitReason;
  }

  get hasLimitedSlots(): boolean {
    return this.backend.hasLimitedSlots;
  }

  get maxConcurrentChecks(): number {
    return this.backend.maxConcurrentChecks;
  }

  async start(signal: AbortSignal, listener: BackendListener): Promise<void> {
    await this.backend.start(signal, listener);
  }

  openResourceGroup(role: ProcessRole = "command"): Promise<ResourceGroup> {
    return this.backend.openResourceGroup(role);
  }

  getMaxChildren(): number {
    return this.backend.getMaxChildren();
  }

  checkSandboxSupport(): Promise<string | undefined> {
    return this.backend.checkSandboxSupport();
  }

  assertReachable(urls: readonly string[]): Promise<void> {
    return this.backend.assertReachable(urls);
  }

  describeLimits(): string {
    return this.backend.describeLimits();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // The backend closes first, because its own helper processes, such as srun, also have the run's tag.
    await this.backend.close().finally(() => killTaggedProcesses(this.processTag));
    this.#cancelReaper();
    if (this.#processTagFile !== undefined) rmSync(this.#processTagFile, { force: true });
  }
}

/** Removes the processes, units and jobs of the run in `processTagFile`. They remain if its reaper was also killed. */
export async function cleanUpPreviousRun(processTagFile: string): Promise<void> {
  const runTag = ignoreMissing(() => readFileSync(processTagFile, "latin1"));
  if (!runTag?.match(/^\d{10}$/)) return;
  await killTaggedProcesses(runTag);
  await cleanUpBackends(runTag);
}

/**
 * Starts a shell that blocks on a pipe from this process. When the pipe closes, the shell runs the reaper and then
 * `cleanupCommand`. Returns a function that kills the shell.
 */
function startReaper(runTag: string, cleanupCommand: readonly string[]): () => void {
  const script = 'read -r _; "$1" "$2" "$3"; shift 3; "$@"';
  const scriptArgs = [process.execPath, resolvePackagePath("dist/reaper.js"), runTag, ...cleanupCommand];
  const { pid } = execa("sh", ["-c", script, "pi-swarm-reaper", ...scriptArgs], {
    cwd: "/",
    env: getUserBusEnvironment(),
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    reject: false,
  });
  return () => pid !== undefined && sendSignal(pid, "SIGKILL");
}
