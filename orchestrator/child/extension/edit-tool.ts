/** The child's `edit` tool: edit/tool.ts, extended to accept `code` without any text to replace. */
import { normalize } from "node:path";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { applyCodeEdit } from "../../edit/code.ts";
import { normalizeInput } from "../../edit/input.ts";
import { editTool } from "../../edit/tool.ts";
import { type ChildConfig, isBlockCall } from "../protocol.ts";

export interface EditContext {
  readonly childConfig: ChildConfig | undefined;
  /** The text of the messages in the latest request. */
  readonly visibleText: string;
}

/** `patch` and `code` are accepted but not in the schema, because small models choose `patch` and misuse it. */
export function createEditTool(getContext: () => EditContext): ToolDefinition {
  const baseTool = editTool as unknown as ToolDefinition;
  return {
    ...baseTool,
    parameters: Type.Omit(editTool.parameters, ["patch"]),
    prepareArguments: (args) => {
      const input = normalizeInput(args);
      const [edit, ...otherEdits] = input.edits ?? [];
      const hasOnlyNewText = edit && edit.oldText === undefined && otherEdits.length === 0;
      const code = hasOnlyNewText ? edit.newText : edit ? undefined : (args as { code?: unknown }).code;
      return typeof code === "string" && input.path ? { path: input.path, code } : input;
    },
    execute: async (id, args, signal, onUpdate, ctx) => {
      const { path, code } = args as { path: string; code?: string };
      if (code === undefined) return baseTool.execute(id, args, signal, onUpdate, ctx);
      const { childConfig, visibleText } = getContext();
      const { editTargets = [], protectedPaths = [] } = childConfig ?? {};
      const isBlock = isBlockCall(id);
      if (isBlock && protectedPaths.includes(normalize(path)))
        throw new Error(`${path} checks this todo. Leave it as it is.`);
      const target = isBlock ? editTargets.find((candidate) => candidate.path === normalize(path)) : undefined;
      await applyCodeEdit(ctx.cwd, {
        path,
        code,
        isDraft: target?.isNew ?? false,
        imports: target?.imports,
        visibleText: isBlock ? visibleText : undefined,
      });
      // A reply of code blocks is complete, so `terminate` ends the turn without another request.
      return { content: [{ type: "text", text: `Edited ${path}` }], details: undefined, terminate: isBlock };
    },
  };
}
