/** Verifies that an epic can run before anything is changed: its models respond, and its base can be checked. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Repository } from "../git/repository.ts";
import type { CommandResult } from "../process/shell.ts";
import type { AgentRuntime } from "../runtime/agent-runtime.ts";
import { UserError } from "../system/errors.ts";
import type { CheckRunner } from "../verification/check-runner.ts";
import type { ProjectCheck } from "../verification/project-check.ts";
import type { WorkspacePool } from "../workspace/pool.ts";
import { SetupError, type Workspace } from "../workspace/workspace.ts";
import { type BranchPlan, planBranch } from "./branch/create.ts";
import type { EpicTodos } from "./epic-todos.ts";

export interface PreflightOptions {
  readonly todos: EpicTodos;
  readonly repository: Repository;
  readonly workspaces: WorkspacePool;
  readonly checkRunner: CheckRunner;
  readonly projectCheck: ProjectCheck;
  /** The value of `--from`. */
  readonly from: string | undefined;
  /** Aborted with the first error. */
  readonly abortController: AbortController;
  openAgents(): Promise<AgentRuntime>;
}

/** A project check that cannot be executed fails within this time. A slower one continues beside the first todos. */
const BASELINE_GRACE_MS = 1000;

/** The models and the base are verified concurrently, because the GPU is idle until both are done. */
export async function runPreflight(options: PreflightOptions): Promise<{ agents: AgentRuntime; plan: BranchPlan }> {
  const { projectCheck, workspaces, abortController } = options;
  const agents = verifyModels(options);
  const plan = verifyBase(options);
  const handleModelError = async (error: unknown): Promise<void> => {
    if (abortController.signal.aborted) return;
    abortController.abort(error);
    await plan.then(() => projectCheck.baseline).catch(() => {});
    await workspaces.removeCreatedWorkspaces();
  };
  await Promise.all([agents.catch(handleModelError), plan.catch((error: unknown) => abortController.abort(error))]);
  abortController.signal.throwIfAborted();
  return { agents: await agents, plan: await plan };
}

async function verifyModels({ todos, abortController, openAgents }: PreflightOptions): Promise<AgentRuntime> {
  const agents = await openAgents();
  if (todos.isEpicClosed) return agents;
  const coder = agents.roles.getRole("coder");
  await agents.inference.measureServers(coder, abortController.signal);
  // Some servers report the context window only for a loaded model, and one that is too small must fail now.
  using session = agents.inference.openSession(coder);
  await session.waitForPlacement(abortController.signal);
  return agents;
}

async function verifyBase(options: PreflightOptions): Promise<BranchPlan> {
  const { todos, repository, workspaces, checkRunner, projectCheck, from, abortController } = options;
  const { signal } = abortController;
  const plan = await planBranch(repository, todos.graph, todos.epicId, from);
  if (todos.isEpicClosed) return plan;
  const workspace = await acquireFirstWorkspace(workspaces, plan.tip, signal);
  const runCommand = (command: string): Promise<CommandResult> => checkRunner.runCommand(command, workspace, signal);
  const baseline = projectCheck
    .runBaseline(plan.tip, runCommand)
    .catch((error: unknown) => abortController.abort(error))
    .finally(() => workspaces.release(workspace));
  await Promise.race([baseline, sleep(BASELINE_GRACE_MS, undefined, { ref: false })]);
  return plan;
}

function acquireFirstWorkspace(workspaces: WorkspacePool, commit: string, signal: AbortSignal): Promise<Workspace> {
  return workspaces.acquire(commit, signal).catch((error: unknown) => {
    if (!(error instanceof SetupError)) throw error;
    throw new UserError(
      `A workspace cannot be set up. ${error.message}\n` +
        'Set "setup" in .pi/swarm.json to a command that works in a fresh worktree, or to "" if none is needed.',
    );
  });
}
