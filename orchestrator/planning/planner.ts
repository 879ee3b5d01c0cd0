/** Has the planner's model turn a goal into todos, and writes all of them or none. */
import { renameSync } from "node:fs";
import { join } from "node:path";
import type { ConversationObserver, PromptContext, ResultParser } from "../child/conversation-options.ts";
import { assertFitsContextWindow, formatTaskPrompt, type PromptSection } from "../child/prompts/task-prompt.ts";
import { toSummarySection, toTodoSection } from "../child/prompts/todo-sections.ts";
import { CHARS_PER_TOKEN } from "../child/protocol.ts";
import { describeRole } from "../runtime/config-summary.ts";
import { openStandaloneRun, type StandaloneRun } from "../runtime/standalone-run.ts";
import type { Settings } from "../settings/settings.ts";
import { UserError } from "../system/errors.ts";
import { formatList } from "../system/text.ts";
import type { TodoDraft } from "../todos/drafts.ts";
import type { TodoGraph } from "../todos/graph.ts";
import type { TodoStore } from "../todos/store.ts";
import { getInheritedTags } from "../todos/tags.ts";
import { formatTodoId, isClosed, type Todo } from "../todos/todo.ts";
import { resolveProjectCheck } from "../verification/project-check.ts";
import { createPlanParser } from "./plan-parser.ts";
import { formatOverview, type ProjectOverview, readProjectOverview } from "./project-overview.ts";
import { buildTextPlanInstruction, createPlanningTask, listRequiredFunctions } from "./text-plan.ts";

/** A goal given as text becomes a new epic. An existing todo becomes the parent of the planned todos. */
export type Goal = PromptSection | Todo;

export interface PlanRequest {
  readonly checkout: string;
  readonly store: TodoStore;
  readonly settings: Settings;
  readonly goal: Goal;
  /** Called with one line for each step of the planner. */
  readonly onProgress: (text: string) => void;
  readonly signal: AbortSignal;
}

export type PlanOutcome = { readonly transcript: string } & (
  | { readonly kind: "planned"; readonly epic: string; readonly added: readonly Todo[] }
  | { readonly kind: "failed"; readonly reason: string }
);

interface ProjectContext {
  readonly workspacePath: string;
  readonly overview: ProjectOverview;
  readonly requiredFunctions: readonly string[];
}

const PLAN_SIZE = { min: 1, max: 50 };
/** It cannot collide with the keys of a parsed plan, which are numbered. */
const EPIC_KEY = "epic";
/** The fraction of the context window for the project overview. */
const OVERVIEW_SHARE = 0.1;

export async function planGoal(request: PlanRequest): Promise<PlanOutcome> {
  const { checkout, store, settings, goal, onProgress, signal } = request;
  if ("id" in goal) assertPlannable(store.load().graph, goal.id);
  const options = { checkout, settings, taggedRoleNames: [], expectedChildren: 1, onNotice: onProgress, signal };
  await using run = await openStandaloneRun("plan", options);
  const transcript = join(run.sessionsDirectory, "plan.jsonl");
  const drafts = await requestPlan(request, run, transcript);
  if (typeof drafts === "string") return { kind: "failed", reason: drafts, transcript };
  return { kind: "planned", ...(await writePlan(store, goal, drafts)), transcript };
}

/** Returns the plan, or the reason for the failure. */
async function requestPlan(
  request: PlanRequest,
  run: StandaloneRun,
  sessionFile: string,
): Promise<TodoDraft[] | string> {
  const { onProgress, signal } = request;
  const { roles, inference, createConversation } = run.agents;
  const { workspaces } = run.resources;
  const role = roles.getRole("planner");
  onProgress(`Planning with ${describeRole(role, inference)}.`);
  let hasSubmittedPlan = false;
  const parsePlan: ResultParser<TodoDraft[]> = (args) => {
    hasSubmittedPlan = true;
    const parsed = createPlanParser(PLAN_SIZE)(args);
    if ("problem" in parsed) onProgress(`Sent its plan back: ${parsed.problem}`);
    return parsed;
  };
  using stack = new DisposableStack();
  const workspace = stack.adopt(await workspaces.acquireReadOnly(run.base), (used) => workspaces.release(used));
  const inferenceSession = stack.use(inference.openSession(role, { priority: 1 }));
  const paths = await workspace.worktree.git.runAndSplit(["ls-files", "-z", "--", ":!.pi"]);
  const overview = await readProjectOverview(workspace.path, paths);
  const { text, title } = toGoalSection(request.goal);
  const requiredFunctions = listRequiredFunctions(text || title, formatOverview(overview, Number.POSITIVE_INFINITY));
  const options = {
    taskKind: "plan",
    workspace,
    inferenceSession,
    sessionFile,
    resultParsers: { plan: parsePlan },
    textTask: createPlanningTask(requiredFunctions, parsePlan),
    observer: createProgressObserver(onProgress),
  } as const;
  const buildPrompt = (context: PromptContext): string =>
    buildPlanPrompt(request, { workspacePath: workspace.path, overview, requiredFunctions }, context);
  const conversation = createConversation(options);
  let outcome = await conversation.runUntilResult(buildPrompt, signal);
  const isLocal = inferenceSession.route.capabilities.kind !== "remote";
  const canFallBack = isLocal && conversation.protocol === "tools" && conversation.hasOutputErrors && !hasSubmittedPlan;
  if (outcome.kind === "failed" && canFallBack) {
    onProgress(`The planner made no plan call: ${outcome.reason}. Asking for the plan as JSON.`);
    renameSync(sessionFile, sessionFile.replace(/\.jsonl$/, "-tools.jsonl"));
    outcome = await createConversation({ ...options, protocol: "text" }).runUntilResult(buildPrompt, signal);
  }
  return outcome.kind === "failed" ? outcome.reason : outcome.result;
}

function buildPlanPrompt(
  { goal, store, settings, checkout }: PlanRequest,
  { workspacePath, overview, requiredFunctions }: ProjectContext,
  { contextTokens, protocol }: PromptContext,
): string {
  const { graph } = store.load();
  const parent = "id" in goal ? goal : undefined;
  const todo = toGoalSection(goal);
  assertFitsContextWindow("The goal", todo.text, contextTokens);
  const related = parent ? [...graph.getDependencyLeaves(parent.id), ...graph.getChildren(parent.id)] : [];
  const check = resolveProjectCheck(settings, checkout);
  const instructions = [
    `# The project's files\n${formatOverview(overview, contextTokens * CHARS_PER_TOKEN * OVERVIEW_SHARE)}`,
    protocol === "tools" && check && `The project's tests run with \`${check}\`, and must pass after every todo.`,
    protocol === "tools"
      ? "Split this work into todos for others to do, and call plan."
      : buildTextPlanInstruction(requiredFunctions),
  ];
  const prompt = {
    ancestors: parent ? graph.getAncestors(parent.id).map(toTodoSection) : [],
    dependencies: related.filter(isClosed).map(toSummarySection),
    earlierFailures: [],
    todo,
    checks: parent?.verify ? [parent.verify] : [],
    instruction: instructions.filter(Boolean).join("\n\n"),
  };
  return formatTaskPrompt({ ...prompt, workspacePath, checkout }, contextTokens);
}

function toGoalSection(goal: Goal): PromptSection {
  return "id" in goal ? toTodoSection(goal) : goal;
}

async function writePlan(store: TodoStore, goal: Goal, drafts: TodoDraft[]): Promise<{ epic: string; added: Todo[] }> {
  if ("id" in goal) {
    // The todo may have changed while the planner ran.
    assertPlannable(store.load().graph, goal.id);
    const children = drafts.map((draft) => ({ ...draft, parent: goal.id, tags: getInheritedTags(goal) }));
    return { epic: goal.id, added: await store.createAll(children) };
  }
  const children = drafts.map((draft) => ({ ...draft, parent: EPIC_KEY }));
  const [epic, ...added] = await store.createAll([{ key: EPIC_KEY, title: goal.title, body: goal.text }, ...children]);
  return { epic: (epic as Todo).id, added };
}

function assertPlannable(graph: TodoGraph, id: string): void {
  const todo = graph.get(id);
  const name = formatTodoId(id);
  const openChildren = graph.getChildren(id).flatMap((child) => (isClosed(child) ? [] : formatTodoId(child.id)));
  if (todo === undefined) throw new UserError(`${name} has been deleted.`);
  if (isClosed(todo)) throw new UserError(`${name} is closed. Reopen it with \`pi-swarm todo reopen ${name}\`.`);
  if (todo.claimedBy)
    throw new UserError(`${name} is claimed by ${todo.claimedBy}. Plan it once that claim is released.`);
  if (openChildren.length > 0)
    throw new UserError(
      `${name} already has a plan: ${formatList(openChildren)}. Plan one of those, or close them first.`,
    );
}

function createProgressObserver(onProgress: (text: string) => void): ConversationObserver {
  return {
    onPhase: (phase) => {
      if (phase.kind === "server down") onProgress("The server is down or busy. Waiting for it.");
      if (phase.kind === "loading") onProgress("Loading the model.");
      if (phase.kind === "tool" && /^(read|grep|ls)\b/.test(phase.detail)) onProgress(`  ${phase.detail}`);
    },
    onCorrection: (description) => onProgress(`Sent the planner a correction: ${description}.`),
  };
}
