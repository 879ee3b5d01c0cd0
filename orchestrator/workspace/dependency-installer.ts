/** Installs a workspace's dependencies, and reinstalls them when they are outdated, modified or deleted. */
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import type { Repository } from "../git/repository.ts";
import type { Worktree } from "../git/worktree.ts";
import { formatCommandResult, type Shell } from "../process/shell.ts";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { computeDependencyFingerprint, detectInstallCommands, readInstallScripts } from "./dependencies.ts";
import { copyToWorkspace, listNodeModulesDirectories } from "./included-files.ts";

export interface DependencyInstallerOptions {
  readonly repository: Repository;
  readonly worktree: Worktree;
  readonly shell: Shell;
  /** The `setup` setting. If defined, it replaces the default copy or install. */
  readonly setupCommand: string | undefined;
  readonly setupTimeoutMs: number;
  /** The ignored paths that are copied from the checkout to every workspace. */
  readonly includedPaths: readonly string[];
  /** Called when a step has run for `SLOW_STEP_THRESHOLD_MS`. */
  readonly onSlowSetup: (text: string) => void;
}

/** Installing the project's dependencies failed. */
export class SetupError extends UserError {
  override name = "SetupError";
}

export const DEPENDENCY_DIRECTORY = /^(.*?(?:^|\/)(?:node_modules|\.venv))\//;

const InstallManifest = z.object({
  fingerprint: z.string(),
  /** The ignored paths that existed after the install. A directory ends with a slash. */
  outputs: z.array(z.string()),
  /** The `outputs` that a child has modified since the install. */
  spoiled: z.array(z.string()),
});
type InstallManifest = z.infer<typeof InstallManifest>;

const SLOW_STEP_THRESHOLD_MS = 3000;

export class DependencyInstaller {
  readonly #options: DependencyInstallerOptions;
  readonly #path: string;
  readonly #manifestFile: string;

  constructor(options: DependencyInstallerOptions) {
    this.#options = options;
    this.#path = options.worktree.path;
    this.#manifestFile = join(options.worktree.gitDir, "pi-swarm-setup.json");
  }

  /** Records that the outputs containing `files` must be rebuilt. Call it before removing `files`. */
  invalidateOutputs(files: readonly string[]): void {
    const manifest = files.length > 0 ? this.#readManifest() : undefined;
    const modifiedOutputs = manifest?.outputs.filter((output) => files.some((file) => file.startsWith(output))) ?? [];
    if (manifest && modifiedOutputs.length > 0)
      this.#writeManifest({ ...manifest, spoiled: [...manifest.spoiled, ...modifiedOutputs] });
  }

  /** `commit` must be checked out. Throws a SetupError if the dependencies cannot be installed. */
  async ensureInstalled(commit: string, signal: AbortSignal): Promise<void> {
    const { worktree, setupCommand, includedPaths } = this.#options;
    const fingerprint = JSON.stringify([computeDependencyFingerprint(this.#path), setupCommand, includedPaths]);
    const manifest = this.#readManifest();
    // Models often delete node_modules after repeated failures, which must not break later todos.
    const invalidOutputs = manifest?.outputs.filter(
      (path) => manifest.spoiled.includes(path) || !existsSync(join(this.#path, path)),
    );
    const isCurrent = manifest?.fingerprint === fingerprint;
    if (isCurrent && invalidOutputs?.length === 0) return;
    const hasValidPackages = isCurrent && !invalidOutputs?.some((path) => DEPENDENCY_DIRECTORY.test(path));
    rmSync(this.#manifestFile, { force: true });

    const prepareDefaultCommands = (): Promise<string[]> | string[] =>
      hasValidPackages ? readInstallScripts(this.#path) : this.#copyOrInstall(signal);
    const commands = setupCommand === undefined ? await prepareDefaultCommands() : [setupCommand].filter(Boolean);
    for (const command of commands) await this.#runSetupCommand(command, signal);
    if (commands.length > 0 || includedPaths.length > 0) await this.#excludeUntrackedFiles();
    if (commands.length > 0) await worktree.checkOut(commit);
    this.#writeManifest({ fingerprint, outputs: await this.#listOutputs(), spoiled: [] });
  }

  /** Calls `onSlowSetup` with `description` if `step` is still pending after `SLOW_STEP_THRESHOLD_MS`. */
  async reportIfSlow<T>(description: string, step: Promise<T>): Promise<T> {
    const timer = setTimeout(
      () => this.#options.onSlowSetup(`Preparing a workspace: ${description}`),
      SLOW_STEP_THRESHOLD_MS,
    );
    return step.finally(() => clearTimeout(timer));
  }

  /** Copies the checkout's node_modules if its dependencies match, and returns the commands that must still run. */
  async #copyOrInstall(signal: AbortSignal): Promise<string[]> {
    const { repository, worktree } = this.#options;
    const installs = detectInstallCommands(this.#path);
    const hasSameDependencies =
      computeDependencyFingerprint(repository.checkout) === computeDependencyFingerprint(this.#path);
    const requiresNodeModules = installs.some(({ directory }) => directory === "node_modules");
    const sourceDirectories =
      hasSameDependencies || !requiresNodeModules ? await listNodeModulesDirectories(repository) : [];
    const shouldCopy =
      sourceDirectories.length > 0 && (await worktree.git.run(["ls-files", "--", "node_modules"])) === "";
    if (shouldCopy) {
      // An interrupted copy must not be mistaken for a complete one.
      for (const directory of sourceDirectories)
        await rm(join(this.#path, directory), { recursive: true, force: true });
      await this.reportIfSlow(
        "copying node_modules",
        copyToWorkspace(repository.checkout, this.#path, sourceDirectories, signal),
      );
    }
    return [
      ...installs.filter(({ directory }) => !sourceDirectories.includes(directory)).map(({ command }) => command),
      ...(shouldCopy && sourceDirectories.includes("node_modules") ? readInstallScripts(this.#path) : []),
    ];
  }

  async #runSetupCommand(command: string, signal: AbortSignal): Promise<void> {
    const { shell, setupTimeoutMs } = this.#options;
    // husky would modify the git config, which the workspace shares with the user's checkout.
    const pendingResult = shell.run(`export HUSKY=0; ${command}`, {
      timeoutMs: setupTimeoutMs,
      signal,
      isRetryable: true,
    });
    const result = await this.reportIfSlow(`running \`${command}\``, pendingResult);
    if (!result.passed) throw new SetupError(`\`${command}\` failed:\n${formatCommandResult(result, 2000)}`);
  }

  /** Files that setup creates must not be committed, even if no .gitignore matches them. */
  async #excludeUntrackedFiles(): Promise<void> {
    const { worktree } = this.#options;
    worktree.setExcludedPaths([]);
    worktree.setExcludedPaths(await worktree.git.runAndSplit(["ls-files", "-z", "--others", "--exclude-standard"]));
  }

  /** Lists each package in node_modules separately, so that the deletion of one package is detected. */
  async #listOutputs(): Promise<string[]> {
    const ignoredPaths = await this.#options.worktree.listUntrackedPaths("ignored");
    const listPackages = (directory: string): string[] =>
      readdirSync(join(this.#path, directory), { withFileTypes: true })
        .filter((entry) => entry.isDirectory() && !entry.name.startsWith("."))
        .map(({ name }) => `${directory}${name}/`);
    return ignoredPaths
      .filter((path) => !this.#options.includedPaths.includes(path.replace(/\/$/, "")))
      .flatMap((path) => (path.endsWith("node_modules/") ? [path, ...listPackages(path)] : path));
  }

  #readManifest(): InstallManifest | undefined {
    return InstallManifest.safeParse(
      JSON.parse(ignoreMissing(() => readFileSync(this.#manifestFile, "utf8")) || "null"),
    ).data;
  }

  #writeManifest(manifest: InstallManifest): void {
    writeFileAtomic.sync(this.#manifestFile, JSON.stringify(manifest), { fsync: false });
  }
}
