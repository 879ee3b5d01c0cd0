/** Registers the `overseer` tool, which controls other Pi sessions and runs through the hub. Inactive by default. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { omitEmptyArguments } from "../shared/tool-parameters.ts";
import { DESCRIPTION, type OverseerArguments, PARAMETERS } from "./parameters.ts";

export default function registerOverseerExtension(pi: ExtensionAPI): void {
  pi.registerTool({
    name: "overseer",
    label: "Overseer",
    description: DESCRIPTION,
    parameters: PARAMETERS,
    prepareArguments: (args) => omitEmptyArguments(args) as OverseerArguments,
    defaultActive: false,
    execute: async (_callId, args, signal, _onUpdate, ctx) => {
      const { executeOverseerTool } = await import("./tool.ts");
      return { content: [{ type: "text", text: await executeOverseerTool(args, ctx, signal) }], details: undefined };
    },
  });
}
