import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { sendCommandToRun } from "../../orchestrator/control/client.ts";
import { Launcher } from "../../orchestrator/process/launcher.ts";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  EPIC_BRANCH,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  listFixtureProcesses,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createLlamaCppRoute } from "../support/servers.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";
import { NODES, startCluster } from "./cluster.ts";

const SLURM_FLAGS = ["--launcher", "slurm", "--cpus", "1", "--memory", "512M"];
const INFINITE_LOOP_COMMAND = "while :; do echo busy; sleep 0.2; done";

const cluster = await startCluster();
beforeEach(() => cluster.startNodes());
afterAll(() => cluster.stop());

/** Creates a fixture under `directory`, so that the nodes can access its home directory and repository. */
function createClusterFixture(directory = cluster.sharedDirectory) {
  vi.stubEnv("TMPDIR", directory);
  const fixture = createFixture();
  vi.unstubAllEnvs();
  fixture.env = { ...fixture.env, ...cluster.env };
  return fixture;
}

/** Allocates `nodes` to an unrelated job. Returns a function that cancels the job. */
async function occupyNodes(fixture, nodes, partition = "main") {
  const sbatchArgs = ["--parsable", "-p", partition, "-w", nodes.join(), "-N", `${nodes.length}`, "-o", "/dev/null"];
  const { stdout: id } = await fixture.spawn("sbatch", [...sbatchArgs, "--wrap", "sleep 600"]);
  const releaseNodes = () => cluster.runCommand("scancel", id).catch(() => {});
  onTestFinished(releaseNodes);
  await expect.poll(cluster.listJobs).toContainEqual(expect.objectContaining({ id, state: "RUNNING" }));
  return releaseNodes;
}

/** `writeCommand` writes the name of its node to `file`. `waitForNode` resolves to that name. */
function createNodeMarker(fixture) {
  const file = join(fixture.root, "node-name");
  const waitForNode = async () => {
    await expect.poll(() => fixture.pathExists(file) && fixture.readFile(file)).toMatch(/^n\d\n/);
    return fixture.readFile(file).trim();
  };
  return { file, writeCommand: `echo $SLURMD_NODENAME >${file}`, waitForNode };
}

const getNoticeText = ({ events }) => events.flatMap((event) => (event.type === "notice" ? event.text : [])).join("\n");

function signalNodeAgents(fixture, signal) {
  for (const { pid, command } of listFixtureProcesses(fixture)) {
    if (command.startsWith(`${process.execPath} ${PACKAGE_ROOT}/dist/node-agent.js`)) process.kill(pid, signal);
  }
}

/** Opens a launcher in the test process, and waits for its first job. */
async function openLauncher(fixture) {
  for (const [name, value] of Object.entries({ ...cluster.env, HOME: fixture.home, XDG_STATE_HOME: fixture.root })) {
    vi.stubEnv(name, value);
  }
  const limits = { memoryBytes: 2 ** 28, cpus: 1 };
  const launcher = await Launcher.open({ kind: "slurm", limits, processTagFile: undefined });
  onTestFinished(() => launcher[Symbol.asyncDispose]().finally(vi.unstubAllEnvs));
  await launcher.start(new AbortController().signal, { onFirstJobQueued: () => {}, onNotice: () => {} });
  return launcher;
}

async function expectFullCleanup(fixture) {
  await expect.poll(cluster.listJobs).toEqual([]);
  await expect.poll(() => listFixtureProcesses(fixture)).toEqual([]);
  await expect.poll(() => readdirSync(join(fixture.stateDir, "slurm"))).toEqual([]);
}

test("an epic runs across both nodes, and a node failure does not count as an attempt", async () => {
  const fixture = createClusterFixture();
  const keys = ["a", "b", "c", "d"];
  const nodeMarker = createNodeMarker(fixture);
  writeEpic(fixture, { a: {}, b: {}, c: { dependsOn: ["a", "b"] }, d: { dependsOn: ["c"] } });
  // a and b wait for each other, so they complete only if they run concurrently.
  const buildBarrierCommand = (key) =>
    `touch ${fixture.root}/${key}; until [ -e ${fixture.root}/a -a -e ${fixture.root}/b ]; do sleep 0.1; done`;
  const transcripts = [];
  const script = (request) => {
    const key = getTodoTitle(request);
    if (request.turn === 0 && key === "c")
      return createReply(callBash(`${nodeMarker.writeCommand}; ${INFINITE_LOOP_COMMAND}`));
    if (request.turn === 0 && key < "c")
      return createReply(callBash(`${buildBarrierCommand(key)}; echo $SLURMD_NODENAME >${key}.node`));
    if (key === "c") transcripts.push(request.messages.map(({ text }) => text).join("\n"));
    return replyWithCompletedTodo(request);
  };
  await fixture.startServer(script, { route: createLlamaCppRoute({ slots: 2 }) });
  const run = startRun(fixture, [...SLURM_FLAGS, "--verify", 'test -n "$SLURM_JOB_ID" && touch "$TMPDIR/file"']);
  const node = await nodeMarker.waitForNode();
  await cluster.killDaemon(node);
  const result = await run.exited;

  expect(result.exitCode, result.all).toBe(0);
  expect(listLandedIds(fixture).sort()).toEqual(keys.map(getTodoId));
  expect(["a", "b"].map((key) => fixture.runGit("show", `${EPIC_BRANCH}:${key}.node`)).sort()).toEqual(NODES);
  expect(getNoticeText(result)).toMatch(new RegExp(`Slurm job \\d+ on ${node} lost its node`));
  expect(transcripts[0]).toMatch(/cut off|interrupted/);
  expect(result.filterEvents({ type: "attempt_started" })).toHaveLength(keys.length);
  await cluster.startNodes();
  await expectFullCleanup(fixture);
});

test("a pre-empted check waits in the queue for longer than the stall timeout, and is rerun", async () => {
  const fixture = createClusterFixture();
  const nodeMarker = createNodeMarker(fixture);
  writeEpic(fixture, {
    a: { verify: `[ -e ${nodeMarker.file} ] || { ${nodeMarker.writeCommand}; ${INFINITE_LOOP_COMMAND}; }` },
  });
  const server = await fixture.startServer(replyWithCompletedTodo);
  const run = startRun(fixture, [...SLURM_FLAGS, "--stall", "3s"]);
  await nodeMarker.waitForNode();
  const releaseNodes = await occupyNodes(fixture, NODES, "urgent");
  await expect.poll(() => getNoticeText(run)).toMatch(/was pre-empted[\s\S]*Waiting in Slurm's queue \(\w+\)/);
  const { activity } = await sendCommandToRun(await run.waitForEvent({ type: "run_started" }), { type: "activity" });
  expect(activity.children[0].doing).toEqual({ kind: "waiting", detail: expect.stringContaining("Slurm's queue") });
  await releaseNodes();
  const result = await run.exited;

  expect(result.exitCode, result.all).toBe(0);
  expect(result.filterEvents({ type: "checked", passed: false })).toEqual([]);
  expect(server.requests).toHaveLength(1);
});

test("with capacity for one job, commands have stall detection, the memory limit, bounded output and the sandbox", async () => {
  const fixture = createClusterFixture();
  await occupyNodes(fixture, ["n2"]);
  writeEpic(fixture, { a: {} });
  const commands = [
    `node -e 'for (const end = Date.now() + 8000; Date.now() < end; );' && echo completed`,
    "sleep 1000",
    `node -e 'globalThis.buffer = Buffer.alloc(600 * 2 ** 20, 1); setInterval(() => {}, 1000)'`,
    "seq 300000",
    `touch ${fixture.repo}/stray`,
  ];
  const server = await fixture.startServer((request) =>
    request.turn < commands.length ? createReply(callBash(commands[request.turn])) : replyWithCompletedTodo(request),
  );
  const result = await runEpic(fixture, [...SLURM_FLAGS, "--stall", "4s"]);

  expect(result.exitCode, result.all).toBe(0);
  expect(server.requests.slice(1).map(getLastMessage)).toEqual([
    "completed",
    expect.stringContaining("silent and idle for 4s"),
    expect.stringContaining("exceeded the 512MB memory limit"),
    expect.stringMatching(/^1\n2\n[\s\S]*\n300000$/),
    expect.stringContaining("Read-only file system"),
  ]);
  expect(getNoticeText(result)).not.toContain("Slurm job");
});

test("a job that Slurm terminates for its memory usage is reported, and the conversation continues", async () => {
  const fixture = createClusterFixture();
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), { slurm: { partition: "urgent", options: ["--mem=500M"] } });
  writeEpic(fixture, { a: {} });
  const allocateMemoryCommand = `node -e 'globalThis.buffer = Buffer.alloc(700 * 2 ** 20, 1); setInterval(() => {}, 1000)'`;
  const writePartitionCommand = "echo $SLURM_JOB_PARTITION >partition";
  await fixture.startServer(
    ({ turn }) =>
      [
        createReply(callBash(`${writePartitionCommand}; ${allocateMemoryCommand}`)),
        createReply(callWrite("a.txt", "a"), callReport()),
      ][turn],
  );
  const result = await runEpic(fixture, [...SLURM_FLAGS, "--memory", "2G"]);

  expect(result.exitCode, result.all).toBe(0);
  expect(getNoticeText(result)).toMatch(/Slurm job \d+ on n\d ran out of memory/);
  expect(fixture.runGit("show", `${EPIC_BRANCH}:partition`)).toBe("urgent");
  expect(result.filterEvents({ type: "attempt_started" })).toHaveLength(1);
});

test("an unresponsive node that Slurm has not detected is abandoned, and its check does not count as stalled", async () => {
  const fixture = createClusterFixture();
  const nodeMarker = createNodeMarker(fixture);
  writeEpic(fixture, {
    a: { verify: `[ -e ${nodeMarker.file} ] || { ${nodeMarker.writeCommand}; ${INFINITE_LOOP_COMMAND}; }` },
  });
  await fixture.startServer(replyWithCompletedTodo);
  const run = startRun(fixture, [...SLURM_FLAGS, "--stall", "5s"]);
  await nodeMarker.waitForNode();
  signalNodeAgents(fixture, "SIGSTOP");
  const result = await run.exited;

  expect(result.exitCode, result.all).toBe(0);
  expect(getNoticeText(result)).toContain("lost its node, which stopped answering");
  expect(result.filterEvents({ type: "checked", passed: false })).toEqual([]);
  await expectFullCleanup(fixture);
});

test("a command submitted while the only node is unresponsive starts when the node responds", async () => {
  const fixture = createClusterFixture();
  await occupyNodes(fixture, ["n2"]);
  const launcher = await openLauncher(fixture);
  const startProcess = (group, role, ...argv) => group.startProcess(argv, { cwd: "/", env: fixture.env, role });
  const agentGroup = await launcher.openResourceGroup("agent");
  const commandGroup = await launcher.openResourceGroup();
  startProcess(agentGroup, "agent", "cat");
  signalNodeAgents(fixture, "SIGSTOP");
  await expect.poll(() => agentGroup.waitReason).toBe("a heartbeat from node n1");
  const command = startProcess(commandGroup, "command", "true");
  expect(commandGroup.waitReason).toContain("Slurm's queue");
  signalNodeAgents(fixture, "SIGCONT");

  expect(await command.exited).toBe(0);
});

test("an idle Pi releases the only job for a role with different extensions", async () => {
  const fixture = createClusterFixture();
  await occupyNodes(fixture, ["n2"]);
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), {
    roles: { scripter: { extensions: ["builtin:codemode"] } },
  });
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"], tags: ["role:scripter"] } });
  await fixture.startServer(replyWithCompletedTodo);
  const result = await runEpic(fixture, SLURM_FLAGS);

  expect(result.exitCode, result.all).toBe(0);
});

test("a node without pi-swarm installed is reported and excluded", async () => {
  const fixture = createClusterFixture();
  const packageCopy = join(cluster.firstNodeDirectory, "package");
  for (const entry of ["bin", "dist", "package.json"])
    cpSync(join(PACKAGE_ROOT, entry), join(packageCopy, entry), { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(packageCopy, "node_modules"));
  writeEpic(fixture, { a: {}, b: {} });
  const nodeExclusion = Promise.withResolvers();
  await fixture.startServer((request) => nodeExclusion.promise.then(() => replyWithCompletedTodo(request)), {
    route: createLlamaCppRoute({ slots: 2 }),
  });
  const subprocess = fixture.spawn(process.execPath, [
    join(packageCopy, "bin/pi-swarm.js"),
    "run",
    EPIC_ID,
    ...SLURM_FLAGS,
  ]);
  subprocess.all.on(
    "data",
    (chunk) => /node n2 cannot start .* without that node/.test(chunk) && nodeExclusion.resolve(),
  );

  expect((await subprocess).exitCode).toBe(0);
  await expectFullCleanup(fixture);
});

test("a node without the shared file system is reported and excluded", async () => {
  const fixture = createClusterFixture(cluster.firstNodeDirectory);
  writeEpic(fixture, { a: {}, b: {} });
  const nodeExclusion = Promise.withResolvers();
  await fixture.startServer((request) => nodeExclusion.promise.then(() => replyWithCompletedTodo(request)), {
    route: createLlamaCppRoute({ slots: 2 }),
  });
  const run = startRun(fixture, SLURM_FLAGS);
  await expect.poll(() => getNoticeText(run)).toMatch(/The node n2 does not share .* continues without that node/);
  nodeExclusion.resolve();

  expect((await run.exited).exitCode).toBe(0);
  await expectFullCleanup(fixture);
});

test("a model server that a node cannot reach is reported", async () => {
  const fixture = createClusterFixture();
  const runningServer = await fixture.startServer(replyWithCompletedTodo);
  const closedServer = await fixture.startServer(replyWithCompletedTodo);
  await closedServer.close();
  const launcher = await openLauncher(fixture);

  await expect(launcher.assertReachable([runningServer.baseUrl, closedServer.baseUrl])).rejects.toThrow(
    `cannot reach ${closedServer.baseUrl}. In Pi's models.json`,
  );
});

test.each(["stop", "kill -9"])("%s leaves no job, running or queued, and no daemon", async (stopMethod) => {
  const fixture = createClusterFixture();
  const releaseNodes = await occupyNodes(fixture, ["n2"]);
  const nodeMarker = createNodeMarker(fixture);
  writeEpic(fixture, { a: {}, b: {} });
  await fixture.startServer(
    () => createReply(callBash(`setsid sleep 1000 & ${nodeMarker.writeCommand}; ${INFINITE_LOOP_COMMAND}`)),
    {
      route: createLlamaCppRoute({ slots: 2 }),
    },
  );
  const run = startRun(fixture, SLURM_FLAGS);
  await nodeMarker.waitForNode();
  await expect.poll(async () => (await cluster.listJobs()).map(({ state }) => state)).toContain("PENDING");

  if (stopMethod === "stop") await sendCommandToRun(await run.waitForEvent({ type: "run_started" }), { type: "stop" });
  else run.subprocess.kill("SIGKILL");
  await run.exited;
  await expect.poll(cluster.listJobs).toMatchObject([{ node: "n2" }]);
  await releaseNodes();
  await expectFullCleanup(fixture);
});

test("a run whose first job is queued reports the wait, and can be interrupted", async () => {
  const fixture = createClusterFixture();
  const releaseNodes = await occupyNodes(fixture, NODES);
  writeEpic(fixture, { a: {} });
  await fixture.startServer(replyWithCompletedTodo);
  const { subprocess, exited } = startRun(fixture, SLURM_FLAGS);
  subprocess.stderr.on(
    "data",
    (chunk) => String(chunk).includes("Waiting in Slurm's queue") && subprocess.kill("SIGINT"),
  );

  expect((await exited).exitCode).toBe(130);
  expect(await cluster.listJobs()).toHaveLength(1);
  await releaseNodes();
  await expectFullCleanup(fixture);
});

test("doctor tests a model from a node, and both doctor and run report cluster configuration errors", async () => {
  const fixture = createClusterFixture();
  fixture.writeFile(".pi/swarm.json", { launcher: "slurm", cpus: 1, memory: "512M" });
  writeEpic(fixture, { a: {} });
  const writeFixCall = callWrite("sum.mjs", "export const sum = (a, b) => a + b;\n");
  await fixture.startServer(() => createReply(writeFixCall, callReport()));
  const validResult = await fixture.runCli(["doctor"]);
  expect(validResult.stdout).toMatch(/^ok +slurm +job \d+ ran on n\d, which shares/m);
  expect(validResult.exitCode, validResult.all).toBe(0);

  const unsharedFixture = createFixture();
  const unsharedResult = await fixture.runCli(["doctor"], { env: { XDG_STATE_HOME: unsharedFixture.root } });
  expect(unsharedResult.stdout).toMatch(
    new RegExp(`^failed +slurm +The node n\\d does not share ${unsharedFixture.root}/pi-swarm\\.`, "m"),
  );
  expect(unsharedResult.exitCode).toBe(1);

  const oversizedResult = await runEpic(fixture, ["--cpus", "64"]);
  expect(oversizedResult.stderr).toMatch(/can never start \(PartitionConfig\).*--cpus-per-task=64 --mem=1024M/);
  expect(oversizedResult.exitCode).toBe(2);

  fixture.writeFile(".pi/swarm.json", { launcher: "slurm", slurm: { partition: "nowhere" } });
  expect((await runEpic(fixture)).stderr).toMatch(/A Slurm job failed: .*invalid partition/i);
  await expectFullCleanup(fixture);
});
