/** Determines from Slurm's output why a job terminated before it was released. Pure. */
import { toSingleLine } from "../../../system/text.ts";

export interface JobDiagnostics {
  /** The output of `scontrol show job`. Empty if the controller did not respond. */
  readonly jobRecord: string;
  /** The stderr of srun. */
  readonly stderr: string;
  /** Undefined if srun is still running, which means that the node is unresponsive. */
  readonly exitCode: number | undefined;
}

/** srun's exit code for a task that ran out of memory. */
const OUT_OF_MEMORY_EXIT_CODE = 253;

/** The first match is used. Cancellation is last, because Slurm also reports each of the other causes as one. */
const TERMINATION_CAUSES: readonly (readonly [RegExp, string])[] = [
  [/JobState=OUT_OF_MEMORY|oom.kill|Out Of Memory|exceeded (\w+ )?memory limit/i, "ran out of memory"],
  [/JobState=(PREEMPTED|SUSPENDED)|PreemptTime=\d|DUE TO PREEMPTION/, "was pre-empted"],
  [/JobState=(NODE_FAIL|BOOT_FAIL)|node failure/i, "lost its node"],
  [/JobState=(TIMEOUT|DEADLINE)|DUE TO TIME LIMIT/, "reached its time limit"],
  [/JobState=CANCELLED|CANCELLED AT|has been revoked/, "was cancelled"],
];

/** Returns a verb phrase to append to the job's name. The model reads it in the result of an interrupted command. */
export function getTerminationCause({ jobRecord, stderr, exitCode }: JobDiagnostics): string {
  if (exitCode === OUT_OF_MEMORY_EXIT_CODE) return "ran out of memory";
  const cause = TERMINATION_CAUSES.find(([pattern]) => pattern.test(jobRecord) || pattern.test(stderr))?.[1];
  if (cause !== undefined) return cause;
  if (exitCode === undefined) return "lost its node, which stopped answering";
  const errorText = stderr
    .replace(/^srun: job \d+ (queued|has been allocated).*$/gm, "")
    .replace(/^srun: (error: )?/gm, "");
  return `failed: ${toSingleLine(errorText, 400).replace(/\.$/, "") || `srun exited with code ${exitCode}`}`;
}

/** Whether the controller has terminated or suspended a job. */
export function isJobTerminated(jobRecord: string): boolean {
  return /JobState=(?!RUNNING|PENDING|CONFIGURING)/.test(jobRecord);
}
