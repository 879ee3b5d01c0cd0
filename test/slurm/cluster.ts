// A real two-node Slurm cluster on loopback, with its configuration, munge key and sockets in one temporary directory.
//
// Each daemon runs in bubblewrap with an empty /sys/fs/cgroup and /run, so it cannot modify the machine's cgroups or
// services. Like a real node, each has its own /tmp and PID namespace. Only the temporary directory is shared.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import which from "which";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";

export const NODES = ["n1", "n2"];

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const STARTUP_TIMEOUT_MS = 60_000;
const PROGRAMS = ["munged", "slurmctld", "slurmd", "srun", "bwrap"];

export async function startCluster() {
  const missingPrograms = PROGRAMS.filter((program) => !which.sync(program, { path: PATH, nothrow: true }));
  if (missingPrograms.length > 0) {
    throw new Error(
      `These tests need ${missingPrograms.join(", ")}. On Debian: apt-get install --no-install-recommends slurm-wlm munge bubblewrap`,
    );
  }
  const root = realpathSync(mkdtempSync("/tmp/pisw-slurm-"));
  const sharedDirectory = join(root, "shared");
  /** Mounted on n1 but not on n2. */
  const firstNodeDirectory = join(root, "first-only");
  for (const directory of ["shared", "first-only", "state", ...NODES]) mkdirSync(join(root, directory));
  writeFileSync(join(root, "munge.key"), randomBytes(128), { mode: 0o600 });
  writeFileSync(join(root, "slurm.conf"), formatSlurmConfig(root, await findFreePorts(1 + NODES.length)));
  // slurmd always loads a cgroup plugin. Unlike cgroup/v2, cgroup/v1 does nothing unless a setting enables it.
  writeFileSync(join(root, "cgroup.conf"), "CgroupPlugin=cgroup/v1\n");
  const env = { PATH, SLURM_CONF: join(root, "slurm.conf") };
  const daemons = new Map();

  const startDaemon = (name, ...argv) => {
    const tmpfsArgs = ["/tmp", "/run", "/sys/fs/cgroup"].flatMap((directory) => ["--tmpfs", directory]);
    const sharedMountArgs = [root, PACKAGE_ROOT, dirname(process.execPath)].flatMap((directory) => [
      "--bind",
      directory,
      directory,
    ]);
    if (name === "n2") sharedMountArgs.push("--tmpfs", firstNodeDirectory);
    const namespaceArgs = "--unshare-pid --proc /proc --unshare-uts --hostname localhost --die-with-parent".split(" ");
    const bwrapArgs = ["--dev-bind", "/", "/", ...tmpfsArgs, ...sharedMountArgs, ...namespaceArgs, ...argv];
    daemons.set(name, execa("bwrap", bwrapArgs, { env, extendEnv: false, cwd: "/", reject: false, all: true }));
  };
  /** Kills a daemon and all its descendants, which simulates a power failure. Returns its output. */
  const killDaemon = async (name) => {
    daemons.get(name).kill("SIGKILL");
    const { all } = await daemons.get(name);
    daemons.delete(name);
    return `== ${name} ==\n${all}`;
  };
  const runCommand = async (program, ...args) => (await execa(program, args, { env, extendEnv: false })).stdout;
  const stop = async () => {
    const logs = await Promise.all([...daemons.keys()].map(killDaemon));
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    return logs.join("\n");
  };
  const waitUntilStarted = async (serviceName, isReady) => {
    for (const deadline = Date.now() + STARTUP_TIMEOUT_MS; !(await isReady()); await sleep(100)) {
      if (Date.now() > deadline)
        throw new Error(`${serviceName} did not start within ${STARTUP_TIMEOUT_MS} ms.\n${await stop()}`);
    }
  };
  /** Starts the nodes that are not running, and waits until all nodes are idle. */
  const startNodes = async () => {
    for (const node of NODES) if (!daemons.has(node)) startDaemon(node, "slurmd", "-D", "-c", "-N", node);
    const fetchNodeStates = () => runCommand("sinfo", "-h", "-N", "-p", "main", "-o", "%t").catch(() => "");
    await waitUntilStarted("Slurm", async () => (await fetchNodeStates()) === NODES.map(() => "idle").join("\n"));
  };

  const mungeFileFlags = ["key", "pid", "seed"].map((kind) => `--${kind}-file=${root}/munge.${kind}`);
  startDaemon("munged", "munged", "--foreground", "--force", `--socket=${root}/munge.socket`, ...mungeFileFlags);
  await waitUntilStarted("munged", () => existsSync(join(root, "munge.socket")));
  startDaemon("slurmctld", "slurmctld", "-D", "-c");
  await startNodes();

  /** Returns the queued and running jobs as `{ id, state, node }`. */
  const listJobs = async () =>
    [...(await runCommand("squeue", "-h", "-o", "%i %T %N")).matchAll(/^(\d+) (\w+) ?(.*)$/gm)].map(
      ([, id, state, node]) => ({ id, state, node }),
    );
  return {
    sharedDirectory,
    firstNodeDirectory,
    env: { SLURM_CONF: env.SLURM_CONF },
    runCommand,
    listJobs,
    killDaemon,
    startNodes,
    stop,
  };
}

/** Each node has capacity for one job of `--cpus 1`. Jobs in `urgent` pre-empt those in `main`. */
function formatSlurmConfig(root, [controllerPort, ...nodePorts]) {
  const { username } = userInfo();
  const nodeLines = NODES.map(
    (node, index) =>
      `NodeName=${node} NodeHostname=localhost NodeAddr=127.0.0.1 Port=${nodePorts[index]} CPUs=1 RealMemory=4096`,
  );
  return `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=${controllerPort}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=${username}
SlurmdUser=${username}
AuthType=auth/munge
AuthInfo=socket=${root}/munge.socket
StateSaveLocation=${root}/state
SlurmctldPidFile=${root}/slurmctld.pid
SlurmdPidFile=${root}/%n.pid
SlurmdSpoolDir=${root}/%n
PlugStackConfig=${root}/plugstack.conf
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerNode=100
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
SlurmdTimeout=15
KillWait=2
${nodeLines.join("\n")}
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
`;
}

async function findFreePorts(portCount) {
  const servers = Array.from({ length: portCount }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}
