/** Checks a remote backend by starting its first job, as a run does, and inspecting that job's node. */
import type { Backend, JobQueue } from "../process/backends/backend.ts";
import { createFailedFinding, type Finding, type FindingReporter } from "./finding.ts";
import { diagnoseSandbox } from "./isolation.ts";

/** A run waits in the queue indefinitely, but `doctor` is interactive. */
const QUEUE_TIMEOUT_MS = 30_000;

/** Starts `backend`, and returns whether it can run children. Reports no finding for a local backend. */
export async function startAndDiagnoseBackend(
  backend: Backend,
  reportFinding: FindingReporter,
  signal: AbortSignal,
): Promise<boolean> {
  const timeoutSignal = AbortSignal.timeout(QUEUE_TIMEOUT_MS);
  try {
    const listener = { onFirstJobQueued: (): void => {}, onNotice: (): void => {} };
    const job = await backend.start(AbortSignal.any([signal, timeoutSignal]), listener);
    if (job === undefined) return true;
    const text = `job ${job.jobId} ran on ${job.nodeName}, which shares the project, Pi, pi-swarm and their state`;
    reportFinding({ check: backend.kind, status: "ok", text });
    reportFinding(diagnoseSandbox(await backend.checkSandboxSupport()));
    return true;
  } catch (error) {
    signal.throwIfAborted();
    const { kind, queue } = backend;
    reportFinding(
      queue && error === timeoutSignal.reason ? createQueuedFinding(kind, queue) : createFailedFinding(kind, error),
    );
    return false;
  }
}

function createQueuedFinding(check: string, { description, statusCommands }: JobQueue): Finding {
  const text = `a job is still in ${description} after ${QUEUE_TIMEOUT_MS / 1000} s, so no node was checked`;
  const fix = `See ${statusCommands.map((command) => `\`${command}\``).join(" and ")}. A run would continue to wait.`;
  return { check, status: "warning", text, fix };
}
