/** Resolves each role to its routes, tools and extensions. */
import { UserError } from "../system/errors.ts";
import { formatModelName } from "./model.ts";
import { ModelSelector, type ModelSelectorOptions } from "./model-selector.ts";
import { type ModelChoice, ModelUnavailableError, type RoutePool, RoutePoolBuilder } from "./route-pool.ts";

export type { Route, UnavailableRoute } from "./route-pool.ts";

export interface RolesRequest extends ModelSelectorOptions {
  /** The names in the todos' `role:<name>` tags. */
  readonly taggedRoleNames: readonly string[];
  /** If set, a role other than the coder that cannot be resolved is reported here and omitted, instead of throwing. */
  readonly onFailure?: (role: string, error: unknown) => void;
}

export interface Roles {
  /** "coder" and "planner" always exist. Throws a UserError for a role that was not resolved. */
  getRole(name: string): Role;
  readonly reviewer: Role | undefined;
  readonly all: readonly Role[];
  /** One line with the reason, if the planner or every role uses the coder's model. */
  readonly singleModelNotice: string | undefined;
  /** One line for each unavailable server of a pool. */
  readonly warnings: readonly string[];
}

export interface Role extends RoutePool {
  readonly name: string;
  /** Undefined means the default tools. */
  readonly tools: readonly string[] | undefined;
  readonly extensions: readonly string[];
}

export async function resolveRoles(request: RolesRequest): Promise<Roles> {
  const { settings, taggedRoleNames, onFailure } = request;
  const selector = new ModelSelector(request);
  const poolBuilder = new RoutePoolBuilder(settings.servers);
  const optionalNames = ["reviewer", ...Object.keys(settings.roles)].filter((name) => selector.hasMode(name));
  const names = [...new Set(["coder", "planner", ...optionalNames, ...taggedRoleNames])];
  const coderPool = await poolBuilder.buildPool(selector.selectCoderModels());
  let plannerFallbackReason = selector.hasMode("planner") ? undefined : "because there is no planner mode";

  const resolvePool = async (name: string): Promise<RoutePool> => {
    if (name === "coder") return coderPool;
    const fallbackPool = overrideThinkingLevel(coderPool, selector.getThinkingLevel(name));
    const selections = selector.selectRoleModels(name, coderPool.routes[0].model);
    if (selections === undefined) return fallbackPool;
    try {
      return await poolBuilder.buildPool(selections, [...coderPool.routes, ...coderPool.unavailableRoutes]);
    } catch (error) {
      const isCoderLocal = coderPool.routes.every(({ capabilities }) => capabilities.kind !== "remote");
      if (!(error instanceof ModelUnavailableError && name === "planner" && isCoderLocal)) throw error;
      plannerFallbackReason = `because ${error.message.replace(/^The/, "the").replace(/\.$/, "")}`;
      return fallbackPool;
    }
  };

  const results = await Promise.allSettled(names.map(resolvePool));
  const roles = new Map<string, Role>();
  for (const [index, result] of results.entries()) {
    const name = names[index] as string;
    const { tools, extensions = [] } = settings.roles[name] ?? {};
    if (result.status === "fulfilled") roles.set(name, { name, ...result.value, tools, extensions });
    else if (onFailure === undefined) throw result.reason;
    else onFailure(name, result.reason);
  }
  const coderModelNames = formatModelNames(coderPool);
  const isSingleModel = roles.values().every((role) => formatModelNames(role) === coderModelNames);
  const reason = settings.singleModel ? "as requested" : plannerFallbackReason;
  return {
    getRole: (name) => {
      const role = roles.get(name);
      if (role !== undefined) return role;
      throw new UserError(`The role "${name}" was not in use when this run started. Run again to use it.`);
    },
    reviewer: optionalNames.includes("reviewer") ? roles.get("reviewer") : undefined,
    all: [...roles.values()],
    singleModelNotice: reason && `${isSingleModel ? "Every role" : "The planner"} uses ${coderModelNames}, ${reason}.`,
    warnings: [...poolBuilder.warnings],
  };
}

/** Returns a copy of `pool`. If `level` is undefined, each route keeps its thinking level. */
function overrideThinkingLevel(pool: RoutePool, level: ModelChoice["thinkingLevel"]): RoutePool {
  const copyRoute = <T extends ModelChoice>(route: T): T => ({ ...route, thinkingLevel: level ?? route.thinkingLevel });
  const [firstRoute, ...otherRoutes] = pool.routes;
  return {
    routes: [copyRoute(firstRoute), ...otherRoutes.map(copyRoute)],
    unavailableRoutes: pool.unavailableRoutes.map(copyRoute),
  };
}

function formatModelNames({ routes }: RoutePool): string {
  return routes.map(({ model }) => formatModelName(model)).join(", ");
}
