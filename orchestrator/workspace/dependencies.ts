/** Detects a project's install commands and test command from its manifests and lockfiles. */
import { hash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "jsonc-parser";
import * as z from "zod";
import { ignoreMissing } from "../system/errors.ts";

export interface InstallCommand {
  readonly directory: "node_modules" | ".venv";
  readonly command: string;
}

interface LockfileInstallCommand extends InstallCommand {
  readonly lockfile: string;
  /** The command prefix that runs a script or tool with this package manager. */
  readonly runner: string;
}

/** Install commands that modify no tracked file. For each `directory`, the first lockfile that exists is used. */
const LOCKFILE_INSTALL_COMMANDS: readonly LockfileInstallCommand[] = [
  { lockfile: "pnpm-lock.yaml", directory: "node_modules", command: "pnpm install --frozen-lockfile", runner: "pnpm" },
  { lockfile: "yarn.lock", directory: "node_modules", command: "yarn install --frozen-lockfile", runner: "yarn" },
  { lockfile: "bun.lock", directory: "node_modules", command: "bun install --frozen-lockfile", runner: "bun run" },
  { lockfile: "bun.lockb", directory: "node_modules", command: "bun install --frozen-lockfile", runner: "bun run" },
  { lockfile: "package-lock.json", directory: "node_modules", command: "npm ci --no-audit --no-fund", runner: "npm" },
  { lockfile: "npm-shrinkwrap.json", directory: "node_modules", command: "npm ci --no-audit --no-fund", runner: "npm" },
  { lockfile: "uv.lock", directory: ".venv", command: "uv sync --frozen", runner: "uv run --frozen" },
  {
    lockfile: "poetry.lock",
    directory: ".venv",
    command: "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
    runner: "poetry run",
  },
];
const INSTALL_WITHOUT_LOCKFILE: InstallCommand = {
  directory: "node_modules",
  command: "npm install --no-package-lock --no-audit --no-fund",
};
/** A `setup` command may install dependencies from these files. */
const OTHER_DEPENDENCY_FILES = [
  "requirements.txt",
  "requirements-dev.txt",
  "Gemfile.lock",
  "composer.lock",
  "mix.lock",
];

const NameMap = z.record(z.string(), z.unknown()).catch({});
const PackageManifest = z
  .object({ scripts: NameMap, dependencies: NameMap, devDependencies: NameMap, workspaces: z.unknown().optional() })
  .catch({ scripts: {}, dependencies: {}, devDependencies: {} });

export function detectInstallCommands(root: string): InstallCommand[] {
  const lockfileInstalls = ["node_modules", ".venv"].flatMap((directory) => findLockfileInstall(root, directory) ?? []);
  const { dependencies, devDependencies, workspaces } = readPackageManifest(root);
  const hasDependencies = workspaces !== undefined || Object.keys({ ...dependencies, ...devDependencies }).length > 0;
  return hasDependencies && !findLockfileInstall(root, "node_modules")
    ? [INSTALL_WITHOUT_LOCKFILE, ...lockfileInstalls]
    : lockfileInstalls;
}

/**
 * Returns commands for the lifecycle scripts that an install would run. They often build files that the tests import,
 * which copying node_modules does not do. Their failures are ignored, because the check detects a missing build.
 */
export function readInstallScripts(root: string): string[] {
  const { scripts, workspaces } = readPackageManifest(root);
  const memberScripts = workspaces === undefined ? [] : ["prepare --workspaces --if-present"];
  const rootScripts = ["postinstall", "prepublish", "prepare"].filter((name) => name in scripts);
  return [...memberScripts, ...rootScripts].map((scriptArgs) => `npm run ${scriptArgs} || true`);
}

/** Returns a hash that changes when the project's dependencies change. */
export function computeDependencyFingerprint(root: string): string {
  const { scripts: _, ...dependencyFields } = readPackageManifest(root);
  const dependencyFiles = [...LOCKFILE_INSTALL_COMMANDS.map(({ lockfile }) => lockfile), ...OTHER_DEPENDENCY_FILES];
  return hash(
    "sha1",
    [JSON.stringify(dependencyFields), ...dependencyFiles.map((name) => readProjectFile(root, name))].join("\0"),
  );
}

/** Returns the project's conventional test command, if it has one. */
export function detectTestCommand(root: string): string | undefined {
  const { test } = readPackageManifest(root).scripts;
  if (typeof test === "string" && test.trim() !== "" && !test.includes("no test specified")) {
    return `${findLockfileInstall(root, "node_modules")?.runner ?? "npm"} test`;
  }
  if (existsSync(join(root, "Cargo.toml"))) return "cargo test";
  if (existsSync(join(root, "go.mod"))) return "go test ./...";
  const hasPytestConfig = ["pyproject.toml", "setup.cfg", "tox.ini"].some((name) =>
    /\bpytest\b/.test(readProjectFile(root, name)),
  );
  const hasPytestFiles = [".", "test", "tests"]
    .flatMap((directory) => ignoreMissing(() => readdirSync(join(root, directory))) ?? [])
    .some((name) => /^(test_.*\.py|.*_test\.py|conftest\.py|pytest\.ini)$/.test(name));
  if (!hasPytestConfig && !hasPytestFiles) return undefined;
  return [findLockfileInstall(root, ".venv")?.runner, "pytest"].filter(Boolean).join(" ");
}

function findLockfileInstall(root: string, directory: string): LockfileInstallCommand | undefined {
  return LOCKFILE_INSTALL_COMMANDS.find(
    (install) => install.directory === directory && existsSync(join(root, install.lockfile)),
  );
}

function readPackageManifest(root: string): z.infer<typeof PackageManifest> {
  return PackageManifest.parse(parse(readProjectFile(root, "package.json")));
}

function readProjectFile(root: string, name: string): string {
  return ignoreMissing(() => readFileSync(join(root, name), "utf8")) ?? "";
}
