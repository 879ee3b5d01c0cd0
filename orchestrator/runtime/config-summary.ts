/** Describes the models, limits and sandbox in effect, for the first lines of a run. */
import type { InferenceScheduler } from "../inference/interface.ts";
import type { ConfigEntry } from "../journal/events.ts";
import { formatModelName } from "../models/model.ts";
import type { Role } from "../models/roles.ts";
import { formatCount } from "../system/text.ts";
import type { AgentRuntime } from "./agent-runtime.ts";
import type { ExecutionResources } from "./execution-resources.ts";

/** `--json` prints the names of the entries. */
export function describeConfiguration(
  { launcher, noSandboxReason }: Pick<ExecutionResources, "launcher" | "noSandboxReason">,
  { roles, inference }: Pick<AgentRuntime, "roles" | "inference">,
): ConfigEntry[] {
  const coderText = describeRole(roles.getRole("coder"), inference);
  return [
    ...roles.all
      .map((role) => ({ name: role.name, text: describeRole(role, inference) }))
      .filter(({ name, text }) => name === "coder" || !roles.singleModelNotice || text !== coderText),
    ...[roles.singleModelNotice ?? [], roles.warnings].flat().map((text) => ({ name: "models", text })),
    { name: "limits", text: launcher.describeLimits() },
    { name: "fence", text: noSandboxReason ? `off for commands (${noSandboxReason}), on for file tools` : "on" },
  ];
}

export function describeRole({ routes }: Role, inference: InferenceScheduler): string {
  const descriptions = routes.map((route) => {
    const { kind } = route.capabilities;
    const { slots, contextTokens } = inference.getRouteLimits(route);
    const details = [
      kind !== "unknown" && kind,
      formatCount(slots, "slot"),
      contextTokens && formatCount(contextTokens, "token"),
    ];
    return `${formatModelName(route.model)} (${details.filter(Boolean).join(", ")})`;
  });
  return descriptions.join(", ");
}
