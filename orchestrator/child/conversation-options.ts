/** The inputs and outputs of a `Conversation`. */
import type { InferenceSession, Placement, RequestMetrics } from "../inference/interface.ts";
import type { ResourceGroup } from "../process/resource-group.ts";
import type { Shell } from "../process/shell.ts";
import type { ModelProfiles } from "./model-profiles.ts";
import type { ChildPool } from "./pi/process-pool.ts";
import type { ChildConfig, Protocol, TerminalTool } from "./protocol.ts";
import type { ReplyFormat } from "./request-policy.ts";
import type { Phase, WatchdogLimits } from "./watchdog.ts";

/** `problem` is sent to the model. */
export type ParseResult<Result> = { readonly result: Result } | { readonly problem: string };

/** Parses the arguments of a terminal tool call. */
export type ResultParser<Result> = (args: unknown) => ParseResult<Result>;

/** Defines a task for the text protocol, in which a reply replaces the terminal tool call. */
export interface TextTask<Result> {
  readonly getFormat: () => ReplyFormat;
  /** `editedPaths` lists the files to which the reply's code blocks were applied. */
  readonly parseReply: (text: string, editedPaths: readonly string[]) => ParseResult<Result>;
}

export interface PromptContext {
  readonly contextTokens: number;
  readonly protocol: Protocol;
}

/** The next user message, or a function that builds it for the context window and the protocol. */
export type Prompt = string | ((context: PromptContext) => string | Promise<string>);

export interface ConversationOptions<Result> extends Pick<ChildConfig, "editTargets" | "protectedPaths" | "writable"> {
  readonly pool: ChildPool;
  readonly profiles: ModelProfiles;
  readonly inferenceSession: InferenceSession;
  readonly shell: Shell;
  readonly cwd: string;
  readonly sessionFile: string;
  readonly limits: WatchdogLimits & { readonly attemptMs: number };
  readonly tools: readonly string[];
  /** Overrides the protocol in the model's profile. The profile is then not updated. */
  readonly protocol?: Protocol | undefined;
  /** Whether the task must edit files. In the tools protocol, code blocks are applied only if this is set. */
  readonly expectsEdits?: boolean;
  /** Whether an earlier attempt failed. A retry never lowers the tool score, so that one task counts only once. */
  readonly isRetry?: boolean;
  /** Whether every request forces a tool call. By default, only a request after a correction prompt does. */
  readonly onlyCallsTools?: boolean;
  /** Derives a result from the workspace, if possible, when the model stops without a terminal tool call. */
  readonly inferResult?: (() => Promise<Result | undefined>) | undefined;
  /** Returns feedback on the files that the latest reply changed, or an empty string. */
  readonly inspectEdits?: ((paths: readonly string[], signal: AbortSignal) => Promise<string>) | undefined;
  readonly resultParsers: Partial<Record<TerminalTool, ResultParser<Result>>>;
  readonly textTask: TextTask<Result>;
  readonly buildSystemPrompt: (context: PromptContext) => string;
  readonly observer: ConversationObserver;
  /** Steering messages. The conversation drains them, and sends them before its next request. */
  readonly steers?: { readonly isEmpty: boolean; drain(): string[] } | undefined;
  /** Awaited before each request, for example to block while the run is paused. */
  readonly beforeRequest?: ((signal: AbortSignal) => Promise<void>) | undefined;
}

export interface ConversationObserver {
  onPhase(phase: Phase): void;
  onText?(delta: string): void;
  /** Receives the resource group of the acquired Pi process, and undefined when that process is released. */
  onChildChange?(resourceGroup: ResourceGroup | undefined): void;
  onReply?(metrics: RequestMetrics, placement: Placement): void;
  onCorrection(description: string): void;
}

export type ConversationOutcome<Result> =
  { readonly kind: "completed"; readonly result: Result } | { readonly kind: "failed"; readonly reason: string };
