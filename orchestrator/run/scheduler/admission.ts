/** Selects the ready todos that start now. Pure: no clock, disk or process. */

export interface AdmissionCandidate {
  /** Equal for candidates that use the same models. */
  readonly group: string;
  /** Whether a server has to unload another model first. */
  readonly needsSwap: boolean;
}

export interface RunningTodo extends AdmissionCandidate {
  /** False while its submission is being verified. */
  readonly needsInference: boolean;
}

export interface Capacity {
  /** The value of `--jobs`. It replaces `getTargetSessionCount` and `maxVerifications`. */
  readonly maxJobs: number | undefined;
  /** Returns the number of sessions that saturates the servers of `group`. */
  readonly getTargetSessionCount: (group: string) => number;
  /** The number of todos of a group that may be in verification, in addition to those sessions. */
  readonly maxVerifications: number;
  /** The number of children that fit in memory. */
  readonly maxChildren: number;
}

/** `ready` is in priority order. Candidates whose model is loaded are admitted first. */
export function selectAdmissions<Candidate extends AdmissionCandidate>(
  ready: readonly Candidate[],
  running: readonly RunningTodo[],
  { maxJobs, getTargetSessionCount, maxVerifications, maxChildren }: Capacity,
): Candidate[] {
  const active = [...running];
  const hasCapacity = ({ group, needsSwap }: Candidate): boolean => {
    // A todo that waits for a swap uses neither the GPU nor the CPU, so it is counted apart from those that do.
    if (maxJobs !== undefined)
      return active.filter((todo) => (todo.needsSwap && todo.needsInference) === needsSwap).length < maxJobs;
    const members = active.filter((todo) => todo.group === group);
    const targetCount = getTargetSessionCount(group);
    const sessionCount = members.filter((todo) => todo.needsInference).length;
    return sessionCount < targetCount && members.length < targetCount + maxVerifications;
  };
  const admitted: Candidate[] = [];
  for (const candidate of ready.toSorted((left, right) => Number(left.needsSwap) - Number(right.needsSwap))) {
    if (active.length >= Math.max(1, maxChildren)) break;
    if (!hasCapacity(candidate)) continue;
    admitted.push(candidate);
    active.push({ ...candidate, needsInference: true });
  }
  return admitted;
}
