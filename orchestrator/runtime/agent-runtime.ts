/** Resolves the roles to models, and opens what conversations with those models need. */
import { type ConversationFactory, createConversationFactory } from "../child/conversation-factory.ts";
import type { InferenceScheduler, ServerEvent } from "../inference/interface.ts";
import { ServerPool } from "../inference/server-pool.ts";
import { isLocalModel } from "../models/locality.ts";
import { formatModelName, type Model } from "../models/model.ts";
import { type Roles, type RolesRequest, resolveRoles } from "../models/roles.ts";
import type { Settings } from "../settings/settings.ts";
import type { ExecutionResources } from "./execution-resources.ts";

export interface AgentRuntimeOptions {
  readonly checkout: string;
  readonly settings: Settings;
  /** The roles that the work names, in addition to the built-in ones. */
  readonly taggedRoleNames: readonly string[];
  readonly onServerEvent?: (event: ServerEvent) => void;
  readonly signal: AbortSignal;
}

export interface AgentRuntime extends Disposable {
  readonly roles: Roles;
  readonly inference: InferenceScheduler;
  readonly createConversation: ConversationFactory;
}

type ChildResources = Pick<ExecutionResources, "children" | "launcher" | "defaultModelName">;

export async function openAgentRuntime(resources: ChildResources, options: AgentRuntimeOptions): Promise<AgentRuntime> {
  const { checkout, settings, taggedRoleNames, onServerEvent = () => {}, signal } = options;
  const roles = await resolveReachableRoles(resources, { checkout, settings, taggedRoleNames }, signal);
  const createConversation = createConversationFactory(resources.children, checkout, settings);
  const inference = new ServerPool(roles.all, settings.servers, onServerEvent);
  return { roles, inference, createConversation, [Symbol.dispose]: () => inference[Symbol.dispose]() };
}

/** Resolves the roles against Pi's model catalog. Throws a UserError if children cannot reach a local server. */
export async function resolveReachableRoles(
  { children, launcher, defaultModelName }: ChildResources,
  request: Omit<RolesRequest, "catalog" | "defaultModel">,
  signal: AbortSignal,
): Promise<Roles> {
  const catalog = await children.fetchModelCatalog(signal);
  const roles = await resolveRoles({ ...request, catalog, defaultModel: findDefaultModel(catalog, defaultModelName) });
  // A remote server may be behind a proxy that only Pi is configured to use.
  const localModels = roles.all.flatMap(({ routes }) => routes.map(({ model }) => model)).filter(isLocalModel);
  await launcher.assertReachable(localModels.map(({ baseUrl }) => baseUrl));
  return roles;
}

/** Undefined if `name` is not in the catalog. Pi would fall back to an arbitrary model instead. */
function findDefaultModel(catalog: readonly Model[], name: string | undefined): Model | undefined {
  if (name === undefined) return catalog.find(isLocalModel) ?? catalog[0];
  return catalog.find((model) => formatModelName(model) === name || model.id === name);
}
