/** The stage that runs the user's commit hooks, with the limits and the sandbox of a check, and no terminal. */
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { appendTodoTrailer, formatCommitMessage } from "../../git/history.ts";
import type { Repository } from "../../git/repository.ts";
import { type CommandResult, formatCommandResult } from "../../process/shell.ts";
import { expandHome } from "../../system/paths.ts";
import { quoteShellArgument } from "../../system/text.ts";
import type { Stage } from "../submission.ts";

const HOOK_NAMES = ["pre-commit", "prepare-commit-msg", "commit-msg"] as const;
const MAX_FEEDBACK_CHARS = 3500;

/** The hooks may reject the change set, reformat its files or rewrite its message. */
export function createCommitHooksStage(repository: Repository, timeoutMs: number): Stage {
  return async (candidate, { workspace, report, observer, signal, getTodo, saveSnapshot }) => {
    const hooksPath = repository.getSetting("core.hooksPath");
    const directory = hooksPath ? resolve(workspace.path, expandHome(hooksPath)) : join(repository.commonDir, "hooks");
    const hooks = HOOK_NAMES.filter((name) => existsSync(join(directory, name)));
    if (hooks.length === 0) return candidate;
    observer.onPhase({ kind: "landing" });

    const { git, gitDir } = workspace.worktree;
    const commitWithHooks = async (message: string): Promise<CommandResult> => {
      const messagePath = join(gitDir, "pi-swarm-message");
      writeFileSync(messagePath, message);
      await git.run(["update-ref", "--no-deref", "HEAD", candidate.changeSet.base]);
      const command = `git commit --quiet --no-gpg-sign --cleanup=whitespace --file ${quoteShellArgument(messagePath)}`;
      // Tools such as lint-staged keep a backup in the stash, which all worktrees share.
      const extraWritablePaths = [repository.commonDir];
      return workspace.shell.run(command, { timeoutMs, signal, extraWritablePaths, isRetryable: true });
    };
    const { id } = getTodo();
    const checksMessage = hooks.includes("commit-msg");
    let result = await commitWithHooks(candidate.commitMessage);
    if (!result.passed && checksMessage) {
      // The model can change its summary to satisfy the hook, but not the todo's title.
      const [subject = "", ...bodyLines] = report.summary.split("\n");
      result = await commitWithHooks(formatCommitMessage(id, subject, bodyLines.join("\n")));
    }
    if (!result.passed) {
      const hint = checksMessage ? "\nThe first line of your summary is used as the commit's subject." : "";
      const feedback = `A git hook rejected your work:\n${formatCommandResult(result, MAX_FEEDBACK_CHARS)}${hint}`;
      return { kind: "check", reason: "a git hook rejected it", feedback };
    }
    const commitMessage = appendTodoTrailer(await git.run(["log", "-1", "--format=%B"]), id);
    return { ...candidate, changeSet: (await saveSnapshot()) ?? candidate.changeSet, commitMessage };
  };
}
