// Uses the real npm and uv. The packages are directories in the repository, so nothing is downloaded.
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import which from "which";
import {
  callBash,
  createReply,
  getTodoId,
  getTodoTitle,
  listLandedIds,
  replyWithCompletedTodo,
  runEpic,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";

const uvPath = which.sync("uv", { nothrow: true });

/** Returns a script that runs `commands[title]`, if defined, and completes the todo in the same reply. */
const createCommandScript = (commands) => (request) =>
  createReply(callBash(commands[getTodoTitle(request)] ?? "true"), ...replyWithCompletedTodo(request).calls);

async function expectRunWithoutFailedChecks(fixture, flags = [], options = {}) {
  const { exitCode, all, filterEvents } = await runEpic(fixture, ["--jobs", "1", ...flags], options);
  expect([exitCode, filterEvents({ type: "checked", passed: false })], all).toEqual([0, []]);
}

function createMonorepoFixture(scripts) {
  return createFixture({
    "package.json": { name: "root", workspaces: ["packages/*"], scripts },
    "packages/lib/package.json": { name: "lib", version: "1.0.0" },
    "packages/lib/index.js": "module.exports = 'old';\n",
    "tools/package.json": {},
    ".gitignore": "node_modules\nbuilt\n",
    ".npmrc": "offline=true\nupdate-notifier=false\n",
  });
}

test("copied node_modules resolves to the workspace's packages, and is restored after a child modifies it", async () => {
  const fixture = createMonorepoFixture({ prepare: "mkdir -p built && echo $HUSKY > built/out" });
  await fixture.spawn("npm", ["install", "--no-package-lock", "--ignore-scripts"]);
  // No registry has this package, so it can only come from the copy.
  for (const directory of [".", "tools"])
    fixture.writeFile(`${directory}/node_modules/private/index.js`, "module.exports = 'kept';");
  await fixture.spawn("ln", ["-s", join(fixture.repo, "packages/lib"), "node_modules/absolute"]);
  const verify = `test "$(cat built/out) $(node -p '["lib", "absolute", "private", "./tools/node_modules/private"].map(require).join()')" = "0 new,new,kept,kept"`;
  const commands = {
    a: `echo "module.exports = 'new';" > packages/lib/index.js`,
    b: "rm -r node_modules/private",
    c: "echo modified > built/out",
    d: "echo broken > tools/node_modules/private/index.js",
  };
  writeEpic(
    fixture,
    Object.fromEntries(Object.keys(commands).map((key) => [key, { verify, dependsOn: key > "a" ? ["a"] : [] }])),
  );
  await fixture.startServer(createCommandScript(commands));

  await expectRunWithoutFailedChecks(fixture);
  expect(listLandedIds(fixture)).toHaveLength(4);
  expect(fixture.readFile("node_modules/lib/index.js")).toContain("old");
  expect([fixture.pathExists("node_modules/private"), fixture.pathExists("built")]).toEqual([true, false]);
});

test("the lockfile's install runs when there is nothing to copy, and again when a rebase changes the lockfile", async () => {
  const fixture = createMonorepoFixture({});
  await fixture.spawn("npm", ["install", "--package-lock-only"]);
  fixture.runGit("add", ".");
  fixture.runGit("commit", "-qm", "Lock");
  writeEpic(fixture, { a: {}, b: { verify: `node -e 'require("lib"); require("extra")'` } });
  const addPackageCommand = `cp -r packages/lib packages/extra; sed -i.old s/lib/extra/ packages/extra/package.json; npm install`;
  // b starts from the base commit, and completes only after a has landed.
  const server = await fixture.startServer(async (request) => {
    if (getTodoTitle(request) === "b") await run.waitForEvent({ type: "closed", todo: getTodoId("a") });
    else await run.waitForEvent({ type: "attempt_started", todo: getTodoId("b") });
    return createCommandScript({ a: addPackageCommand })(request);
  });
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), { servers: { scripted: { slots: 2 } } });
  const run = startRun(fixture);

  expect((await run.exited).exitCode).toBe(0);
  expect([listLandedIds(fixture), server.requests.length]).toEqual([[getTodoId("a"), getTodoId("b")], 2]);
  expect(fixture.pathExists("node_modules")).toBe(false);
});

test("setup runs once per workspace, is reported when slow, and its output files are not committed", async () => {
  const fixture = createFixture();
  const logFile = join(fixture.root, "log");
  const resumeFile = join(fixture.root, "resume");
  const setup = `until [ -e ${resumeFile} ]; do sleep 0.1; done; echo ran >> ${logFile}; touch tool; echo x >> README.md`;
  fixture.writeFile(".pi/swarm.json", { setup, verify: "test -e tool" });
  fixture.writeFile(join(fixture.agentDir, "swarm.json"), { writable: [fixture.root] });
  writeEpic(fixture, { a: {}, b: { dependsOn: ["a"] } });
  await fixture.startServer(replyWithCompletedTodo);
  const { subprocess, exited } = startRun(fixture, ["--jobs", "1"]);
  subprocess.stderr.on(
    "data",
    (text) => /Preparing a workspace: running `until/.test(text) && fixture.writeFile(resumeFile, ""),
  );

  const { exitCode, filterEvents } = await exited;
  expect(exitCode).toBe(0);
  // A second workspace exists if the check of the base commit was still running when the first todo started.
  const [{ lane: workspacePath }] = filterEvents({ type: "attempt_started" });
  expect(fixture.readFile(logFile).match(/ran/g).length).toBe(
    fixture.pathExists(join(dirname(workspacePath), "2")) ? 2 : 1,
  );
  expect(fixture.runGit("diff", "--name-only", "main", "swarm/e91c0000")).toBe("a.txt\nb.txt");
});

test("a failing setup command or a missing check program stops the run before any request", async () => {
  const fixture = createFixture();
  writeEpic(fixture, { a: {} });
  const server = await fixture.startServer(replyWithCompletedTodo);
  for (const [settings, expectedError] of [
    [{ setup: "echo No compiler; exit 3" }, /No compiler.*Exit code 3.*"setup"/s],
    [{ verify: "not-installed" }, /not-installed: command not found.*"setup".*--verify/s],
  ]) {
    fixture.writeFile(".pi/swarm.json", settings);
    expect(await runEpic(fixture)).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(expectedError) });
  }
  expect([server.requests, fixture.runGit("branch", "--list", "swarm/*")]).toEqual([[], ""]);
});

test.skipIf(!uvPath)("a uv project gets a virtual environment in the workspace instead of the checkout's", async () => {
  const fixture = createFixture({
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n',
  });
  const env = { PATH: `${fixture.repo}/.venv/bin:${fixture.env.PATH}:${dirname(uvPath)}`, UV_OFFLINE: "1" };
  await fixture.spawn(uvPath, ["sync"], { env });
  fixture.commitFiles({ "uv.lock": fixture.readFile("uv.lock") }, "Lock");
  writeEpic(fixture, { a: { verify: `test "$(python -c 'import sys; print(sys.prefix)')" = "$PWD/.venv"` } });
  await fixture.startServer(replyWithCompletedTodo);
  await expectRunWithoutFailedChecks(fixture, [], { env: { ...env, VIRTUAL_ENV: `${fixture.repo}/.venv` } });
});
