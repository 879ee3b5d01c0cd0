/** The tools that pi-swarm registers in a child. Descriptions are short, because they are part of every request. */
import {
  type AgentToolResult,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { type TObject, Type } from "typebox";
import { normalizePathArgument } from "../../edit/input.ts";
import { quoteShellArgument } from "../../system/text.ts";
import { type ChildRequest, TERMINAL_TOOLS, type TerminalTool } from "../protocol.ts";
import { ReviewParameters } from "../results/review-schema.ts";
import { createEditTool, type EditContext } from "./edit-tool.ts";
import { sendChildRequest } from "./orchestrator-client.ts";

const TERMINAL_TOOL_DEFINITIONS: Readonly<Record<TerminalTool, Pick<ToolDefinition, "description" | "parameters">>> = {
  report: {
    description: "End your work. Call it last.",
    parameters: Type.Object({
      status: Type.String({
        enum: ["done", "no_change", "blocked", "too_big"],
        description:
          "done: you changed files. no_change: none had to. blocked: a person must answer. too_big: split it.",
      }),
      summary: Type.String({ description: "What you did or found, or your question" }),
    }),
  },
  plan: {
    description: "End your work by handing it over as small todos.",
    parameters: Type.Object({
      todos: Type.Array(
        Type.Object({
          key: Type.String({ description: "A short unique name" }),
          title: Type.String(),
          body: Type.String({ description: "What to do, and in which files" }),
          depends_on: Type.Optional(Type.Array(Type.String(), { description: "Keys of todos that must come first" })),
          verify: Type.Optional(Type.String({ description: "A shell command that passes once it is done" })),
        }),
      ),
    }),
  },
  review: { description: "End your review with what you found.", parameters: ReviewParameters },
};

/** Returns the names of the registered tools. */
export function registerTools(pi: ExtensionAPI, getEditContext: () => EditContext): string[] {
  pi.registerTool(createEditTool(getEditContext));
  for (const tool of [createReadToolDefinition("."), createWriteToolDefinition(".")] as ToolDefinition[]) {
    // Pi's description suggests an absolute path, but the model is never told the workspace path.
    const path = Type.String({ description: "Relative, such as src/app.py" });
    const parameters = Type.Object({ ...(tool.parameters as TObject).properties, path });
    pi.registerTool({ ...tool, parameters, prepareArguments: (args) => normalizePathArgument(args) as never });
  }
  // The orchestrator runs commands, with the same resource limits, sandbox and timeouts as checks.
  pi.registerTool({
    name: "bash",
    label: "bash",
    description: "Run a shell command in the project's root. Whatever it starts in the background ends with it.",
    parameters: Type.Object({ command: Type.String() }),
    executionMode: "sequential",
    execute: (_id, { command }, _signal, _onUpdate, ctx) => forwardToolCall(ctx, { kind: "run", command }),
  });
  // `grep` and `ls` are for roles without `bash`. Pi's built-in `grep` would have to download an executable.
  pi.registerTool({
    name: "grep",
    label: "grep",
    description: "Search the project's files for a regular expression.",
    parameters: Type.Object({ pattern: Type.String(), path: Type.Optional(Type.String()) }),
    execute: (_id, { pattern, path }, _signal, _onUpdate, ctx) => {
      const search = `git grep --untracked -nIE -e ${quoteShellArgument(pattern)} -- ${quoteShellArgument(path || ".")}`;
      return forwardToolCall(ctx, { kind: "run", command: `${search} || { [ $? = 1 ] && echo "No match."; }` });
    },
  });
  pi.registerTool({
    name: "ls",
    label: "ls",
    description: "List the files in a folder and below it.",
    parameters: Type.Object({ path: Type.Optional(Type.String()) }),
    execute: (_id, { path }, _signal, _onUpdate, ctx) => {
      const command = `git ls-files -co --exclude-standard -- ${quoteShellArgument(path || ".")}`;
      return forwardToolCall(ctx, { kind: "run", command });
    },
  });
  for (const tool of TERMINAL_TOOLS) {
    pi.registerTool({
      name: tool,
      label: tool,
      ...TERMINAL_TOOL_DEFINITIONS[tool],
      executionMode: "sequential",
      // `terminate` avoids a further request, whose reply would be unused.
      execute: async (_id, args, _signal, _onUpdate, ctx) => ({
        ...(await forwardToolCall(ctx, { kind: "close", tool, args })),
        terminate: true,
      }),
    });
  }
  return ["read", "write", "edit", "bash", "grep", "ls", ...TERMINAL_TOOLS];
}

async function forwardToolCall(ctx: ExtensionContext, request: ChildRequest): Promise<AgentToolResult<undefined>> {
  const { ok, text = "" } = await sendChildRequest(ctx, request);
  if (!ok) throw new Error(text);
  return { content: [{ type: "text", text }], details: undefined };
}
