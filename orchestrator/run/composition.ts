/** The composition root of a run: constructs its components, and gives each the dependencies that it declares. */
import { relative } from "node:path";
import { getAttemptRefPrefix } from "../git/history.ts";
import type { RunJournal } from "../journal/run-journal.ts";
import type { AgentRuntime } from "../runtime/agent-runtime.ts";
import type { ExecutionResources } from "../runtime/execution-resources.ts";
import type { Settings } from "../settings/settings.ts";
import { isClosed } from "../todos/todo.ts";
import type { CheckRunner } from "../verification/check-runner.ts";
import { MergeQueue } from "../verification/merge-queue.ts";
import type { ProjectCheck } from "../verification/project-check.ts";
import { ChecksStage } from "../verification/stages/checks.ts";
import { createCommitHooksStage } from "../verification/stages/commit-hooks.ts";
import { createReviewStage } from "../verification/stages/review.ts";
import { checkTestWeakening } from "../verification/stages/test-weakening.ts";
import type { Stage } from "../verification/submission.ts";
import { Verifier } from "../verification/verifier.ts";
import type { BranchPlan } from "./branch/create.ts";
import { findKnownResult, listPrerequisiteTodos } from "./branch/history.ts";
import { closeParent } from "./close-parent.ts";
import type { EpicTodos } from "./epic-todos.ts";
import { Attempt } from "./execution/attempt.ts";
import { AttemptStore } from "./execution/attempt-store.ts";
import { type ExecutorOptions, TodoExecutor } from "./execution/todo-executor.ts";
import { AdmissionLoop } from "./scheduler/admission-loop.ts";
import { RunScheduler } from "./scheduler/run-scheduler.ts";
import { TodoRecorder } from "./todo-recorder.ts";

export interface CompositionInputs {
  readonly settings: Settings;
  readonly resources: ExecutionResources;
  readonly agents: AgentRuntime;
  readonly todos: EpicTodos;
  readonly journal: RunJournal;
  readonly checkRunner: CheckRunner;
  readonly projectCheck: ProjectCheck;
  readonly plan: BranchPlan;
  readonly sessionsDirectory: string;
  /** Whether `--from` was given, which accepts a base that lacks the commits of closed todos. */
  readonly waivesDependencies: boolean;
  readonly abortController: AbortController;
}

export interface RunComponents {
  readonly scheduler: RunScheduler;
  readonly mergeQueue: MergeQueue;
  readonly attemptStore: AttemptStore;
}

export async function composeRun(inputs: CompositionInputs): Promise<RunComponents> {
  const { settings, todos, journal, checkRunner, projectCheck, sessionsDirectory, abortController } = inputs;
  const { repository, launcher, workspaces } = inputs.resources;
  const { roles, inference, createConversation } = inputs.agents;
  const { checkout } = repository;
  const { branch, tip } = inputs.plan;
  const { epicId } = todos;

  const mergeQueue = new MergeQueue(repository, branch, tip);
  const getBranchTip = (): string => mergeQueue.tip;
  const recorder = new TodoRecorder(todos, journal, branch);
  const store = new AttemptStore({
    epicId,
    journal,
    workspaces,
    sessionsDirectory,
    excludedPaths: [".pi/todos", relative(checkout, todos.store.dir)],
    existingRefs: new Set(await repository.listRefs(getAttemptRefPrefix(epicId))),
    getBranchTip,
  });
  const verifier = createVerifier(inputs, mergeQueue);
  const attemptOptions = { checkout, todos, journal, store, verifier, checkRunner, projectCheck, createConversation };
  const waivedTodos = inputs.waivesDependencies ? listPrerequisiteTodos(todos.graph, epicId).filter(isClosed) : [];
  const waivedDependencyIds = new Set(waivedTodos.map(({ id }) => id));
  const executorOptions: ExecutorOptions = {
    journal,
    recorder,
    roles,
    checkout,
    maxAttempts: settings.attempts,
    getLaunchWaitReason: () => launcher.waitReason,
    startAttempt: (request) => Attempt.start(attemptOptions, request),
    findKnownResult: (todo) => {
      const { pendingLanding } = journal.state.getTodo(todo.id);
      const query = { todo, graph: todos.graph, branch, tip: mergeQueue.tip, pendingLanding, waivedDependencyIds };
      return findKnownResult(repository, query);
    },
  };
  const { signal } = abortController;
  const scheduler = new RunScheduler({
    todos,
    state: journal.state,
    loop: new AdmissionLoop({ roles, inference, launcher, maxJobs: settings.jobs }),
    maxTokens: settings.maxTokens,
    abortController,
    getBranchTip,
    createExecutor: (request) => new TodoExecutor(executorOptions, request),
    closeParent: (todo) => closeParent(todo, { todos, recorder, checkRunner, projectCheck, signal, getBranchTip }),
  });
  return { scheduler, mergeQueue, attemptStore: store };
}

/** This list defines the order of the verification stages. */
function createVerifier(inputs: CompositionInputs, mergeQueue: MergeQueue): Verifier {
  const { settings, resources, agents, todos, journal, sessionsDirectory } = inputs;
  const { emit } = journal;
  const checks = new ChecksStage(inputs.checkRunner, inputs.projectCheck, todos.epicId);
  const stages: Stage[] = [
    checkTestWeakening,
    createCommitHooksStage(resources.repository, settings.deadlines.checkMs),
  ];
  if (agents.roles.reviewer) {
    // A check costs less than a review, so only a change set that passes its checks is reviewed.
    stages.push(
      (candidate, submission) => checks.checkCandidate(candidate, submission),
      createReviewStage({
        role: agents.roles.reviewer,
        checkout: resources.repository.checkout,
        sessionsDirectory,
        createConversation: agents.createConversation,
        getAncestors: (id) => todos.graph.getAncestors(id),
        emit,
      }),
    );
  }
  return new Verifier({ stages, checks, mergeQueue, emit });
}
