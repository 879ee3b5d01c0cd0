/** The resource limits of one child: their defaults, and the settings that keep test and build tools within them. */
import { availableParallelism, totalmem } from "node:os";

export interface ResourceLimits {
  readonly memoryBytes: number;
  readonly cpus: number;
}

const GIB = 2 ** 30;

/** The flag that limits each tool to one worker. The first pattern that matches a command is used. */
const SINGLE_WORKER_FLAGS: readonly (readonly [RegExp, string])[] = [
  [/\bjest\b/, "jest --maxWorkers=1"],
  [/\bvitest\b/, "vitest --maxWorkers=1"],
  [/\bpytest\b/, "pytest -n 1 (pytest-xdist)"],
  [/\bcargo\b/, "cargo --jobs 1, and `-- --test-threads=1` for tests"],
  [/\bgo\s+(test|build|vet)\b/, "go test -p 1"],
  [/\bgradlew?\b/, "gradle --max-workers=1"],
  [/\bmake\b/, "make -j1"],
  [/\bnode\b.*--test\b/, "node --test --test-concurrency=1"],
];

export function getDefaultLimits(
  ramBytes: number = totalmem(),
  coreCount: number = availableParallelism(),
): ResourceLimits {
  return {
    memoryBytes: Math.min(Math.max(Math.floor(ramBytes * 0.3), 2 * GIB), 16 * GIB),
    cpus: Math.max(4, Math.floor(coreCount / 6)),
  };
}

/** Returns the configured limits, with defaults for those that are undefined. */
export function resolveLimits({ memoryBytes, cpus }: Partial<ResourceLimits>): ResourceLimits {
  const defaults = getDefaultLimits();
  return { memoryBytes: memoryBytes ?? defaults.memoryBytes, cpus: cpus ?? defaults.cpus };
}

/** Most tools size their worker pools by the machine's core count, which a CPU quota does not change. */
export function getParallelismVariables(limits: ResourceLimits): Record<string, string> {
  const workerCount = String(Math.max(1, Math.min(Math.floor(limits.cpus), availableParallelism())));
  const variableNames = [
    ...["VITEST_MAX_WORKERS", "VITEST_MAX_THREADS", "VITEST_MAX_FORKS", "PYTEST_XDIST_AUTO_NUM_WORKERS"],
    ...["CARGO_BUILD_JOBS", "RUST_TEST_THREADS", "GOMAXPROCS", "CMAKE_BUILD_PARALLEL_LEVEL", "OMP_NUM_THREADS"],
  ];
  return {
    ...Object.fromEntries(variableNames.map((name) => [name, workerCount])),
    // Only an existing -j is replaced. Adding one would parallelize makefiles that do not support it.
    ...(process.env.MAKEFLAGS && { MAKEFLAGS: process.env.MAKEFLAGS.replace(/-j ?\d*/, `-j${workerCount}`) }),
    GRADLE_OPTS: `${process.env.GRADLE_OPTS ?? ""} -Dorg.gradle.workers.max=${workerCount}`.trim(),
  };
}

/** Returns the single-worker flag of the first tool that `texts` mention. `texts` are searched in order. */
export function findSingleWorkerFlag(...texts: string[]): string | undefined {
  return texts.flatMap((text) => SINGLE_WORKER_FLAGS.find(([pattern]) => pattern.test(text))?.[1] ?? [])[0];
}
