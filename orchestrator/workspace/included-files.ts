/** Copies untracked files that a workspace needs from the user's checkout. */
import { existsSync, mkdirSync, readlinkSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { dirname, isAbsolute, join, normalize, relative } from "node:path";
import { execa } from "execa";
import type { Repository } from "../git/repository.ts";
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import { readText } from "../system/text-file.ts";

/** Copy-on-write where supported. A symlink would make a monorepo's tests import the checkout's packages. */
const COPY_FLAGS = process.platform === "darwin" ? ["-Rpc"] : ["-a", "--reflink=auto"];

/** Returns the ignored files that `.worktreeinclude` matches, and the hooks that a tool such as husky generated. */
export async function listIncludedPaths(repository: Repository): Promise<string[]> {
  const { git, checkout } = repository;
  const hooksPath = repository.getSetting("core.hooksPath");
  const excludes = readPatterns(join(checkout, ".worktreeinclude")).map((pattern) => `--exclude=${pattern}`);
  const matchedPaths =
    excludes.length > 0 ? await git.runAndSplit(["ls-files", "-z", "--others", "--ignored", ...excludes]) : [];
  const ignoredPaths =
    matchedPaths.length > 0
      ? (await git.runUnchecked(["check-ignore", "-z", "--stdin"], { input: matchedPaths.join("\0") })).stdout.split(
          "\0",
        )
      : [];
  const areHooksInCheckout = hooksPath && !isAbsolute(hooksPath) && !/^(~|\.\.|\.git\/)/.test(normalize(hooksPath));
  const hookPaths = areHooksInCheckout
    ? await git.runAndSplit(["ls-files", "-z", "--others", "--directory", "--", hooksPath])
    : [];
  return [...ignoredPaths, ...hookPaths].filter(Boolean).map((path) => path.replace(/\/$/, ""));
}

/** Returns the `node_modules` directories in the checkout's root and next to each tracked package.json. */
export async function listNodeModulesDirectories({ git, checkout }: Repository): Promise<string[]> {
  const manifests = await git.runAndSplit(["ls-files", "-z", "--", ":(glob)**/package.json"]);
  const directories = [".", ...manifests.map(dirname)].map((directory) => join(directory, "node_modules"));
  return [...new Set(directories)].filter(
    (directory) => !directory.includes("node_modules/") && existsSync(join(checkout, directory)),
  );
}

/** Copies the `paths` that the workspace lacks, and retargets symlinks from `checkout` to `workspacePath`. */
export async function copyToWorkspace(
  checkout: string,
  workspacePath: string,
  paths: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  for (const path of paths) {
    const source = join(checkout, path);
    const target = join(workspacePath, path);
    if (existsSync(target) || !existsSync(source)) continue;
    mkdirSync(dirname(target), { recursive: true });
    const copyResult = await execa("cp", [...COPY_FLAGS, realpathSync(source), target], {
      cancelSignal: signal,
      reject: false,
    });
    signal.throwIfAborted();
    if (copyResult.failed)
      throw new UserError(`${path} cannot be copied to a workspace: ${toSingleLine(copyResult.stderr, 300)}`);
    const { stdout } = await execa("find", [target, "-type", "l", "-lname", `${checkout}/*`, "-print0"]);
    for (const link of stdout.split("\0").filter(Boolean)) {
      const destination = join(workspacePath, relative(checkout, readlinkSync(link)));
      rmSync(link);
      symlinkSync(destination, link);
    }
  }
}

/** The file is parsed here, because git silently matches nothing if it has CR line endings or is UTF-16. */
function readPatterns(file: string): string[] {
  const lines = readText(file).split(/[\r\n]/);
  return lines.map((line) => line.replace(/(?<!\\)[ \t]+$/, "")).filter((line) => line !== "" && !line.startsWith("#"));
}
