/** A run's Slurm configuration: the srun arguments, the requirements for a node, and the cleanup command. */
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import which from "which";
import { UserError } from "../../../system/errors.ts";
import { getStateDirectory, resolvePackagePath } from "../../../system/paths.ts";
import type { ResourceLimits } from "../../limits.ts";
import { PROCESS_TAG_VARIABLE } from "../../processes.ts";
import type { NodeInspection } from "./protocol.ts";

export interface SlurmOptions {
  readonly partition?: string;
  readonly options: readonly string[];
  /** Paths that every node must be able to access, in addition to the run's temporary directory. */
  readonly sharedPaths: readonly string[];
}

const MIB = 2 ** 20;
/** Memory for Pi and the node agent, so that a command can use the whole limit as it can on a single machine. */
const OVERHEAD_BYTES = 512 * MIB;
/** Inside an allocation, these variables make srun start a job step instead of a new job. */
const ALLOCATION_VARIABLE = /^SLURM_(?!CONF)/;
const NOT_INSTALLED_PATTERN = /No such file|Cannot find module/;

export class SlurmConfig {
  /** A private directory on the shared file system, removed when the run exits. */
  readonly tempDirectory: string;
  readonly sharedPaths: readonly string[];
  /** The environment of Slurm commands. It contains the run tag, so that the reaper finds them. */
  readonly env: Readonly<Record<string, string>>;
  /** Cancels the run's jobs and removes `tempDirectory`. */
  readonly cleanupCommand: readonly string[];
  readonly #runTag: string;
  readonly #limits: ResourceLimits;
  readonly #options: SlurmOptions;

  constructor(runTag: string, limits: ResourceLimits, options: SlurmOptions) {
    if (!which.sync("srun", { nothrow: true })) {
      throw new UserError(
        'The launcher is "slurm", but srun is not on PATH. Start the run on a Slurm login node, or use --launcher auto.',
      );
    }
    this.#runTag = runTag;
    this.#limits = limits;
    this.#options = options;
    mkdirSync(getSharedTempDirectory(runTag), { recursive: true, mode: 0o700 });
    this.tempDirectory = realpathSync(getSharedTempDirectory(runTag));
    // The directory is new, so its existence on a node proves that the file system is shared.
    this.sharedPaths = [this.tempDirectory, ...options.sharedPaths.filter((path) => existsSync(path))];
    const inheritedVariables = Object.entries(process.env).filter(
      ([name]) => !(process.env.SLURM_JOB_ID && ALLOCATION_VARIABLE.test(name)),
    );
    this.env = { ...Object.fromEntries(inheritedVariables), [PROCESS_TAG_VARIABLE]: runTag };
    this.cleanupCommand = buildCleanupCommand(runTag);
  }

  /** The user's options can override the resource requests, but not the flags that the node agent and cleanup need. */
  buildSrunArgs(excludedNodes: readonly string[]): string[] {
    const { partition, options } = this.#options;
    const { memoryBytes, cpus } = this.#limits;
    const hasMemoryOption = options.some((option) => option.startsWith("--mem-per-"));
    const userExclusions = options.join(" ").matchAll(/(?:^| )(?:--exclude[= ]|-x ?)(\S+)/g);
    const allExclusions = [...userExclusions.map(([, nodes]) => nodes), ...excludedNodes];
    return [
      `--cpus-per-task=${Math.ceil(cpus)}`,
      ...(hasMemoryOption ? [] : [`--mem=${Math.ceil((memoryBytes + OVERHEAD_BYTES) / MIB)}M`]),
      ...(partition ? [`--partition=${partition}`] : []),
      ...options,
      ...(excludedNodes.length > 0 ? [`--exclude=${allExclusions.join()}`] : []),
      ...["--nodes=1", "--ntasks=1", `--job-name=${formatJobName(this.#runTag)}`, "--chdir=/", "--export=ALL"],
      // The node agent uses its own tag. With the run tag, the reaper could kill it before it kills its own processes.
      ...["/usr/bin/env", "-u", PROCESS_TAG_VARIABLE, process.execPath, resolvePackagePath("dist/node-agent.js")],
      ...[`${memoryBytes}`, `${cpus}`],
    ];
  }

  /** Creates the error for a first job that terminated before its node agent responded. */
  createStartupError(terminationReason: string): UserError {
    const fix = NOT_INSTALLED_PATTERN.test(terminationReason)
      ? formatInstallHint()
      : `Each job requests \`${this.buildSrunArgs([]).slice(0, 2).join(" ")}\`. Check --cpus, --memory and the "slurm" settings against \`sinfo\`.`;
    return new UserError(`${terminationReason}. ${fix}`);
  }

  close(): Promise<void> {
    return cleanUpSlurmRun(this.#runTag);
  }
}

/** Returns the cause and the fix if the inspected node is unusable. */
export function findNodeProblem(
  inspection: NodeInspection,
  { requiresSandbox }: { readonly requiresSandbox: boolean },
): string | undefined {
  const { nodeName, missingPaths, unreachableUrls, sandboxUnavailableReason } = inspection;
  if (missingPaths.length > 0) {
    const displayPaths = missingPaths.map((path) =>
      path.startsWith(realpathSync(getStateDirectory())) ? getStateDirectory() : path,
    );
    const fix = displayPaths.includes(getStateDirectory())
      ? " Set XDG_STATE_HOME to move pi-swarm's state directory."
      : "";
    return `The node ${nodeName} does not share ${displayPaths.join(", ")}. Use a file system that every node mounts at the same path.${fix}`;
  }
  if (unreachableUrls.length > 0) {
    return `The node ${nodeName} cannot reach ${unreachableUrls.join(", ")}. In Pi's models.json, set baseUrl to an address that the nodes can reach, and make the server listen on it.`;
  }
  return requiresSandbox && sandboxUnavailableReason
    ? `The node ${nodeName} cannot run commands in the sandbox: ${sandboxUnavailableReason}.`
    : undefined;
}

/** Returns the cause and the fix if a job terminated because Node or pi-swarm is not installed on `nodeName`. */
export function findNodeStartupProblem(nodeName: string | undefined, terminationReason: string): string | undefined {
  return nodeName && NOT_INSTALLED_PATTERN.test(terminationReason)
    ? `The node ${nodeName} cannot start pi-swarm. ${formatInstallHint()}`
    : undefined;
}

/** Cancels the jobs of a run, if it used Slurm. */
export async function cleanUpSlurmRun(runTag: string): Promise<void> {
  if (!existsSync(getSharedTempDirectory(runTag))) return;
  const [program = "", ...args] = buildCleanupCommand(runTag);
  await execa(program, args, { reject: false, timeout: 30_000, stdin: "ignore" });
}

function formatInstallHint(): string {
  return `Every node must be able to access ${process.execPath} and ${resolvePackagePath()}. Install Node and pi-swarm on the shared file system.`;
}

function buildCleanupCommand(runTag: string): string[] {
  const script = 'scancel --user="$1" --name="$2" 2>/dev/null; rm -rf -- "$3"';
  return ["sh", "-c", script, "pi-swarm", `${userInfo().uid}`, formatJobName(runTag), getSharedTempDirectory(runTag)];
}

function formatJobName(runTag: string): string {
  return `pi-swarm-${runTag}`;
}

function getSharedTempDirectory(runTag: string): string {
  return join(getStateDirectory(), "slurm", runTag);
}
