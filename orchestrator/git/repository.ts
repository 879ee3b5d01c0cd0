/** The configuration, refs and objects of the user's repository. No method modifies a working tree. */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ignoreMissing, UserError } from "../system/errors.ts";
import { withLock } from "../system/lock.ts";
import { toSingleLine } from "../system/text.ts";
import { Git, GitError } from "./git.ts";

export type MergeResult = { readonly tree: string; readonly conflicts: readonly string[] };

/** `merge-tree --write-tree` was added in git 2.38. */
const MIN_GIT_VERSION = [2, 38] as const;
const SIGNING_TIMEOUT_MS = 10_000;
const FALLBACK_IDENTITY = { NAME: "pi-swarm", EMAIL: "pi-swarm@localhost" } as const;

export class Repository {
  readonly checkout: string;
  /** The git directory shared by all worktrees, usually `<checkout>/.git`. */
  readonly commonDir: string;
  readonly git: Git;
  /** Fallback `GIT_AUTHOR_*` and `GIT_COMMITTER_*` variables for the fields that the user has not configured. */
  readonly identity: Readonly<Record<string, string>>;
  /** Called at most once, when `commit.gpgsign` is set and signing fails. */
  onSigningFailure: (reason: string) => void = () => {};
  readonly #settings: ReadonlyMap<string, string>;
  #shouldSign: boolean;

  static async open(checkout: string, env: Readonly<Record<string, string>>): Promise<Repository> {
    const git = new Git({ cwd: checkout, env });
    const [, commonDir, settings] = await Promise.all([
      requireSupportedGitVersion(git),
      git.run(["rev-parse", "--git-common-dir"]),
      git.runAndSplit(["config", "--list", "-z", "--show-scope"]),
    ]);
    return new Repository(checkout, resolve(checkout, commonDir), git, parseSettings(settings), env);
  }

  private constructor(
    checkout: string,
    commonDir: string,
    git: Git,
    settings: ReadonlyMap<string, string>,
    env: Readonly<Record<string, string>>,
  ) {
    this.checkout = checkout;
    this.commonDir = commonDir;
    this.#settings = settings;
    this.#shouldSign = /^(true|yes|on|1)$/i.test(settings.get("commit.gpgsign") ?? "");
    const fallbackVariables = ["AUTHOR", "COMMITTER"].flatMap((role) =>
      Object.entries(FALLBACK_IDENTITY)
        .filter(([field]) => !["user", role].some((section) => this.getSetting(`${section}.${field}`)))
        .filter(([field]) => !env[`GIT_${role}_${field}`] && !(field === "EMAIL" && env.EMAIL))
        .map(([field, value]) => [`GIT_${role}_${field}`, value]),
    );
    this.identity = Object.fromEntries(fallbackVariables);
    this.git = git.withOptions({ env: this.identity });
  }

  getSetting(key: string): string | undefined {
    return this.#settings.get(key.toLowerCase());
  }

  /** Returns git settings that rewrite the push URL of every remote, and any network URL, to an invalid scheme. */
  getPushBlockingSettings(): [string, string][] {
    const urls = [...this.#settings].flatMap(([key, url]) => (/^remote\..*\.url$/.test(key) ? [url] : []));
    const pushUrls = [...this.#settings].flatMap(([key, url]) => (/^remote\..*\.pushurl$/.test(key) ? [url] : []));
    const invalidUrlSection = "url.pushing-is-not-allowed-in-pi-swarm://";
    return [
      ...[...urls, "https://", "http://", "ssh://", "git://", "git@"].map((url) => [
        `${invalidUrlSection}.pushInsteadOf`,
        url,
      ]),
      // `pushInsteadOf` does not apply to a remote's explicit `pushurl`.
      ...pushUrls.map((url) => [`${invalidUrlSection}.insteadOf`, url]),
    ] as [string, string][];
  }

  /** Returns the hash of the commit that `name` refers to, or undefined if there is none. */
  resolveCommit(name: string): Promise<string | undefined> {
    return this.git.tryRun(["rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`]);
  }

  async isAncestor(commit: string, descendant: string): Promise<boolean> {
    return commit === descendant || (await this.git.tryRun(["merge-base", "--is-ancestor", commit, descendant])) === "";
  }

  /** Runs a three-way merge without a working tree. If there are `conflicts`, `tree` contains conflict markers. */
  async mergeCommits(ours: string, theirs: string): Promise<MergeResult> {
    const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
    const { exitCode, stdout, stderr } = await this.git.runUnchecked(args);
    const [tree, ...conflicts] = stdout.split("\0").filter(Boolean);
    if (tree === undefined || (exitCode !== 0 && exitCode !== 1)) throw new GitError(`git could not merge: ${stderr}`);
    return { tree, conflicts: exitCode === 1 && conflicts.length === 0 ? ["(a renamed folder)"] : conflicts };
  }

  /** Creates a snapshot commit. Snapshots are not added to a branch, so they are never signed. */
  createUnsignedCommit(tree: string, parent: string, message: string): Promise<string> {
    return this.git.run(["commit-tree", "--no-gpg-sign", "-p", parent, tree], { input: message });
  }

  /** Creates a commit for a branch. It is signed if `commit.gpgsign` is set and signing needs no user input. */
  async createCommit(tree: string, parents: readonly string[], message: string): Promise<string> {
    const args = [...parents.flatMap((parent) => ["-p", parent]), tree];
    if (this.#shouldSign) {
      const options = { input: message, timeoutMs: SIGNING_TIMEOUT_MS };
      const result = await this.git.runUnchecked(["commit-tree", "--gpg-sign", ...args], options);
      if (result.exitCode === 0) return result.stdout;
      if (this.#shouldSign) this.onSigningFailure(toSingleLine(result.stderr, 200));
      this.#shouldSign = false;
    }
    return this.git.run(["commit-tree", "--no-gpg-sign", ...args], { input: message });
  }

  /** Returns the worktree that has `ref` checked out or is rebasing it. Reads files, and does not spawn git. */
  findWorktreeForRef(ref: string): string | undefined {
    const readTrimmed = (...path: string[]): string | undefined =>
      ignoreMissing(() => readFileSync(join(...path), "utf8").trim());
    const worktreesDirectory = join(this.commonDir, "worktrees");
    const linkedGitDirs = (ignoreMissing(() => readdirSync(worktreesDirectory)) ?? []).map((name) =>
      join(worktreesDirectory, name),
    );
    const matchingGitDir = [this.commonDir, ...linkedGitDirs].find(
      (gitDir) =>
        readTrimmed(gitDir, "HEAD") === `ref: ${ref}` ||
        ["rebase-merge", "rebase-apply"].some((state) => readTrimmed(gitDir, state, "head-name") === ref),
    );
    return matchingGitDir && dirname(readTrimmed(matchingGitDir, "gitdir") ?? matchingGitDir);
  }

  async listRefs(prefix: string): Promise<string[]> {
    return (await this.git.run(["for-each-ref", "--format=%(refname)", prefix])).split("\n").filter(Boolean);
  }

  async deleteRefs(refs: readonly string[]): Promise<void> {
    if (refs.length === 0) return;
    await this.git.run(["update-ref", "--stdin"], { input: refs.map((ref) => `delete ${ref}\n`).join("") });
  }

  /** Serializes `git worktree add` and `git worktree remove`, which race on git's administrative files. */
  withWorktreeLock<T>(action: () => Promise<T>): Promise<T> {
    return withLock(join(this.commonDir, "pi-swarm.lock"), action);
  }
}

/** Returns the version of git. Throws `UserError` if it is below `MIN_GIT_VERSION`. */
export async function requireSupportedGitVersion(git: Git): Promise<string> {
  const version = (await git.run(["version"])).replace("git version ", "");
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  if ((major - MIN_GIT_VERSION[0] || minor - MIN_GIT_VERSION[1]) < 0) {
    throw new UserError(
      `pi-swarm needs git ${MIN_GIT_VERSION.join(".")} or newer, but found git ${version}. Upgrade git.`,
    );
  }
  return version;
}

/**
 * Parses `git config --list -z --show-scope`, where scopes alternate with entries. The last value of a key wins. The
 * `command` scope is skipped, because it contains pi-swarm's own `-c` overrides.
 */
function parseSettings(fields: readonly string[]): Map<string, string> {
  const settings = new Map<string, string>();
  for (let index = 0; index < fields.length; index += 2) {
    const [key = "", ...value] = (fields[index + 1] ?? "").split("\n");
    if (fields[index] !== "command") settings.set(key.toLowerCase(), value.length > 0 ? value.join("\n") : "true");
  }
  return settings;
}
