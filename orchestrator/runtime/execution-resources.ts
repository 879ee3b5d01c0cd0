/** Opens the resources that need no model: the launcher, the Pi processes, the repository and the workspaces. */
import { join } from "node:path";
import { createAgentDirectory } from "../child/pi/agent-directory.ts";
import { findPi } from "../child/pi/installation.ts";
import { ChildPool } from "../child/pi/process-pool.ts";
import { Repository } from "../git/repository.ts";
import { getWorkspacesDirectory } from "../journal/directories.ts";
import { CHILD_VARIABLE, getInheritedEnvironment } from "../process/environment.ts";
import { Launcher } from "../process/launcher.ts";
import { resolveLimits } from "../process/limits.ts";
import { PROCESS_TAG_VARIABLE } from "../process/processes.ts";
import type { Settings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { getAgentDirectory, getStateDirectory } from "../system/paths.ts";
import { WorkspacePool } from "../workspace/pool.ts";

export interface ExecutionResourceOptions {
  readonly checkout: string;
  readonly settings: Settings;
  /** The name under which workspaces are claimed: an epic's id, or the name of a standalone run. */
  readonly owner: string;
  /** Records the process tag, so that the next run can clean up after a crash. If undefined, no state is changed. */
  readonly processTagFile: string | undefined;
  /** The number of children that are expected to run concurrently. */
  readonly expectedChildren: number;
  readonly onNotice: (text: string) => void;
  /** Called for a slow step in preparing a workspace. The default is `onNotice`. */
  readonly onSlowSetup?: (text: string) => void;
  readonly signal: AbortSignal;
}

export interface ExecutionResources extends AsyncDisposable {
  readonly repository: Repository;
  readonly launcher: Launcher;
  readonly children: ChildPool;
  readonly workspaces: WorkspacePool;
  /** Undefined if commands run in the sandbox. */
  readonly noSandboxReason: string | undefined;
  /** The default model in Pi's settings. */
  readonly defaultModelName: string | undefined;
}

/** Returns while Pi is still starting, so that a workspace can be prepared concurrently. */
export async function openExecutionResources(options: ExecutionResourceOptions): Promise<ExecutionResources> {
  const { checkout, settings, owner, processTagFile, onNotice, onSlowSetup = onNotice, signal } = options;
  assertNotInChild();
  const pi = await findPi();
  await using stack = new AsyncDisposableStack();
  // Disposed last, so that another run cannot claim a workspace in which a process is still running.
  const claims = stack.use(new DisposableStack());
  const launcher = stack.use(await openLauncher(settings, [checkout, ...pi.argv], processTagFile));
  // The journal has not started yet, and the first wait in a cluster's queue can take hours.
  await launcher.start(signal, { onFirstJobQueued: (text) => console.error(text), onNotice });

  const env = getInheritedEnvironment(checkout);
  const agentDir = join(launcher.sharedTempDirectory, "agent");
  const defaultModelName = createAgentDirectory(agentDir);
  const children = stack.use(new ChildPool({ pi, launcher, agentDir, env: { ...env, [CHILD_VARIABLE]: "1" } }));
  void children.prestartChildren(Math.min(options.expectedChildren, launcher.getMaxChildren()));

  const [repository, noSandboxReason] = await Promise.all([
    Repository.open(checkout, { ...env, [PROCESS_TAG_VARIABLE]: launcher.processTag }),
    launcher.checkSandboxSupport(),
  ]);
  repository.onSigningFailure = (reason) => onNotice(`Commits are not signed, since signing needs you: ${reason}`);
  const workspaces = new WorkspacePool({
    repository,
    launcher,
    settings,
    env,
    owner,
    onSlowSetup,
    isSandboxed: noSandboxReason === undefined,
    directory: getWorkspacesDirectory(checkout),
    tempDirectory: launcher.sharedTempDirectory,
    readOnly: [checkout, repository.commonDir, getStateDirectory(), getAgentDirectory(), launcher.tempDirectory],
  });
  stack.defer(() => workspaces.cancelPendingCreations());
  if (processTagFile !== undefined) claims.defer(() => workspaces.close());

  const owned = stack.move();
  const resources = { repository, launcher, children, workspaces, noSandboxReason, defaultModelName };
  return { ...resources, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

/** `requiredPaths` are read by children, so every node of a cluster must be able to access them. */
export function openLauncher(
  settings: Settings,
  requiredPaths: readonly string[],
  processTagFile?: string,
): Promise<Launcher> {
  const slurm = { ...settings.slurm, sharedPaths: [getAgentDirectory(), ...requiredPaths] };
  return Launcher.open({ kind: settings.launcher, limits: resolveLimits(settings), processTagFile, slurm });
}

/** Call it before writing any state, which a child's sandbox would reject with a less specific error. */
export function assertNotInChild(): void {
  if (process.env[CHILD_VARIABLE]) {
    throw new UserError("A child of a swarm cannot start another. Report too_big to have the todo split.");
  }
}
