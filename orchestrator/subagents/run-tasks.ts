/** Runs subagents' tasks. Each chain has its own workspace, and saves its changes under a ref. Nothing lands. */
import { readModes } from "../models/modes.ts";
import { AdmissionLoop } from "../run/scheduler/admission-loop.ts";
import { openStandaloneRun } from "../runtime/standalone-run.ts";
import { loadSettings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { formatList, toSingleLine } from "../system/text.ts";
import { Chain, getTaskRoleName } from "./chain.ts";
import type { ChainProgress, ChainResult, TasksRequest, TasksResult } from "./tasks.ts";

/** If `signal` aborts after a task has started, the changes so far are saved and a result is still returned. */
export async function runTasks(
  request: TasksRequest,
  onProgress: (chains: readonly ChainProgress[]) => void,
  signal: AbortSignal,
): Promise<TasksResult> {
  const { checkout } = request;
  const settings = loadSettings(checkout);
  const taggedRoleNames = [...new Set(request.chains.flat().map(getTaskRoleName))];
  const knownNames = new Set(["coder", "planner", ...readModes(checkout).modes.keys(), ...Object.keys(settings.roles)]);
  const unknownName = taggedRoleNames.find((name) => !knownNames.has(name));
  if (unknownName)
    throw new UserError(
      `There is no mode "${toSingleLine(unknownName, 60)}". Choose from ${formatList([...knownNames])}.`,
    );

  const notices: string[] = [];
  const onNotice = (text: string): void => void notices.push(text);
  const expectedChildren = request.chains.length;
  const options = { checkout, settings, taggedRoleNames, expectedChildren, onNotice, signal };
  await using run = await openStandaloneRun("task", options);
  const { roles, inference } = run.agents;
  const loop = new AdmissionLoop({ roles, inference, launcher: run.resources.launcher, maxJobs: settings.jobs });
  const chains = request.chains.map(
    (tasks, index) => new Chain(run, index + 1, tasks, loop.createSessionHandle(tasks.length)),
  );
  const results = new Map<Chain, Promise<ChainResult>>();
  const running = new Set<Chain>();
  await loop.run(() => {
    const waiting = signal.aborted ? [] : chains.filter((chain) => !results.has(chain));
    if (waiting.length + running.size === 0) return false;
    const runningWork = Array.from(running, ({ sessions }) => ({
      role: sessions.current?.role,
      needsInference: !sessions.current?.isSuspended,
    }));
    for (const chain of loop.admit(waiting, ({ currentTask }) => getTaskRoleName(currentTask), runningWork)) {
      const result = chain.run(signal);
      const onSettled = (): void => void (running.delete(chain) && loop.wake());
      running.add(chain);
      results.set(chain, result);
      result.then(onSettled, onSettled);
    }
    onProgress(chains.filter((chain) => running.has(chain) || !results.has(chain)).map((chain) => chain.getProgress()));
    return true;
  });
  return { chains: await Promise.all(chains.map((chain) => results.get(chain) ?? chain.getResult())), notices };
}
