/**
 * The node agent: a separate program that srun starts on a node. It runs the orchestrator's processes there with the
 * plain backend, so the same code limits, measures and kills them as on a single machine.
 */
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { startTicker } from "../../../system/clock.ts";
import { ignoreMissing } from "../../../system/errors.ts";
import { Launcher } from "../../launcher.ts";
import { readProcFile } from "../../processes.ts";
import type { ProcessTree } from "../../resource-group.ts";
import { checkSandboxSupport } from "../../sandbox/bubblewrap.ts";
import {
  HEARTBEAT_INTERVAL_MS,
  NodeAgentCommand,
  type NodeAgentMessage,
  ORPHAN_TIMEOUT_MS,
  readMessages,
  type UsageSample,
} from "./protocol.ts";

/**
 * Slurm signals all processes of a job together. An exit is reported after this delay, so that a job termination is
 * not mistaken for a failure of the command.
 */
const EXIT_REPORT_DELAY_MS = 100;
const CONNECT_TIMEOUT_MS = 5000;
/** The variables in which Slurm describes the job's allocation. */
const JOB_VARIABLE = /^(SLURMD?_\w+|\w+_VISIBLE_DEVICES)$/;

const [memoryBytes = 0, cpus = 0] = process.argv.slice(2).map(Number);
const launcher = await Launcher.open({ kind: "process", limits: { memoryBytes, cpus }, processTagFile: undefined });
const jobVariables = Object.entries(process.env).flatMap(([name, value]) =>
  JOB_VARIABLE.test(name) ? [[name, value]] : [],
);
const runningTrees = new Map<number, { readonly tree: ProcessTree; readonly readSample: () => UsageSample }>();
let sinceLastMessageMs = 0;
let isShuttingDown = false;
let commandQueue = Promise.resolve();

readMessages(process.stdin, NodeAgentCommand, (command) => {
  sinceLastMessageMs = 0;
  commandQueue = commandQueue.then(() => handleCommand(command));
}).on("end", shutDown);
process.stdout.on("error", shutDown);
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, shutDown);
setInterval(
  () => sendMessage({ type: "heartbeat", samples: [...runningTrees.values()].map(({ readSample }) => readSample()) }),
  HEARTBEAT_INTERVAL_MS,
);
startTicker((elapsedMs) => {
  sinceLastMessageMs += elapsedMs;
  if (sinceLastMessageMs <= ORPHAN_TIMEOUT_MS || isShuttingDown) return;
  // srun forwards this as the termination reason to an orchestrator that was only suspended.
  console.error(`it heard nothing from this run for ${ORPHAN_TIMEOUT_MS / 1000} s`);
  void shutDown();
});

async function handleCommand(command: NodeAgentCommand): Promise<void> {
  if (command.type === "inspect") void inspectNode(command);
  else if (command.type === "start" && !isShuttingDown) await startProcessTree(command);
  else if (command.type === "kill") void runningTrees.get(command.treeId)?.tree.kill();
  else if (command.type === "input") {
    const stdin = runningTrees.get(command.treeId)?.tree.process.stdin;
    if (command.data === undefined) stdin?.end();
    else stdin?.write(command.data);
  }
}

async function startProcessTree({
  treeId,
  argv,
  cwd,
  env,
  role,
}: Extract<NodeAgentCommand, { type: "start" }>): Promise<void> {
  const group = await launcher.openResourceGroup(role);
  const initialOomKillCount = readKernelOomKillCount();
  const tree = group.startProcess(argv, { cwd, role, env: { ...env, ...Object.fromEntries(jobVariables) } });
  const readSample = (): UsageSample => ({
    treeId,
    ...group.usage,
    // The kernel's OOM kills are attributed to the command, which has a higher OOM score than Pi.
    oomKillCount: group.oomKillCount + (role === "command" ? readKernelOomKillCount() - initialOomKillCount : 0),
    processCount: role === "agent" ? group.countProcesses() : 0,
  });
  runningTrees.set(treeId, { tree, readSample });
  tree.process.stdin?.on("error", () => {});
  for (const stream of ["stdout", "stderr"] as const) {
    tree.process[stream].on("data", (chunk: Buffer) =>
      sendMessage({ type: "output", treeId, stream, base64: chunk.toString("base64") }),
    );
  }
  void tree.exited.then(async (exitCode) => {
    await Promise.all([group.close().then(tree.drainOutput), sleep(EXIT_REPORT_DELAY_MS)]);
    runningTrees.delete(treeId);
    sendMessage({ type: "exit", treeId, exitCode, sample: readSample() });
  });
}

async function inspectNode({ paths, urls }: Extract<NodeAgentCommand, { type: "inspect" }>): Promise<void> {
  const [sandboxUnavailableReason, ...reachability] = await Promise.all([
    checkSandboxSupport(),
    ...urls.map(isUrlReachable),
  ]);
  sendMessage({
    type: "inspection",
    jobId: process.env.SLURM_JOB_ID ?? "",
    nodeName: process.env.SLURMD_NODENAME ?? "",
    missingPaths: paths.filter((path) => !existsSync(path)),
    unreachableUrls: urls.filter((_, index) => !reachability[index]),
    sandboxUnavailableReason,
  });
}

async function isUrlReachable(url: string): Promise<boolean> {
  const { hostname, port, protocol } = new URL(url);
  const socket = connect(Number(port || (protocol === "https:" ? 443 : 80)), hostname.replace(/[[\]]/g, ""));
  return once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) })
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** If Slurm confines jobs with cgroups, the kernel can kill a process over the memory limit between two samples. */
function readKernelOomKillCount(): number {
  const cgroup = /^0::(.*)$/m.exec(readProcFile(process.pid, "cgroup"))?.[1];
  if (!cgroup?.includes(`/job_${process.env.SLURM_JOB_ID}/`)) return 0;
  const events = ignoreMissing(() => readFileSync(`/sys/fs/cgroup${cgroup}/memory.events`, "latin1"));
  return Number(/^oom_kill (\d+)/m.exec(events ?? "")?.[1] ?? 0);
}

function sendMessage(message: NodeAgentMessage): void {
  if (!isShuttingDown) process.stdout.write(`${JSON.stringify(message)}\n`);
}

async function shutDown(): Promise<void> {
  if (isShuttingDown) return;
  isShuttingDown = true;
  await launcher[Symbol.asyncDispose]();
  process.exit(0);
}
