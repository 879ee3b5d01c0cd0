/** Parses tool calls that a server returned as text, in the syntaxes of the common chat templates. */
import { isRecord, parseLenientJson, readJsonAt } from "./json.ts";

export interface ParsedCall {
  readonly name: string;
  readonly arguments: Record<string, unknown>;
}

interface CallMatch {
  readonly calls: readonly ParsedCall[];
  readonly end: number;
}

interface CallSyntax {
  /** Matches the start of a call. Must have the sticky flag. */
  readonly startPattern: RegExp;
  /** `offset` is the end of `startMatch`. Returns undefined if the call is incomplete or malformed. */
  readonly readCalls: (text: string, offset: number, startMatch: RegExpExecArray) => CallMatch | undefined;
}

const CALL_SYNTAXES: readonly CallSyntax[] = [
  // Qwen3-Coder, and the `invoke` form.
  {
    startPattern: /(?:<tool_call>\s*|<function_calls>\s*)?<(function|invoke)(?:=| name=")([\w.-]+)"?>\s*(?![\s{])/y,
    readCalls: readXmlCall,
  },
  // GLM.
  { startPattern: /<tool_call>([\w.-]+)\s*(?=<arg_key>)/y, readCalls: readKeyValueCall },
  // Llama 3.1, newer Mistral, and gpt-oss: the name, then the arguments as JSON.
  {
    startPattern:
      /(?:<function=([\w.-]+)>|\[TOOL_CALLS\]([\w.-]+)\[ARGS\]|(?:<\|channel\|>\w+ )?to=functions\.([\w.-]+)[^{\n]{0,80}?<\|message\|>)\s*(?=\{)/y,
    readCalls: (text, offset, startMatch) => {
      const json = readJsonAt(text, offset);
      const name = startMatch.slice(1).find(Boolean) ?? "";
      return json && isRecord(json.value) ? { calls: [{ name, arguments: json.value }], end: json.end } : undefined;
    },
  },
  // Hermes, Qwen, SmolLM, Granite, older Mistral and Llama: an object, or a list of them, with name and arguments.
  {
    startPattern: /(?:<tool_call>|<\|tool_call\|>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*(?=[[{])/y,
    readCalls: readJsonCalls,
  },
];

const CLOSING_TAGS = /(?:\s*<\/(?:tool_call|function|function_calls)>|<\|call\|>)*/y;
/** Matches a code block or inline code, whose content is skipped, or the possible start of a call. */
const CODE_OR_CALL_START = /^(`{3,})[^\n]*\n[\s\S]*?^\1|`[^`\n]+`|<|\[|\bto=/gm;

/** Returns the complete calls in `text`, and the text without them. */
export function extractTextCalls(text: string): { readonly calls: ParsedCall[]; readonly remainder: string } {
  const unfencedText = text.trim().replace(/^```(?:json|tool_call)?\n([\s\S]*)\n```$/, "$1");
  const wholeTextMatch = /^[[{]/.test(unfencedText) ? readJsonCalls(unfencedText, 0) : undefined;
  if (wholeTextMatch?.end === unfencedText.length) return { calls: [...wholeTextMatch.calls], remainder: "" };

  const calls: ParsedCall[] = [];
  const scanner = new RegExp(CODE_OR_CALL_START);
  let remainder = "";
  let copiedOffset = 0;
  for (let candidate = scanner.exec(text); candidate; candidate = scanner.exec(text)) {
    if (candidate[0].startsWith("`")) continue;
    const match = readCallAt(text, candidate.index);
    // Discard all calls: the others may depend on the malformed call, or be part of its arguments.
    if (match === "malformed") return { calls: [], remainder: text };
    if (match === undefined) continue;
    calls.push(...match.calls);
    remainder += text.slice(copiedOffset, candidate.index);
    copiedOffset = match.end + (matchAt(CLOSING_TAGS, text, match.end)?.[0].length ?? 0);
    scanner.lastIndex = copiedOffset;
  }
  return { calls, remainder: (remainder + text.slice(copiedOffset)).trim() };
}

function readCallAt(text: string, offset: number): CallMatch | "malformed" | undefined {
  for (const { startPattern, readCalls } of CALL_SYNTAXES) {
    const match = matchAt(startPattern, text, offset);
    if (match) return readCalls(text, offset + match[0].length, match) ?? "malformed";
  }
  return undefined;
}

function readJsonCalls(text: string, offset: number): CallMatch | undefined {
  const json = readJsonAt(text, offset);
  const calls = [json?.value].flat().map((item): ParsedCall | undefined => {
    const call = isRecord(item) && isRecord(item.function) ? item.function : item;
    if (!isRecord(call) || typeof call.name !== "string") return undefined;
    const rawArguments = call.arguments ?? call.parameters;
    const args = typeof rawArguments === "string" ? parseLenientJson(rawArguments) : rawArguments;
    return isRecord(args) ? { name: call.name, arguments: args } : undefined;
  });
  return json && calls.every((call) => call !== undefined) ? { calls, end: json.end } : undefined;
}

function readXmlCall(text: string, offset: number, [, tag, name = ""]: RegExpExecArray): CallMatch | undefined {
  const pattern =
    /<parameter(?:=| name=")([\w-]+)"?>\n?([\s\S]*?)\n?<\/parameter>\s*(?=<parameter|<\/(?:function|invoke)>)/y;
  return readParameters(text, offset, name, pattern, `</${tag}>`);
}

function readKeyValueCall(text: string, offset: number, [, name = ""]: RegExpExecArray): CallMatch | undefined {
  const pattern = /<arg_key>([\w-]+)<\/arg_key>\s*<arg_value>([\s\S]*?)<\/arg_value>\s*/y;
  return readParameters(text, offset, name, pattern, "</tool_call>");
}

/** Returns every value as a string. `parseArrayArguments` in repairs.ts parses the array parameters. */
function readParameters(
  text: string,
  start: number,
  name: string,
  pattern: RegExp,
  closingTag: string,
): CallMatch | undefined {
  const entries: [string, unknown][] = [];
  let offset = start;
  for (let match = matchAt(pattern, text, offset); match; match = matchAt(pattern, text, offset)) {
    entries.push([match[1] ?? "", match[2]]);
    offset += match[0].length;
  }
  if (!text.startsWith(closingTag, offset)) return undefined;
  return { calls: [{ name, arguments: Object.fromEntries(entries) }], end: offset + closingTag.length };
}

function matchAt(pattern: RegExp, text: string, offset: number): RegExpExecArray | null {
  pattern.lastIndex = offset;
  return pattern.exec(text);
}
