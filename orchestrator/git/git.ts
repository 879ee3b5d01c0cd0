/**
 * Runs git with overrides, so that the user's configuration cannot make it prompt, hang or change its output format.
 */
import { UserError } from "../system/errors.ts";
import { toSingleLine } from "../system/text.ts";
import { Spawner, type SpawnResult } from "./spawner.ts";

export interface GitOptions {
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  /** Global options, inserted before every subcommand. */
  readonly flags?: readonly string[];
}

export interface GitCommandOptions {
  readonly input?: string;
  readonly timeoutMs?: number;
}

/** A git command failed. The message includes git's stderr. */
export class GitError extends UserError {
  override name = "GitError";
}

/** Long enough to check out a very large repository. */
const DEFAULT_TIMEOUT_MS = 10 * 60_000;
const COMMAND_NOT_FOUND_EXIT_CODE = 127;

/** Hooks are disabled here: the user's hooks run explicitly, once per todo, inside the sandbox. */
const CONFIG_OVERRIDES = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.safecrlf=false",
  "core.quotePath=false",
  "color.ui=false",
  "log.showSignature=false",
  "gc.auto=0",
  "maintenance.auto=false",
  "submodule.recurse=false",
].flatMap((setting) => ["-c", setting]);

export class Git {
  readonly #options: GitOptions;
  /** Owns the base environment. `#options.env` contains only the variables added by `withOptions`. */
  readonly #spawner: Spawner;

  constructor(options: GitOptions, spawner?: Spawner) {
    this.#spawner = spawner ?? new Spawner({ ...options.env, LC_ALL: "C" });
    this.#options = spawner ? options : { ...options, env: {} };
  }

  /** Returns a `Git` that shares this spawner, with a different `cwd` or additional `flags` and `env`. */
  withOptions({ cwd = this.#options.cwd, env, flags = [] }: Partial<GitOptions>): Git {
    return new Git(
      { cwd, env: { ...this.#options.env, ...env }, flags: [...(this.#options.flags ?? []), ...flags] },
      this.#spawner,
    );
  }

  /** Returns stdout without its trailing newline. Throws `GitError` unless the exit code is 0. */
  async run(args: readonly string[], options?: GitCommandOptions): Promise<string> {
    const result = await this.runUnchecked(args, options);
    if (result.exitCode === 0) return result.stdout;
    throw new GitError(`git ${args[0]} failed in ${this.#options.cwd}: ${toSingleLine(result.stderr, 600)}`);
  }

  /** Returns the NUL-separated fields of stdout. `args` must include `-z`. */
  async runAndSplit(args: readonly string[]): Promise<string[]> {
    return (await this.run(args)).split("\0").filter(Boolean);
  }

  /** Returns stdout, or undefined unless the exit code is 0. Intended for lookups. */
  async tryRun(args: readonly string[]): Promise<string | undefined> {
    const result = await this.runUnchecked(args);
    return result.exitCode === 0 ? result.stdout : undefined;
  }

  async runUnchecked(
    args: readonly string[],
    { input, timeoutMs = DEFAULT_TIMEOUT_MS }: GitCommandOptions = {},
  ): Promise<SpawnResult> {
    const { cwd, env, flags = [] } = this.#options;
    const argv = ["git", "--no-optional-locks", ...CONFIG_OVERRIDES, ...flags, ...args];
    const result = await this.#spawner.run({ argv, cwd, env, input, timeoutMs });
    if (result.exitCode !== COMMAND_NOT_FOUND_EXIT_CODE) return result;
    throw new UserError("git is not installed, or not on PATH. Install git 2.38 or newer.");
  }
}
