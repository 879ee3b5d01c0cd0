/** Reads a child's Pi session file incrementally, and converts its messages to sanitized entries. */
import { FileTailer } from "../system/lines.ts";
import { sanitizeText, toSingleLine } from "../system/text.ts";

export interface TranscriptEntry {
  readonly at: number;
  /** A `prompt` is a message from the orchestrator. An `error` is a failed model request. */
  readonly kind: "prompt" | "thinking" | "text" | "call" | "result" | "error";
  /** A single line: the tool name and primary argument for a call, and the tool name for a result. */
  readonly title: string;
  readonly text: string;
  readonly isError: boolean;
}

interface ContentPart {
  readonly type?: string;
  readonly text?: string;
  readonly thinking?: string;
  readonly name?: string;
  readonly arguments?: Readonly<Record<string, unknown>>;
}

interface SessionMessage {
  readonly role?: string;
  readonly content?: string | readonly ContentPart[];
  readonly toolName?: string;
  readonly isError?: boolean;
  readonly errorMessage?: string;
}

/** The first of these arguments that a tool call has is shown in its title. */
const PRIMARY_ARGUMENT_KEYS = ["command", "pattern", "path", "status"];
const MAX_PRIMARY_ARGUMENT_CHARS = 200;

/** A missing file has no entries. */
export class TranscriptReader {
  readonly #tailer: FileTailer;

  constructor(sessionPath: string) {
    this.#tailer = new FileTailer(sessionPath);
  }

  /** Returns the entries of the complete lines that were appended since the last call. */
  readNewEvents(): TranscriptEntry[] {
    return this.#tailer.readNewLines().flatMap(parseLine);
  }
}

function parseLine(line: string): TranscriptEntry[] {
  try {
    const { type, timestamp, message } = JSON.parse(line);
    return type === "message" ? convertMessageToEntries(message, Date.parse(timestamp) || 0) : [];
  } catch {
    // A power failure can corrupt a line. Skip it, so that the other lines are still shown.
    return [];
  }
}

function convertMessageToEntries(
  { role, content = [], toolName = "", isError = false, errorMessage }: SessionMessage,
  at: number,
): TranscriptEntry[] {
  const createEntry = (kind: TranscriptEntry["kind"], text: string, title = ""): TranscriptEntry => ({
    at,
    kind,
    title: toSingleLine(title),
    text: sanitizeText(text).trimEnd(),
    isError: isError || kind === "error",
  });
  const parts: readonly ContentPart[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const text = parts.map((part) => part.text ?? "").join("");
  if (role === "user") return [createEntry("prompt", text)];
  if (role === "toolResult") return [createEntry("result", text, toolName)];
  if (role !== "assistant") return [];
  const partEntries = parts.map((part) =>
    part.type === "toolCall"
      ? createEntry("call", ...describeToolCall(part))
      : createEntry(part.type === "thinking" ? "thinking" : "text", (part.thinking ?? part.text ?? "").trim()),
  );
  // The orchestrator ends a turn by aborting it, and the journal records the reason, so an abort is not an error.
  const failure = /\baborted\b/.test(errorMessage ?? "") ? undefined : errorMessage;
  return [...partEntries, createEntry("error", failure ?? "")].filter((entry) => entry.title || entry.text);
}

/** The primary argument is repeated in the text only if the title does not show it in full. */
function describeToolCall({ name = "", arguments: args = {} }: ContentPart): [text: string, title: string] {
  const primaryArgument = String(
    PRIMARY_ARGUMENT_KEYS.map((key) => args[key]).find((value) => typeof value === "string") ?? "",
  );
  const titleArgument = toSingleLine(primaryArgument, MAX_PRIMARY_ARGUMENT_CHARS);
  const otherArguments = Object.entries(args).filter(([, value]) => value !== titleArgument);
  const soleValue = otherArguments.length === 1 ? otherArguments[0]?.[1] : undefined;
  return [
    typeof soleValue === "string" ? soleValue : formatFields(otherArguments).join("\n"),
    `${name} ${titleArgument}`,
  ];
}

/** Formats `fields` as indented `key: value` lines. Unlike JSON, this preserves the line breaks in code. */
function formatFields(fields: readonly [string, unknown][]): string[] {
  return fields.flatMap(([key, value]) => {
    const lines = value && typeof value === "object" ? formatFields(Object.entries(value)) : String(value).split("\n");
    return lines.length === 1 ? `${key}: ${lines[0]}` : [`${key}:`, ...lines.map((line) => `  ${line}`)];
  });
}
