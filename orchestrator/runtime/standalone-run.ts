/** Opens a run that belongs to no epic: a plan, or subagents' tasks. It starts from a snapshot of the working tree. */
import { randomBytes } from "node:crypto";
import { snapshotWorkingTree } from "../git/snapshot.ts";
import { createRunDirectory, type StandaloneRunKind } from "../journal/directories.ts";
import { acquireLock } from "../system/lock.ts";
import { formatList } from "../system/text.ts";
import { type AgentRuntime, type AgentRuntimeOptions, openAgentRuntime } from "./agent-runtime.ts";
import {
  assertNotInChild,
  type ExecutionResourceOptions,
  type ExecutionResources,
  openExecutionResources,
} from "./execution-resources.ts";

export interface StandaloneRun extends AsyncDisposable {
  /** For example `task-3fa91c07`. It names the run's directory and refs, and owns its workspaces. */
  readonly name: string;
  readonly sessionsDirectory: string;
  /** The commit of the snapshot. */
  readonly base: string;
  readonly resources: ExecutionResources;
  readonly agents: AgentRuntime;
}

export async function openStandaloneRun(
  kind: StandaloneRunKind,
  options: Omit<ExecutionResourceOptions, "owner" | "processTagFile"> & AgentRuntimeOptions,
): Promise<StandaloneRun> {
  assertNotInChild();
  const name = `${kind}-${randomBytes(4).toString("hex")}`;
  const { lock, sessions, processTagFile } = createRunDirectory(options.checkout, name);
  await using stack = new AsyncDisposableStack();
  // `pi-swarm clean` skips a directory whose lock is held.
  stack.defer(await acquireLock(lock));
  const resources = stack.use(await openExecutionResources({ ...options, owner: name, processTagFile }));
  const agents = stack.use(await openAgentRuntime(resources, options));
  const { commit, omittedPaths } = await snapshotWorkingTree(resources.repository, resources.launcher.tempDirectory);
  if (omittedPaths.length > 0) options.onNotice(`Left out as untracked and too big: ${formatList(omittedPaths)}.`);
  const owned = stack.move();
  const run = { name, sessionsDirectory: sessions, base: commit, resources, agents };
  return { ...run, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
