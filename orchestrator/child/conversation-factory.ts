/** Creates conversations, and supplies the options that are the same for all conversations of a process. */
import type { Role } from "../models/roles.ts";
import type { Settings } from "../settings/settings.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { Conversation } from "./conversation.ts";
import type { ConversationOptions } from "./conversation-options.ts";
import { ModelProfiles } from "./model-profiles.ts";
import type { ChildPool } from "./pi/process-pool.ts";
import {
  buildSystemPrompt,
  CODING_TOOLS,
  READ_ONLY_TOOLS,
  readInstructions,
  type TaskKind,
} from "./prompts/system-prompt.ts";
import type { TaskFiles } from "./prompts/task-files.ts";
import { formatAncestors, type PromptSection, replacePath } from "./prompts/task-prompt.ts";

type SuppliedOption =
  | "pool"
  | "profiles"
  | "editTargets"
  | "protectedPaths"
  | "onlyCallsTools"
  | "shell"
  | "cwd"
  | "limits"
  | "writable"
  | "tools"
  | "buildSystemPrompt";

export interface ConversationRequest<Result> extends Omit<ConversationOptions<Result>, SuppliedOption> {
  readonly taskKind: TaskKind;
  readonly workspace: Workspace;
  /** Undefined for a task that changes no file. */
  readonly files?: TaskFiles | undefined;
  /** The root ancestor of the todo. It is part of the system prompt, which all its descendants share. */
  readonly epic?: PromptSection | undefined;
}

export type ConversationFactory = <Result>(request: ConversationRequest<Result>) => Conversation<Result>;

export function createConversationFactory(pool: ChildPool, checkout: string, settings: Settings): ConversationFactory {
  const instructions = readInstructions(checkout);
  const profiles = new ModelProfiles();
  return ({ taskKind, workspace, files, epic, ...options }) =>
    new Conversation({
      ...options,
      pool,
      profiles,
      editTargets: files?.targets,
      protectedPaths: files?.protectedPaths ?? [],
      // Without this constraint, a small planner writes the code, or writes its plan as prose.
      onlyCallsTools: taskKind === "plan",
      shell: workspace.shell,
      cwd: workspace.path,
      limits: { stallMs: settings.stallMs, ...settings.deadlines },
      writable: [workspace.tmpDir, ...settings.writable],
      tools: selectTools(taskKind, options.inferenceSession.role),
      buildSystemPrompt: (context) => {
        const epicContext = replacePath(formatAncestors(epic ? [epic] : [], context.contextTokens), checkout, ".");
        return buildSystemPrompt(taskKind, { instructions, shared: epicContext }, context);
      },
    });
}

/** A role's `tools` setting cannot give write access to a planning or review task. */
function selectTools(taskKind: TaskKind, { tools }: Role): readonly string[] {
  if (taskKind === "work") return tools ?? CODING_TOOLS;
  return [...READ_ONLY_TOOLS, ...(tools?.filter((tool) => !CODING_TOOLS.includes(tool)) ?? [])];
}
