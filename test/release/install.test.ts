// Installs use the real user's npm registry and cache. The installed package then runs with an empty home directory.
import { cpSync, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { installCondaPackages } from "../support/conda.ts";
import { PACKAGE_ROOT, TestFixture } from "../support/test-fixture.ts";

const node20Directory = await installCondaPackages("node-20", "nodejs=20");
const fixture = new TestFixture();
/** The environment of a user's shell, without the variables that `npm run` sets. */
const userEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_/.test(name)));
const runNpm = (args, { env, ...options }) =>
  execa("npm", args, { ...options, extendEnv: false, env: { ...userEnv, TMPDIR: fixture.root, ...env } });

/** Copies this working tree, including uncommitted changes, into the fixture's repository. */
beforeAll(async () => {
  const { stdout } = await execa("git", ["ls-files", "-z", "-co", "--exclude-standard"], { cwd: PACKAGE_ROOT });
  for (const file of stdout.split("\0")) {
    if (file && existsSync(join(PACKAGE_ROOT, file))) cpSync(join(PACKAGE_ROOT, file), join(fixture.repo, file));
  }
  fixture.runGit("add", "--all");
  fixture.runGit("commit", "-qm", "Snapshot");
});
afterAll(() => fixture.dispose());

function expectDemoFinished({ stdout, exitCode, stderr }) {
  expect(exitCode, stderr).toBe(0);
  const checkout = /^ {2}cd (.*)$/m.exec(stdout)[1];
  expect(fixture.runGit("-C", checkout, "log", "--branches", "--format=%B").match(/^Todo: /gm).length).toBeGreaterThan(
    6,
  );
}

async function installGlobally(source, name) {
  const prefix = join(fixture.root, name);
  await runNpm(["install", "--global", "--prefix", prefix, "--no-audit", "--no-fund", source], { cwd: fixture.home });
  const runInstalledCli = (args, env) =>
    fixture.spawn(join(prefix, "bin/pi-swarm"), args, { cwd: fixture.home, env: { TMPDIR: fixture.root, ...env } });
  return { prefix, runInstalledCli };
}

test("a fresh clone runs the demo with Node 20 on PATH, and its tarball runs the demo without the clone", async () => {
  const cloneDirectory = join(fixture.root, "clone");
  fixture.runGit("clone", "-q", ".", cloneDirectory);
  const env = { PATH: `${node20Directory}:${process.env.PATH}`, XDG_STATE_HOME: join(fixture.root, "state") };
  expectDemoFinished(
    await runNpm(["run", "demo"], { cwd: cloneDirectory, env: { ...env, XDG_RUNTIME_DIR: fixture.root } }),
  );
  expect(fixture.runGit("-C", cloneDirectory, "status", "--short")).toBe("");

  const { stdout: tarball } = await runNpm(["pack", "--silent", `git+file://${cloneDirectory}`], { cwd: fixture.root });
  await execa("rm", ["-rf", cloneDirectory]);
  const { prefix, runInstalledCli } = await installGlobally(join(fixture.root, tarball), "from-tarball");
  expectDemoFinished(await runInstalledCli(["demo"]));

  expect(await runInstalledCli(["demo"], { PATH: node20Directory })).toMatchObject({
    exitCode: 2,
    all: expect.stringMatching(/^pi-swarm needs Node 26 or newer, and this is Node 20\.[\d.]+$/),
  });

  // An outdated Pi on PATH is ignored if the Pi installed with pi-swarm has a supported version.
  fixture.writeFile("../old/pi", "#!/bin/sh\necho 0.70.2\n", { mode: 0o755 });
  const envWithOldPi = { PATH: `${join(fixture.root, "old")}:${fixture.env.PATH}` };
  expect((await runInstalledCli(["doctor"], envWithOldPi)).stdout).toMatch(/^ok +pi .*from-tarball/m);
  await execa("rm", ["-r", join(prefix, "lib/node_modules/pi-swarm/node_modules/@earendil-works/pi-coding-agent")]);
  expect(await runInstalledCli(["demo"], envWithOldPi)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(
      /^pi-swarm: .*needs Pi 1\.12\.0 or newer, and the installed version is 0\.70\.2\. Run `npm .*$/,
    ),
  });
});

test("an install from a git URL runs the demo", async () => {
  const projectDirectory = dirname(fixture.writeFile("../from-git/package.json", {}));
  await runNpm(["install", "--no-audit", "--no-fund", `git+file://${fixture.repo}`], { cwd: projectDirectory });
  const options = { cwd: fixture.home, env: { TMPDIR: fixture.root } };
  expectDemoFinished(await fixture.spawn(join(projectDirectory, "node_modules/.bin/pi-swarm"), ["demo"], options));
});

test("a global install from a git URL, which npm cannot build, fails with the alternative command", async () => {
  await expect(installGlobally(`git+file://${fixture.repo}`, "global-git")).rejects.toThrow("npm pack --silent");
});

test("without Node 26 or micromamba, scripts/with-node prints installation instructions", async () => {
  await execa("mkdir", [join(fixture.root, "bare")]);
  await execa("ln", ["-s", "/usr/bin/dirname", join(node20Directory, "node"), join(fixture.root, "bare")]);
  expect(
    await fixture.spawn("scripts/with-node", ["true"], { env: { PATH: join(fixture.root, "bare") } }),
  ).toMatchObject({
    exitCode: 2,
    all: expect.stringMatching(/^pi-swarm needs Node 26 or newer\. Install .*$/),
  });
});
