/** `run --dry-run`: reports what a run would do, without a request to a model and without writing any state. */
import type { ConfigEntry } from "../journal/events.ts";
import { formatModelName } from "../models/model.ts";
import { openAgentRuntime } from "../runtime/agent-runtime.ts";
import { openExecutionResources } from "../runtime/execution-resources.ts";
import { getRoleName } from "../todos/tags.ts";
import { isClosed } from "../todos/todo.ts";
import { resolveProjectCheck } from "../verification/project-check.ts";
import { planBranch } from "./branch/create.ts";
import { listRoleNames, summarizeTodos, validateEpic } from "./epic.ts";
import { describeRun, type RunRequest } from "./run.ts";
import { computeCriticalPathLengths, sortByCriticalPath } from "./scheduler/critical-path.ts";

/** `--json` prints these fields. */
export interface DryRunResult {
  readonly epic: string;
  readonly title: string;
  readonly terms: readonly ConfigEntry[];
  /** The open leaves, critical path first. Each follows all its blockers. */
  readonly order: readonly {
    readonly id: string;
    readonly title: string;
    readonly role: string;
    readonly model: string;
    readonly verify: string | undefined;
    /** The ids of its blockers. */
    readonly after: readonly string[];
    /** Why this run could not start it. */
    readonly heldBy: string | undefined;
  }[];
}

export async function dryRunEpic(request: Omit<RunRequest, "onEvent" | "register">): Promise<DryRunResult> {
  const { checkout, store, epic, settings, from, signal } = request;
  const snapshot = store.load();
  const { graph } = snapshot;
  const warnings = validateEpic(snapshot, epic).map((text) => ({ name: "note", text }));
  const options = { checkout, settings, signal, owner: epic, processTagFile: undefined, expectedChildren: 1 };
  await using resources = await openExecutionResources({ ...options, onNotice: () => {} });
  using agents = await openAgentRuntime(resources, { ...options, taggedRoleNames: listRoleNames(graph, epic) });
  const plan = await planBranch(resources.repository, graph, epic, from);
  const terms = [...describeRun(resources, agents, plan, resolveProjectCheck(settings, checkout)), ...warnings];
  const holdReasons = new Map(summarizeTodos(graph, epic).map(({ id, heldBy }) => [id, heldBy]));
  const leaves = graph.getSubtree(epic).filter((todo) => !isClosed(todo) && graph.isLeaf(todo.id));
  const order = sortByCriticalPath(leaves, computeCriticalPathLengths(graph, epic)).map((todo) => {
    const role = agents.roles.getRole(getRoleName(todo));
    return {
      id: todo.id,
      title: todo.title,
      role: role.name,
      model: formatModelName(role.routes[0].model),
      verify: todo.verify,
      after: graph.getBlockers(todo.id),
      heldBy: [todo, ...graph.getAncestors(todo.id)].map(({ id }) => holdReasons.get(id)).find(Boolean),
    };
  });
  return { epic, title: graph.get(epic)?.title ?? "", terms, order };
}
