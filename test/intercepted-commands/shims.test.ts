// Tests the shims with real uv and Python. The tests build their own wheel, so nothing is downloaded.
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import which from "which";
import { prependShims } from "../../orchestrator/process/shims.ts";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT } from "../support/test-fixture.ts";

const uvPath = which.sync("uv", { nothrow: true });
if (!uvPath && process.env.CI) throw new Error("These tests need uv on PATH.");
const testWithUv = test.skipIf(!uvPath);

const PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\ndependencies = []\n';
const PRINT_PREFIX_COMMAND = "python -c 'import sys; print(sys.prefix)'";
const WHEEL_PATH = "wheels/tiny/tiny-1-py3-none-any.whl";

function createShimFixture(files) {
  const fixture = createFixture(files);
  const binDirectory = join(fixture.root, "bin");
  mkdirSync(binDirectory);
  if (uvPath) symlinkSync(uvPath, join(binDirectory, "uv"));
  fixture.env.PATH = prependShims(`${binDirectory}:/usr/bin:/bin`);
  fixture.env.UV_OFFLINE = "1";
  const runShell = (command, options) => fixture.spawn("bash", ["-ec", command], options);
  const runShellChecked = async (command, options) => {
    const { exitCode, stdout, stderr } = await runShell(command, options);
    expect(exitCode, stderr).toBe(0);
    return stdout;
  };
  const buildWheel = () => {
    fixture.writeFile("wheels/tiny/index.html", '<a href="tiny-1-py3-none-any.whl">tiny</a>');
    fixture.writeFile("wheels/tiny/tiny.py", "print('tiny')\n");
    fixture.writeFile("wheels/tiny/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n");
    fixture.writeFile(
      "wheels/tiny/tiny-1.dist-info/WHEEL",
      "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    fixture.writeFile(
      "wheels/tiny/tiny-1.dist-info/RECORD",
      "tiny.py,,\ntiny-1.dist-info/METADATA,,\ntiny-1.dist-info/WHEEL,,\ntiny-1.dist-info/RECORD,,\n",
    );
    return runShellChecked(`cd wheels/tiny; python3 -m zipfile -c ../../${WHEEL_PATH} tiny.py tiny-1.dist-info`);
  };
  return { fixture, binDirectory, runShell, runShellChecked, buildWheel };
}

testWithUv("pip installs from its configured index into the project's environment, which git ignores", async () => {
  const { fixture, runShell, runShellChecked, buildWheel } = createShimFixture({
    ".gitignore": "wheels\n",
    "src/app.py": "",
  });
  await buildWheel();
  expect(await runShellChecked(PRINT_PREFIX_COMMAND)).toBe("/usr");
  expect(fixture.pathExists(".venv")).toBe(false);

  const env = { PIP_INDEX_URL: `file://${fixture.repo}/wheels` };
  await runShellChecked("cd src; pip -q install --user tiny", { env });
  expect(await runShellChecked(`cd src; python3 -m tiny; ${PRINT_PREFIX_COMMAND}; pip3 freeze`)).toBe(
    `tiny\n${fixture.repo}/.venv\ntiny==1`,
  );
  expect(fixture.runGit("status", "--porcelain")).toBe("");
  await runShellChecked("python -m pip uninstall -y tiny");
  expect((await runShell("python -m tiny")).stderr).toContain("No module named tiny");
});

testWithUv("the python shim passes arguments, stdin and the exit code through unchanged", async () => {
  const { runShell } = createShimFixture({ ".python-version": "3\n" });
  const script = "import sys; print(sys.argv[1:], input()); sys.exit(3)";
  const { stdout, stderr, exitCode } = await runShell(`echo typed | python -c '${script}' pip venv '' 'a b' --quiet`);
  expect([stdout, stderr, exitCode]).toEqual(["['pip', 'venv', '', 'a b', '--quiet'] typed", "", 3]);
});

testWithUv("the shims use .python-version and the active virtual environment", async () => {
  const { fixture, runShell, runShellChecked, buildWheel } = createShimFixture();
  await buildWheel();
  fixture.writeFile(".python-version", "3.99\n");
  expect((await runShell("python -V")).stderr).toContain("3.99");
  const otherEnvironment = join(fixture.root, "other");
  await runShellChecked(`cd ..; python -m venv --without-pip ${otherEnvironment}`);
  expect(
    await runShellChecked(`pip install ${WHEEL_PATH}; python -m tiny; ${PRINT_PREFIX_COMMAND}`, {
      env: { VIRTUAL_ENV: otherEnvironment },
    }),
  ).toBe(`tiny\n${otherEnvironment}`);
  expect(fixture.pathExists(".venv")).toBe(false);
});

testWithUv("poetry commands are translated to uv, and create uv.lock while pip does not", async () => {
  const { fixture, runShellChecked, buildWheel } = createShimFixture({ "pyproject.toml": PYPROJECT });
  await buildWheel();
  await runShellChecked(`pip install ${WHEEL_PATH}; python -m tiny`);
  expect(fixture.pathExists("uv.lock")).toBe(false);
  await runShellChecked(`poetry add ./${WHEEL_PATH}`);
  expect(fixture.readFile("pyproject.toml")).toContain('"tiny"');
  expect(await runShellChecked("rm -r .venv; python -m tiny; poetry install; poetry run python -m tiny")).toBe(
    "tiny\ntiny",
  );
});

testWithUv("a project with poetry.lock uses the real Poetry", async () => {
  const { fixture, binDirectory, runShell, runShellChecked } = createShimFixture({
    "pyproject.toml": PYPROJECT,
    "poetry.lock": "",
  });
  expect((await runShell("poetry install")).stderr).toContain("uv tool install poetry");
  fixture.writeFile(join(binDirectory, "poetry"), '#!/bin/sh\necho "poetry $*"\n', { mode: 0o755 });
  expect(await runShellChecked("poetry add x; python app.py; pip install y")).toBe(
    "poetry add x\npoetry run python app.py\npoetry run pip install y",
  );
  expect(fixture.pathExists("uv.lock")).toBe(false);
});

test("without uv the commands pass through, and two copies of the shims do not call each other", async () => {
  const { fixture, runShell, runShellChecked } = createShimFixture();
  const shimsCopy = join(fixture.root, "a copy");
  const realBinDirectory = join(fixture.root, "plain");
  cpSync(join(PACKAGE_ROOT, "intercepted-commands"), shimsCopy, { recursive: true });
  fixture.writeFile(join(realBinDirectory, "pip"), '#!/bin/sh\necho "real $*"\n', { mode: 0o755 });
  symlinkSync(which.sync("bash"), join(realBinDirectory, "bash"));
  fixture.env.PATH = prependShims(`${shimsCopy}:${realBinDirectory}:${shimsCopy}`);
  expect(await runShellChecked("pip install x")).toBe("real install x");
  expect((await runShell("poetry install")).exitCode).toBe(127);
});
