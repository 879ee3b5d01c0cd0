/** Schemas for the RPC output of a child. They cover only the fields that the orchestrator reads. */
import * as z from "zod";
import { TERMINAL_TOOLS } from "../protocol.ts";

const ContentPart = z.object({
  type: z.string(),
  text: z.string().optional(),
  thinking: z.string().optional(),
  name: z.string().optional(),
});

const Reply = z.object({
  role: z.literal("assistant"),
  content: z.array(ContentPart),
  stopReason: z.string(),
  errorMessage: z.string().optional(),
  /** The model name in the server's response, if it differs from the requested name. */
  responseModel: z.string().optional(),
  usage: z.object({ input: z.number(), output: z.number(), cacheRead: z.number(), cacheWrite: z.number() }),
});
export type Reply = z.infer<typeof Reply>;

export const ChildMessage = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("response"),
    id: z.string(),
    success: z.boolean(),
    data: z.unknown().optional(),
    error: z.string().optional(),
  }),
  z.object({
    type: z.literal("extension_ui_request"),
    id: z.string(),
    method: z.string(),
    title: z.string().optional(),
  }),
  z.object({
    type: z.literal("message_update"),
    assistantMessageEvent: z.object({ type: z.string(), delta: z.string().default("") }),
  }),
  z.object({ type: z.literal("message_end"), message: Reply }),
  z.object({
    type: z.literal("tool_execution_start"),
    toolCallId: z.string(),
    toolName: z.string(),
    args: z.record(z.string(), z.unknown()).catch({}),
  }),
  z.object({ type: z.literal("tool_execution_update") }),
  z.object({
    type: z.literal("tool_execution_end"),
    toolCallId: z.string(),
    toolName: z.string(),
    isError: z.boolean(),
    result: z.object({ content: z.array(ContentPart).catch([]) }),
  }),
  z.object({ type: z.literal("agent_settled") }),
]);
export type ChildMessage = z.infer<typeof ChildMessage>;

export const ChildRequestSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("lease"), model: z.string(), tokens: z.number() }),
  z.object({ kind: z.literal("run"), command: z.string() }),
  z.object({ kind: z.literal("inspect"), paths: z.array(z.string()) }),
  z.object({ kind: z.literal("close"), tool: z.enum(TERMINAL_TOOLS), args: z.unknown() }),
]);

export const ModelCatalog = z.object({
  models: z.array(
    z.object({
      provider: z.string(),
      id: z.string(),
      baseUrl: z.string().default(""),
      contextWindow: z.number(),
      maxTokens: z.number(),
    }),
  ),
});

export function joinTextParts(parts: readonly z.infer<typeof ContentPart>[]): string {
  return parts.map((part) => part.text ?? "").join("");
}
