/**
 * The ordered list of repairs that convert a model's reply into executable tool calls. The repaired reply is stored in
 * the session, so the model reads it in later requests.
 *
 * Tools also accept aliases for their parameters (edit/input.ts) and paths under a nonexistent root
 * (extension/file-guards.ts). Those apply when a call executes, and do not change the stored reply.
 */
import { randomBytes } from "node:crypto";
import type { ToolCall } from "@earendil-works/pi-ai";
import { BLOCK_CALL_PREFIX, isFailedReply } from "../protocol.ts";
import { extractCodeBlocks } from "./code-blocks.ts";
import { isRecord, parseLenientJson } from "./json.ts";
import { getText, listCalls, type Reply } from "./message.ts";
import { isExcessiveCallList } from "./repetition.ts";
import { extractTextCalls, type ParsedCall } from "./text-calls.ts";

export interface RepairContext {
  readonly toolNames: readonly string[];
  /** The default target files of code blocks. If undefined, code blocks are not converted to edits. */
  readonly blockTargets: readonly string[] | undefined;
}

type Repair = (reply: Reply, context: RepairContext) => Reply;

const ARRAY_PARAMETERS = ["edits", "todos", "findings", "notes", "depends_on"];
/** Gemma's string delimiter. */
const QUOTE_TOKEN_PATTERN = /^<\|"\|>|<\|"\|>$/g;
const INLINE_THINKING_PATTERN = /^[\s\S]*?(?<!["`])<\/think>(?!["`\\])|^\s*<think>[\s\S]*/;

const REPAIRS: readonly Repair[] = [
  convertTextCalls,
  convertCodeBlocks,
  createCallRepair(normalizeToolName),
  createCallRepair(removeQuoteTokens),
  createCallRepair(parseArrayArguments),
  createCallRepair(serializeJsonContent),
  createCallRepair(addMissingSummary),
  dropExcessiveCalls,
];

export function repairReply(reply: Reply, context: RepairContext): Reply {
  return isFailedReply(reply) ? reply : REPAIRS.reduce((current, repair) => repair(current, context), reply);
}

function createCallRepair(repairCall: (call: ParsedCall, context: RepairContext) => ParsedCall): Repair {
  return (reply, context) => ({
    ...reply,
    content: reply.content.map((part) => (part.type === "toolCall" ? (repairCall(part, context) as ToolCall) : part)),
  });
}

/** A call in the thinking is converted only if the reply has no text, which means the closing tag was omitted. */
function convertTextCalls(reply: Reply, { toolNames }: RepairContext): Reply {
  if (listCalls(reply).length > 0) return reply;
  const text = getVisibleText(reply);
  const thinking = reply.content.map((part) => (part.type === "thinking" ? part.thinking : "")).join("");
  const { calls, remainder } = extractTextCalls(text || thinking);
  const endsWithCall = /(<\/\w+>|[}\]])\s*$/.test(thinking);
  if (!calls.some(({ name }) => toolNames.includes(name)) || (!text && !endsWithCall)) return reply;
  const content: Reply["content"] = text
    ? [...reply.content.filter(({ type }) => type === "thinking"), { type: "text", text: remainder }]
    : [{ type: "thinking", thinking: remainder }];
  return appendCalls({ ...reply, content }, calls, "txt");
}

/** Skips a truncated reply, whose last code block may be incomplete. */
function convertCodeBlocks(reply: Reply, { blockTargets }: RepairContext): Reply {
  if (blockTargets === undefined || reply.stopReason === "length" || listCalls(reply).length > 0) return reply;
  const blocks = extractCodeBlocks(getVisibleText(reply), blockTargets);
  const calls = blocks.map((block) => ({ name: "edit", arguments: { ...block } }));
  return calls.length > 0 ? appendCalls(reply, calls, BLOCK_CALL_PREFIX) : reply;
}

/** Removes leaked template tokens and namespaces, and corrects the case, if the result is a known tool name. */
function normalizeToolName(call: ParsedCall, { toolNames }: RepairContext): ParsedCall {
  const bareName = call.name.replace(/<\|.*$/s, "").replace(/^functions?[.:]/, "");
  const name = bareName.trim().toLowerCase();
  return toolNames.includes(call.name) || !toolNames.includes(name) ? call : { ...call, name };
}

function removeQuoteTokens(call: ParsedCall): ParsedCall {
  return { ...call, arguments: stripQuoteTokens(call.arguments) as ParsedCall["arguments"] };
}

function parseArrayArguments(call: ParsedCall): ParsedCall {
  const args = { ...call.arguments };
  for (const name of ARRAY_PARAMETERS) {
    const value = args[name];
    if (typeof value === "string") args[name] = parseLenientJson(value) ?? value;
  }
  return { ...call, arguments: args };
}

/** Serializes the `content` of a JSON file that the model passed as an object or an array. */
function serializeJsonContent(call: ParsedCall): ParsedCall {
  const { content } = call.arguments;
  if (call.name !== "write" || typeof content !== "object" || content === null) return call;
  if (!Object.values(call.arguments).some((value) => /\.json\w?$/.test(`${value}`))) return call;
  return { ...call, arguments: { ...call.arguments, content: `${JSON.stringify(content, null, 2)}\n` } };
}

/** Rejecting a report for its missing `summary` would cost another request. */
function addMissingSummary(call: ParsedCall): ParsedCall {
  if (call.name !== "report") return call;
  return { ...call, arguments: { ...call.arguments, summary: call.arguments.summary ?? "" } };
}

function stripQuoteTokens(value: unknown): unknown {
  if (typeof value === "string") return value.replace(QUOTE_TOKEN_PATTERN, "");
  if (Array.isArray(value)) return value.map(stripQuoteTokens);
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [stripQuoteTokens(key), stripQuoteTokens(item)]),
  );
}

/** The orchestrator aborts such a reply while it streams. This handles one that completed before the abort. */
function dropExcessiveCalls(reply: Reply): Reply {
  if (!isExcessiveCallList(listCalls(reply).map((call) => JSON.stringify(call.arguments)))) return reply;
  return { stopReason: "length", content: [] };
}

/** Mistral's templates require ids of nine letters and digits. */
function appendCalls(reply: Reply, calls: readonly ParsedCall[], idPrefix: string): Reply {
  const parts = calls.map(
    (call) => ({ type: "toolCall", id: idPrefix + randomBytes(3).toString("hex"), ...call }) as ToolCall,
  );
  return { content: [...reply.content, ...parts], stopReason: reply.stopReason === "length" ? "length" : "toolUse" };
}

/** Returns the text without inline thinking. The opening tag is absent if the chat template supplied it. */
function getVisibleText(reply: Reply): string {
  return getText(reply).replace(INLINE_THINKING_PATTERN, "").trim();
}
