/** Builds the task prompt and the repair prompts of one attempt, in either protocol. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PromptContext } from "../../child/conversation-options.ts";
import { formatFileListing } from "../../child/prompts/file-listing.ts";
import { PLANNING_INSTRUCTIONS } from "../../child/prompts/system-prompt.ts";
import type { TaskFiles } from "../../child/prompts/task-files.ts";
import { formatTaskPrompt } from "../../child/prompts/task-prompt.ts";
import {
  buildTextPrompt,
  formatTaskFiles,
  getReplyInstruction,
  type TextPromptInput,
} from "../../child/prompts/text-prompt.ts";
import { toSummarySection, toTodoSection } from "../../child/prompts/todo-sections.ts";
import { CHARS_PER_TOKEN } from "../../child/protocol.ts";
import type { TodoState } from "../../journal/todo-state.ts";
import { isResearch } from "../../todos/tags.ts";
import type { Todo } from "../../todos/todo.ts";
import { condenseCheckOutput } from "../../verification/check-output.ts";
import type { ProjectCheck } from "../../verification/project-check.ts";
import type { AttemptFailure } from "../../verification/submission.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { EpicTodos } from "../epic-todos.ts";
import type { TodoCheck } from "./todo-check.ts";

export interface AttemptPromptOptions {
  readonly todos: EpicTodos;
  readonly projectCheck: ProjectCheck;
  readonly todoCheck: TodoCheck;
  readonly todoState: TodoState;
  readonly checkout: string;
  readonly workspace: Workspace;
  readonly files: TaskFiles;
  readonly canSplit: boolean;
  getTodo(): Todo;
}

const RESEARCH_INSTRUCTION = "This is research. Change no file. Report no_change, with your findings as the summary.";
const SPLIT_INSTRUCTION = `This todo has proved too hard as it is. Either do it yourself and call report, or split it and call plan.\n${PLANNING_INSTRUCTIONS}`;
/** The fraction of the context window for the file listing. */
const LISTING_SHARE = 0.05;
const MAX_TEXT_FEEDBACK_CHARS = 700;

export class AttemptPrompts {
  readonly #options: AttemptPromptOptions;

  constructor(options: AttemptPromptOptions) {
    this.#options = options;
  }

  async buildTaskPrompt({ contextTokens, protocol }: PromptContext, slotAffinityKey: string): Promise<string> {
    if (protocol === "tools") return this.#buildToolsPrompt(contextTokens, slotAffinityKey);
    const { workspace, files } = this.#options;
    const paths =
      files.targets.length === 0 ? await workspace.worktree.git.runAndSplit(["ls-files", "-z", "--", ":!.pi"]) : [];
    const fileListing = formatFileListing(paths, contextTokens * CHARS_PER_TOKEN * LISTING_SHARE);
    return buildTextPrompt({ ...this.#getTextInput(), fileListing }, contextTokens);
  }

  /** After a conflict in the text protocol, the workspace must already contain the new base. */
  async buildRepairPrompt({ kind, feedback }: AttemptFailure, context: PromptContext): Promise<string> {
    const { files } = this.#options;
    if (feedback === "") return "";
    if (context.protocol === "tools") return `${feedback}\n\nThen call report again.`;
    const instruction = getReplyInstruction(files.targets);
    if (files.isBugReport && kind === "check")
      return `That did not fix it, and was undone.\n${this.#condenseOutput(feedback)}\n\n${instruction}`;
    if (kind !== "conflict") return `${this.#condenseOutput(feedback)}\n\nFix the code. ${instruction}`;
    const currentFiles = await formatTaskFiles(this.#getTextInput(), context.contextTokens);
    return `Other work changed the same lines, so your change was undone.\n\n${currentFiles}\n\nMake your change again, and keep theirs. ${instruction}`;
  }

  /** Call it while the workspace contains a new base, in which another todo may have created a target. */
  refreshTargets(): void {
    const { files, workspace } = this.#options;
    for (const target of files.targets) target.isNew = !existsSync(join(workspace.path, target.path));
  }

  #buildToolsPrompt(contextTokens: number, slotAffinityKey: string): string {
    const { todos, projectCheck, todoCheck, todoState, checkout, workspace, files, canSplit, getTodo } = this.#options;
    const todo = getTodo();
    const projectCommand = projectCheck.isRequired || todo.id === todos.epicId ? projectCheck.command : undefined;
    const prompt = {
      // The root ancestor is in the system prompt.
      ancestors: todos.graph.getAncestors(todo.id).slice(1).map(toTodoSection),
      dependencies: todos.graph.getDependencyLeaves(todo.id).map(toSummarySection),
      todo: toTodoSection(todo),
      checks: [...new Set([todo.verify, projectCommand])].filter((command) => command !== undefined),
      checkOutput: todoCheck.baseline?.output,
      relatedPaths: [...files.targets.map(({ path }) => path), ...files.protectedPaths],
      earlierFailures: todoState.failures.map(({ why, evidence }) => evidence || why),
      instruction: [isResearch(todo) && RESEARCH_INSTRUCTION, canSplit && SPLIT_INSTRUCTION].filter(Boolean).join("\n"),
      workspacePath: workspace.path,
      slotAffinityKey,
      checkout,
    };
    return formatTaskPrompt(prompt, contextTokens);
  }

  #getTextInput(): TextPromptInput {
    const { todoCheck, todoState, checkout, workspace, files, getTodo } = this.#options;
    // The failure of an incorrect fix gives no information about the original bug.
    const evidence = files.isBugReport ? undefined : todoState.failures.at(-1)?.evidence;
    return {
      ...files,
      todo: toTodoSection(getTodo()),
      fileListing: "",
      earlierFailure: evidence && this.#condenseOutput(evidence),
      failureOutput: todoCheck.baseline?.output ?? "",
      instruction: isResearch(getTodo()) ? "Change no file. Answer in plain words." : undefined,
      workspacePath: workspace.path,
      checkout,
    };
  }

  #condenseOutput(output: string): string {
    return condenseCheckOutput(output, this.#options.workspace.path, MAX_TEXT_FEEDBACK_CHARS);
  }
}
