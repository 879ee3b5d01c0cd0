/**
 * The extension in each child. It applies the `ChildConfig`, repairs replies, and acquires a lease for each request.
 */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { getEditedPaths } from "../../edit/tool.ts";
import {
  CHARS_PER_TOKEN,
  type ChildConfig,
  CONFIGURE_COMMAND,
  getMaxToolResultChars,
  isBlockCall,
  isEditingTool,
  type RequestOverrides,
} from "../protocol.ts";
import { getText, listCalls, type Message } from "../replies/message.ts";
import { repairReply } from "../replies/repairs.ts";
import { ContextCompactor } from "./compaction.ts";
import { checkPathAccess, FILE_TOOLS, normalizeToolPath, truncateFileText } from "./file-guards.ts";
import { alternateRoles, removeIncompleteSteps, removeToolMessages } from "./history.ts";
import { sendChildRequest } from "./orchestrator-client.ts";
import { registerTools } from "./tools.ts";

/** Pi subtracts 4,096 tokens from the context window when it sets the output limit. This reduces that margin to 256. */
const PI_MARGIN_TOKENS = 3840;

export default function registerChildExtension(pi: ExtensionAPI): void {
  let childConfig: ChildConfig | undefined;
  /** Whether the model has made a tool call in this conversation. Its code blocks are then not applied. */
  let hasCalledTools = false;
  /** Set if the current reply ends with an edit. Feedback on `paths` is appended to the result of that call. */
  let trailingEdits: { readonly lastCallId: string; readonly paths: string[] } | undefined;
  let history: Message[] = [];
  const compactor = new ContextCompactor();
  const ownToolNames = registerTools(pi, () => ({ childConfig, visibleText: history.map(getText).join("\n") }));

  pi.registerCommand(CONFIGURE_COMMAND, {
    handler: async (json, ctx) => {
      childConfig = undefined;
      const newConfig: ChildConfig = JSON.parse(json);
      const model = ctx.modelRegistry.find(newConfig.provider, newConfig.modelId);
      const contextWindow = newConfig.contextTokens + PI_MARGIN_TOKENS;
      if (!model || !(await pi.setModel({ ...model, contextWindow }))) return;
      if (newConfig.thinkingLevel) pi.setThinkingLevel(newConfig.thinkingLevel);
      const extensionToolNames = pi
        .getAllTools()
        .filter(({ name, sourceInfo }) => sourceInfo.source !== "builtin" && !ownToolNames.includes(name))
        .map(({ name }) => name);
      pi.setActiveTools([...newConfig.tools, ...(newConfig.offersExtensionTools ? extensionToolNames : [])]);
      childConfig = newConfig;
    },
  });

  pi.on("before_agent_start", () => childConfig && { systemPrompt: childConfig.systemPrompt });

  pi.on("context", ({ messages }) => {
    if (!childConfig) return undefined;
    const steps = removeIncompleteSteps(messages);
    hasCalledTools = steps.flatMap(listCalls).some(({ id }) => !isBlockCall(id));
    history = childConfig.protocol === "text" ? removeToolMessages(steps) : steps;
    const compacted = compactor.compactMessages(history, childConfig.contextTokens, childConfig.systemPrompt.length);
    return { messages: alternateRoles(compacted) };
  });

  pi.on("before_provider_request", async (event, ctx) => {
    const payload = event.payload as Record<string, unknown>;
    if (childConfig?.protocol === "text") delete payload.tools;
    // An unconfigured child sends an empty model name, for which no lease is granted.
    const model = childConfig && ctx.model ? `${ctx.model.provider}/${ctx.model.id}` : "";
    const tokens = Math.ceil(JSON.stringify(payload).length / CHARS_PER_TOKEN);
    const { ok, request } = await sendChildRequest(ctx, { kind: "lease", model, tokens });
    // Abort instead of throwing: Pi ignores an exception here, and sends the request.
    if (!ok) ctx.abort();
    return request && ctx.model?.api === "openai-completions" ? applyOverrides(payload, request) : payload;
  });

  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant" || !childConfig) return undefined;
    const acceptsBlocks = childConfig.protocol === "text" || !hasCalledTools;
    const blockTargets = acceptsBlocks ? childConfig.editTargets?.map(({ path }) => path) : undefined;
    const repaired = { ...message, ...repairReply(message, { toolNames: pi.getActiveTools(), blockTargets }) };
    const lastCall = listCalls(repaired).at(-1);
    const endsWithEdit = lastCall && isEditingTool(lastCall.name) && !isBlockCall(lastCall.id);
    trailingEdits = endsWithEdit ? { lastCallId: lastCall.id, paths: [] } : undefined;
    return { message: repaired };
  });

  pi.on("tool_call", ({ toolName, input }, ctx) => {
    const writable = childConfig?.writable ?? [];
    const args = input as Record<string, unknown>;
    if (FILE_TOOLS.includes(toolName) && typeof args.path === "string")
      args.path = normalizeToolPath(args.path, ctx.cwd, writable);
    const reason = checkPathAccess(toolName, args, ctx.cwd, writable);
    return reason === undefined ? undefined : { block: true, reason };
  });

  pi.on("tool_result", async ({ toolCallId, toolName, input, content, isError }, ctx) => {
    if (!childConfig) return undefined;
    if (toolName === "read") {
      const maxChars = getMaxToolResultChars(childConfig.contextTokens);
      const truncate = (text: string): string => truncateFileText(text, Number(input.offset ?? 1), maxChars);
      return { content: content.map((part) => (part.type === "text" ? { ...part, text: truncate(part.text) } : part)) };
    }
    if (!trailingEdits || !isEditingTool(toolName) || isError) return undefined;
    if (typeof input.path === "string") trailingEdits.paths.push(input.path);
    trailingEdits.paths.push(...getEditedPaths(input));
    if (toolCallId !== trailingEdits.lastCallId) return undefined;
    const { ok, text } = await sendChildRequest(ctx, { kind: "inspect", paths: [...new Set(trailingEdits.paths)] });
    return ok && text ? { content: [...content, { type: "text", text }] } : undefined;
  });
}

/** Sampling parameters and template arguments from the user's entry in models.json are kept. */
function applyOverrides(payload: Record<string, unknown>, overrides: RequestOverrides): object {
  const merged = {
    ...payload,
    ...overrides,
    temperature: payload.temperature ?? overrides.temperature,
    top_p: payload.top_p ?? overrides.top_p,
    chat_template_kwargs: overrides.chat_template_kwargs
      ? { ...(payload.chat_template_kwargs as object), ...overrides.chat_template_kwargs }
      : payload.chat_template_kwargs,
  };
  return Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== null && value !== undefined));
}
