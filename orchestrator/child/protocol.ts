/**
 * The protocol between the orchestrator and the extension in a child.
 *
 * The orchestrator sends a `ChildConfig` as a slash command. The extension sends a `ChildRequest` as the JSON title of
 * a Pi dialog, whose value is the `ChildResponse`. Both use the child's stdio, so they work with any launcher.
 */
import type { ThinkingLevel } from "../models/model.ts";
import type { ImportSuggestion } from "../syntax/imports.ts";

export const CONFIGURE_COMMAND = "swarm-configure";
export const CHILD_REQUEST_PREFIX = "pi-swarm:";
/** Starts a turn without new input. The extension removes it from the history wherever the role order allows. */
export const CONTINUE_PROMPT = "Continue.\u200b";
export const INTERRUPTED_CALL_MESSAGE =
  "This call was cut off by an interruption. It may have run in part, in full or not at all. Check before you repeat it.";
export const INTERRUPTED_RESPONSE: ChildResponse = { ok: false, text: INTERRUPTED_CALL_MESSAGE };

/** The tools that end a conversation. The orchestrator validates their arguments. */
export const TERMINAL_TOOLS = ["report", "plan", "review"] as const;
export type TerminalTool = (typeof TERMINAL_TOOLS)[number];

/** `tools` is the agent loop. In `text`, the model gets no tools and replies with fenced code blocks or JSON. */
export type Protocol = "tools" | "text";

/** The id prefix of an `edit` call that was converted from a code block. */
export const BLOCK_CALL_PREFIX = "blk";

export function isBlockCall(callId: string): boolean {
  return callId.startsWith(BLOCK_CALL_PREFIX) && /^.{3}[0-9a-f]{6}$/.test(callId);
}

export function isEditingTool(name: string): boolean {
  return name === "edit" || name === "write";
}

export function isFailedReply({ stopReason }: { readonly stopReason: string }): boolean {
  return stopReason === "error" || stopReason === "aborted";
}

/** A file that the todo is expected to create or change. */
export interface EditTarget {
  readonly path: string;
  /** Whether the file is absent from the attempt's base commit. Updated after a merge conflict. */
  isNew: boolean;
  /** The name of the function that the todo adds, if the file does not define it yet. */
  readonly newFunction?: string | undefined;
  /** Set only if the todo reports a bug in this file: the source of each function, up to the end of its name. */
  readonly functionPrefixes?: readonly string[] | undefined;
  /** The symbols that the file can import from the todo's reference files. */
  readonly imports?: readonly ImportSuggestion[];
}

export interface ChildConfig {
  readonly protocol: Protocol;
  /** Undefined for a task that changes no file. */
  readonly editTargets: readonly EditTarget[] | undefined;
  /** Files that a fenced block must not overwrite: the existing tests that the todo's check runs. */
  readonly protectedPaths: readonly string[];
  readonly provider: string;
  readonly modelId: string;
  readonly thinkingLevel: ThinkingLevel | undefined;
  readonly contextTokens: number;
  readonly systemPrompt: string;
  readonly tools: readonly string[];
  /** Whether the tools of the role's own extensions are offered too. */
  readonly offersExtensionTools: boolean;
  /** The directories that file tools may access in addition to the workspace. */
  readonly writable: readonly string[];
}

export type ChildRequest =
  /** Acquires a slot lease for a prompt of about `tokens` tokens. */
  | { readonly kind: "lease"; readonly model: string; readonly tokens: number }
  | { readonly kind: "run"; readonly command: string }
  | { readonly kind: "inspect"; readonly paths: readonly string[] }
  /** Submits a terminal tool call. */
  | { readonly kind: "close"; readonly tool: TerminalTool; readonly args: unknown };

export interface ChildResponse {
  /** Whether the lease was granted, or the tool call succeeded. */
  readonly ok: boolean;
  readonly text?: string;
  /** Set if a lease was granted. */
  readonly request?: RequestOverrides;
}

/** Fields that replace those of Pi's OpenAI chat-completions payload. A null value removes the field. */
export type RequestOverrides = Readonly<Record<string, unknown>>;

/** A conservative estimate, because code has fewer characters per token than prose. */
export const CHARS_PER_TOKEN = 3.2;

/** Limits one tool result to a sixth of the context window. */
export function getMaxToolResultChars(contextTokens: number): number {
  return Math.min(Math.floor((contextTokens * CHARS_PER_TOKEN) / 6), 40_000);
}
