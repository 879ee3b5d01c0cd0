/**
 * Launches processes in systemd scopes: one slice with limits per resource group, and one scope per process tree.
 *
 * Every scope is bound to a sentinel scope: a `cat` that reads a pipe from the orchestrator. When the orchestrator
 * dies, `cat` exits and systemd stops all scopes.
 * Dashes denote nesting in slice names, so `pisw-<run>-<group>.slice` is built from numbers and never from user input.
 */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa, type Result } from "execa";
import { ignoreMissing } from "../../system/errors.ts";
import { expandHome } from "../../system/paths.ts";
import { toSingleLine } from "../../system/text.ts";
import type { ResourceLimits } from "../limits.ts";
import type { LocalDriver } from "./local.ts";
import type { ResourceController } from "./local-resource-group.ts";

interface Unavailable {
  readonly unavailableReason: string;
}

const CGROUP_DELEGATION_FIX =
  "As root, put `[Service]` and `Delegate=cpu memory pids` in /etc/systemd/system/user@.service.d/delegate.conf, " +
  "then reboot. This requires cgroup v2.";
const TASKS_MAX = 4096;
const COMMAND_TIMEOUT_MS = 20_000;
const SCOPE_COMMAND = ["systemd-run", "--user", "--scope", "--quiet", "--collect"] as const;
const PRINT_CGROUP_SCRIPT = 'dir=/sys/fs/cgroup$(sed -n "s/^0:://p" /proc/self/cgroup); echo "$dir"';

/** Newest first. systemd before 254 has no --expand-environment, and some versions reject OOMPolicy on a scope. */
const VERSION_FLAG_SETS: readonly (readonly string[])[] = [
  ["--expand-environment=no", "--property=OOMPolicy=continue"],
  ["--property=OOMPolicy=continue"],
  [],
];

/** Lets systemd's tools find the user manager from cron, `su` and other sessions without XDG_RUNTIME_DIR. */
export function getUserBusEnvironment(): Record<string, string> {
  return { XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}` };
}

export function getUserUnitDirectory(): string {
  return join(process.env.XDG_CONFIG_HOME || expandHome("~/.config"), "systemd/user");
}

export async function openSystemdDriver(runTag: string, limits: ResourceLimits): Promise<LocalDriver | Unavailable> {
  const unitPrefix = `pisw-${runTag}`;
  const limitFlags = [
    `MemoryMax=${limits.memoryBytes}`,
    "MemorySwapMax=0",
    `CPUQuota=${Math.round(limits.cpus * 100)}%`,
    `TasksMax=${TASKS_MAX}`,
  ].map(formatPropertyFlag);

  const probe = await probeScope([`--slice=${unitPrefix}.slice`, ...limitFlags]);
  if ("unavailableReason" in probe) return probe;
  const { versionFlags, runCgroup, enforcedLimits } = probe;

  const [program, ...programArgs] = [
    ...SCOPE_COMMAND,
    `--slice=${unitPrefix}.slice`,
    `--unit=${unitPrefix}-life`,
    "--description=pi-swarm run",
  ];
  const sentinel = execa(program, [...programArgs, "--", "sh", "-c", "echo; exec cat"], {
    env: getUserBusEnvironment(),
    detached: true,
    reject: false,
  });
  const earlyExit = await Promise.race([sentinel, once(sentinel.stdout, "data").then(() => undefined)]);
  if (earlyExit) return { unavailableReason: toSingleLine(earlyExit.stderr) };

  const sentinelProperties = ["TimeoutStopSec=2", `BindsTo=${unitPrefix}-life.scope`, `After=${unitPrefix}-life.scope`];
  const scopeFlags = [...versionFlags, ...limitFlags, ...sentinelProperties.map(formatPropertyFlag)];
  return {
    kind: "systemd",
    description: "in a systemd scope",
    enforcedLimits,
    limitEnforcementFix: enforcedLimits.memory && enforcedLimits.cpu ? undefined : CGROUP_DELEGATION_FIX,
    cleanupCommand: ["systemctl", "--user", "stop", `${unitPrefix}.slice`],
    createResourceController: (groupId) =>
      createSliceController(`${unitPrefix}-${groupId}`, runCgroup, limits, scopeFlags),
    close: async (): Promise<void> => {
      sentinel.stdin.end();
      await Promise.all([sentinel, stopSlices(runTag)]);
    },
  };
}

/** systemd keeps an empty slice until it is stopped explicitly. */
export function stopSlices(runTag: string): Promise<void> {
  return stopUnit(`pisw-${runTag}.slice`);
}

interface ScopeProbeResult {
  readonly versionFlags: readonly string[];
  readonly runCgroup: string;
  readonly enforcedLimits: LocalDriver["enforcedLimits"];
}

/** systemd silently ignores a limit whose controller is not delegated, so the limits are read back from the cgroup. */
async function probeScope(scopeFlags: readonly string[]): Promise<ScopeProbeResult | Unavailable> {
  const printLimitsScript = `${PRINT_CGROUP_SCRIPT}; for file in memory.max cpu.max; do cat "$dir/$file" 2>/dev/null || echo max; done`;
  const [program, ...programArgs] = SCOPE_COMMAND;
  let unavailableReason = "";
  for (const versionFlags of VERSION_FLAG_SETS) {
    const args = [
      ...programArgs,
      "--description=pi-swarm probe",
      ...versionFlags,
      ...scopeFlags,
      "--",
      "sh",
      "-c",
      printLimitsScript,
    ];
    const result = await runUserBusCommand(program, args);
    if (!result.failed) {
      const [cgroup = "", memory = "", cpu = ""] = result.stdout.split("\n");
      return {
        versionFlags,
        runCgroup: dirname(cgroup),
        enforcedLimits: { memory: /^\d/.test(memory), cpu: /^\d/.test(cpu) },
      };
    }
    unavailableReason = result.code === "ENOENT" ? "systemd-run is not installed" : toSingleLine(result.stderr);
    if (!/option|assignment|property/i.test(unavailableReason)) break;
  }
  return { unavailableReason };
}

async function createSliceController(
  name: string,
  runCgroup: string,
  limits: ResourceLimits,
  scopeFlags: readonly string[],
): Promise<ResourceController> {
  const slice = `${name}.slice`;
  await startTransientSlice(slice, {
    MemoryMax: limits.memoryBytes,
    MemorySwapMax: 0,
    CPUQuotaPerSecUSec: Math.round(limits.cpus * 1e6),
    TasksMax: TASKS_MAX,
  });
  const readSliceFile = (...path: string[]): string =>
    ignoreMissing(() => readFileSync(join(runCgroup, slice, ...path), "latin1")) ?? "";
  return {
    getCommandPrefix: (treeId) => [
      ...SCOPE_COMMAND,
      ...["--description=pi-swarm child", `--slice=${slice}`, `--unit=${name}-${treeId}`, ...scopeFlags, "--"],
    ],
    listPids: (treeId) => readSliceFile(`${name}-${treeId}.scope`, "cgroup.procs").match(/\d+/g)?.map(Number) ?? [],
    // The counter is read from the slice because a scope's cgroup is removed when its processes exit.
    readOomKillCount: () => Number(/^oom_kill (\d+)/m.exec(readSliceFile("memory.events"))?.[1] ?? 0),
    close: () => stopUnit(slice),
  };
}

/** Unlike `systemctl set-property`, this creates no persistent unit file. */
async function startTransientSlice(slice: string, properties: Record<string, number>): Promise<void> {
  const typedProperties = Object.entries(properties).map(([property, value]) => [property, "t", `${value}`]);
  const managerAddress = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
  const methodArgs = [
    "StartTransientUnit",
    "ssa(sv)a(sa(sv))",
    slice,
    "fail",
    `${typedProperties.length}`,
    ...typedProperties.flat(),
    "0",
  ];
  // This fails without a session bus. Each scope then still has its own limits.
  await runUserBusCommand("busctl", ["--user", "call", ...managerAddress, ...methodArgs]);
}

async function stopUnit(unit: string): Promise<void> {
  await runUserBusCommand("systemctl", ["--user", "stop", unit]);
}

function runUserBusCommand(program: string, args: readonly string[]): Promise<Result<{ reject: false }>> {
  return execa(program, args, {
    env: getUserBusEnvironment(),
    reject: false,
    timeout: COMMAND_TIMEOUT_MS,
    stdin: "ignore",
  });
}

function formatPropertyFlag(assignment: string): string {
  return `--property=${assignment}`;
}
