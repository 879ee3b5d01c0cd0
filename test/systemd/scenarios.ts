// The tests that require a real systemd user manager. This is a plain program, because a test runner is too slow in an
// emulated guest. Its arguments are the names of the scenarios to run.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import {
  callBash,
  callReport,
  createReply,
  EPIC_ID,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  readTodo,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { PACKAGE_ROOT, TestFixture } from "../support/test-fixture.ts";

const LIMIT_FLAGS = ["--memory", "400M", "--cpus", "1.5"];
const OUT_OF_MEMORY_COMMAND = "dd if=/dev/zero of=/dev/null bs=600M count=1; echo make survived";
const XDG_RUNTIME_DIR = `/run/user/${process.getuid()}`;

const runSystemctl = async (...args) =>
  (await execa("systemctl", ["--user", ...args], { env: { XDG_RUNTIME_DIR }, reject: false })).stdout;
const listRunUnits = (startEvent) =>
  runSystemctl("list-units", "--plain", "--no-legend", `pisw-${/\d{10}/.exec(startEvent.socket)}*`);
const listSleepProcesses = (fixture) =>
  listFixtureProcesses(fixture).filter(({ command }) => command.startsWith("sleep 100"));
const getLimitsText = (events) => events[0].terms.find(({ name }) => name === "limits").text;
const getLastToolResult = (server, title) =>
  getLastMessage(server.requests.findLast((request) => getTodoTitle(request) === title));

async function waitUntil(predicate) {
  while (!(await predicate())) await sleep(250);
}

const SCENARIOS = {
  /** The cgroups have the limits, an OOM kill affects one process and is reported, and a daemon exits with its scope. */
  async resourceLimits(fixture) {
    writeEpic(fixture, { noop: {}, oom: {}, bg: {} });
    // Without the sandbox and the process tag, the daemon can be found only through its scope.
    fixture.writeFile(join(fixture.home, "bin/bwrap"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
    const commands = {
      noop: "true",
      oom: OUT_OF_MEMORY_COMMAND,
      bg: "(ulimit -S -x unlimited; setsid env -i HOME=$HOME sleep 1000 &)",
    };
    let cgroupLimits = null;
    let daemons = null;
    const server = await fixture.startServer((request) => {
      if (request.turn === 0) return createReply(callBash(commands[getTodoTitle(request)]));
      const { pid } = listFixtureProcesses(fixture).find(({ command }) => /^pi\b|--mode rpc/.test(command));
      const scopeCgroup = `/sys/fs/cgroup${/^0::(.*)$/m.exec(readFileSync(`/proc/${pid}/cgroup`, "utf8"))[1]}`;
      cgroupLimits = [scopeCgroup, dirname(scopeCgroup)].map((directory) =>
        ["memory.max", "cpu.max"].map((fileName) => fixture.readFile(join(directory, fileName)).trim()),
      );
      if (getTodoTitle(request) === "bg") daemons = listSleepProcesses(fixture);
      return replyWithCompletedTodo(request);
    });

    const { exitCode, events, filterEvents, all } = await runEpic(fixture, [...LIMIT_FLAGS, "--jobs", "1"], {
      env: { PATH: `${fixture.home}/bin:${fixture.env.PATH}` },
    });

    assert.equal(exitCode, 0, all);
    assert.match(
      getLimitsText(events),
      /in a systemd scope, with 400MB of memory \(enforced\) and 1\.5 cores \(enforced\)/,
    );
    assert.deepEqual(cgroupLimits, Array(2).fill([`${400 * 2 ** 20}`, "150000 100000"]));
    assert.match(getLastToolResult(server, "oom"), /make survived\s+It exceeded the 400MB memory limit.*make -j1/);
    assert.deepEqual([daemons, filterEvents({ type: "attempt_failed" }), await listRunUnits(events[0])], [[], [], ""]);
  },

  /** All scopes stop after SIGKILL of both the orchestrator and its reaper. */
  async orchestratorKill(fixture) {
    writeEpic(fixture, { a: {} });
    await fixture.startServer(() => createReply(callBash("(setsid sleep 1001 &); sleep 1000")));
    const run = startRun(fixture, LIMIT_FLAGS);
    const startEvent = await run.waitForEvent({ type: "run_started" });
    await waitUntil(() => listSleepProcesses(fixture).length === 2);
    assert.match(await listRunUnits(startEvent), /\.scope/);

    process.kill(
      listFixtureProcesses(fixture).find(({ command }) => command.includes("pi-swarm-reaper")).pid,
      "SIGKILL",
    );
    run.subprocess.kill("SIGKILL");

    await waitUntil(
      async () => listFixtureProcesses(fixture).length === 0 && !(await listRunUnits(startEvent)).includes(".scope"),
    );
    await fixture.runCli(["clean"]);
    assert.equal(await listRunUnits(startEvent), "");
  },

  /** The units are valid, and a detached run resumes after a crash and after a shutdown. */
  async detachedRun(fixture) {
    const XDG_CONFIG_HOME = process.env.XDG_CONFIG_HOME ?? join(homedir(), ".config");
    const installedUnitFiles = ["pi-swarm@.service", "pisw.slice"].map((name) =>
      join(XDG_CONFIG_HOME, "systemd/user", name),
    );
    for (const file of installedUnitFiles.filter((path) => !fixture.pathExists(path)))
      fixture.onDispose(() => rmSync(file, { force: true }));
    const unitFiles = readdirSync(join(PACKAGE_ROOT, "systemd")).map((name) => join(PACKAGE_ROOT, "systemd", name));
    assert.equal(
      (await execa("systemd-analyze", ["--user", "verify", ...unitFiles], { env: { XDG_RUNTIME_DIR }, all: true })).all,
      "",
    );
    writeEpic(fixture, { a: {} });
    const server = await fixture.startServer((request) =>
      server.requests.length < 3
        ? hangUntilAborted(request)
        : createReply(callBash("echo $INHERITED > a"), callReport()),
    );

    const { stdout, all } = await fixture.runCli(["run", EPIC_ID, "--detach"], {
      env: { XDG_CONFIG_HOME, INHERITED: "it's $literal" },
    });

    assert.match(stdout, /systemd resumes the run/, all);
    const directory = dirname(/^Log: +(.*)$/m.exec(stdout)[1]);
    const { stdout: unit } = await execa("systemd-escape", ["--path", "--template=pi-swarm@.service", directory]);
    fixture.onDispose(() => runSystemctl("disable", "--now", unit));
    await waitUntil(() => server.requests.length === 1);
    process.kill(Number(/as process (\d+)/.exec(stdout)[1]), "SIGKILL");
    await waitUntil(() => server.requests.length === 2);
    assert.equal(await runSystemctl("show", "--property=CPUWeight", "--value", "pisw.slice"), "50");
    await runSystemctl("stop", unit);
    assert.deepEqual([await runSystemctl("is-enabled", unit), listFixtureProcesses(fixture)], ["enabled", []]);
    await runSystemctl("start", unit);
    await waitUntil(async () => (await runSystemctl("is-active", unit)) === "inactive");
    assert.deepEqual([listLandedIds(fixture), readTodo(fixture, EPIC_ID).status], [[getTodoId("a")], "closed"]);
    assert.equal(fixture.runGit("show", `swarm/${EPIC_ID}:a`), "it's $literal");
    assert.deepEqual(
      [await runSystemctl("is-enabled", unit), fixture.pathExists(join(directory, "detached.sh"))],
      ["disabled", false],
    );
  },

  /** Replaces the user's hub service, so it must run only in a guest. */
  async hubService(fixture) {
    const env = { XDG_CONFIG_HOME: join(homedir(), ".config"), XDG_STATE_HOME: dirname(fixture.stateDir) };
    const installResult = await fixture.runCli(["hub", "install", "--loopback"], { env });
    assert.equal(installResult.exitCode, 0, installResult.all);
    await waitUntil(async () => (await fixture.runCli(["hub", "pair"], { env })).exitCode === 0);
    await fixture.runCli(["hub", "uninstall"], { env });
    assert.equal(await runSystemctl("is-active", "pi-swarm-hub.service"), "inactive");
  },

  /** Requires a manager without the cpu and memory controllers, which accepts the limits and does not enforce them. */
  async undelegatedControllers(fixture) {
    writeEpic(fixture, { a: {} });
    await fixture.startServer(replyWithCompletedTodo);
    const { all } = await fixture.runCli(["run", EPIC_ID, "--dry-run", ...LIMIT_FLAGS]);
    assert.match(all, /in a systemd scope, with 400MB of memory \(monitored\) and no CPU quota/);
  },
};

for (const name of process.argv.slice(2)) {
  const fixture = new TestFixture();
  fixture.env.XDG_RUNTIME_DIR = XDG_RUNTIME_DIR;
  await SCENARIOS[name](fixture).finally(() => fixture.dispose());
  console.log(`passed ${name}`);
}
