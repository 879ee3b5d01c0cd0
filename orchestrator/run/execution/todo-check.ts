/** Runs a todo's own check during an attempt: as feedback for the model, and to infer a report that it did not make. */
import { replacePath } from "../../child/prompts/task-prompt.ts";
import type { Todo } from "../../todos/todo.ts";
import type { CheckRunner, QuickCheckResult } from "../../verification/check-runner.ts";
import { describeSyntaxErrors } from "../../verification/syntax-errors.ts";
import type { OpenAttempt } from "./attempt-store.ts";

export interface TodoCheckOptions {
  readonly runner: CheckRunner;
  readonly attempt: OpenAttempt;
  readonly checkout: string;
  readonly signal: AbortSignal;
  getTodo(): Todo;
}

export class TodoCheck {
  readonly #options: TodoCheckOptions;
  #baseline: QuickCheckResult | undefined;

  constructor(options: TodoCheckOptions) {
    this.#options = options;
  }

  /** The result on the attempt's base. Undefined if the check is slow, or the attempt was resumed. */
  get baseline(): QuickCheckResult | undefined {
    return this.#baseline;
  }

  /** Resets the workspace afterwards, so that files which the check wrote do not count as the model's changes. */
  async runBaseline(): Promise<void> {
    const { runner, attempt, signal, getTodo } = this.#options;
    const { verify } = getTodo();
    if (verify === undefined) return;
    this.#baseline = await runner.runIfQuick(verify, attempt.workspace, signal);
    await attempt.workspace.reset(attempt.state.base, signal);
  }

  /** Returns text for the result of an edit, which saves the request in which the model would run the check. */
  async inspectEdits(paths: readonly string[], signal: AbortSignal): Promise<string> {
    const { runner, attempt, checkout, getTodo } = this.#options;
    const { workspace, state } = attempt;
    const { verify } = getTodo();
    const result =
      verify && this.#baseline?.passed === false
        ? await workspace.worktree.preserveFiles(() => runner.runIfQuick(verify, workspace, signal))
        : undefined;
    const command = replacePath(verify ?? "", checkout, ".");
    if (result?.passed) return `\`${command}\` passes now.`;
    const syntaxErrors = await describeSyntaxErrors(workspace, state.base, paths);
    return [...syntaxErrors, ...(result ? [`\`${command}\` still fails:`, result.output] : [])].join("\n");
  }

  /** Whether the check fails on the attempt's base and passes on the workspace. */
  async isFixedInWorkspace(onStart: (command: string) => void): Promise<boolean> {
    const { runner, attempt, signal, getTodo } = this.#options;
    const { workspace, state } = attempt;
    const { verify } = getTodo();
    if (verify === undefined || this.#baseline?.passed) return false;
    onStart(verify);
    const { passed } = await workspace.worktree.preserveFiles(() => runner.runCommand(verify, workspace, signal));
    return passed && (this.#baseline !== undefined || !(await runner.passesOnCommit(verify, state.base, signal)));
  }

  /** Whether the check fails on `earlierCommit` and passes on the attempt's base. */
  async isFixedSince(earlierCommit: string): Promise<boolean> {
    const { runner, signal, getTodo } = this.#options;
    const { verify } = getTodo();
    if (verify === undefined || !this.#baseline?.passed) return false;
    return !(await runner.passesOnCommit(verify, earlierCommit, signal));
  }
}
