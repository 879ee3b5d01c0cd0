/** The hub protocol's version, constants and outgoing messages. This module is also bundled into the web client. */
import type { TodoStatus } from "../../journal/run-state.ts";
import type { RunStatus } from "../../view/status.ts";
import type { TranscriptEntry } from "../../view/transcript.ts";

/** The Unix socket and the WebSocket reject any other version. Increment it for every incompatible change. */
export const PROTOCOL_VERSION = 1;
/** Maximum size of a message to the hub. `MAX_TEXT_CHARS` characters fit even if all of them are escaped. */
export const MAX_MESSAGE_BYTES = 128 * 1024;
export const MAX_TEXT_CHARS = 16_000;
export const MAX_VIEW_ROWS = 10_000;
export const MAX_DRAFT_CHARS = 4000;
/** Interval between heartbeat messages, which let a web client distinguish a lost connection from an idle one. */
export const HEARTBEAT_INTERVAL_MS = 15_000;
/** Delay before a run or a Pi process reconnects to the hub's Unix socket. */
export const RECONNECT_DELAY_MS = 1000;
/** Set in a Pi process that the hub starts. It must not register, or the hub would treat it as a second writer. */
export const HEADLESS_VARIABLE = "PI_SWARM_HEADLESS";

/** WebSocket close codes. */
export const CLOSE_CODES = { malformed: 4000, version: 4001, unpaired: 4002, badCode: 4003, hubFault: 1011 } as const;

/** The response to a request or command. `text` and `refusal` are displayed to the user. */
export type HubResult = { readonly text: string; readonly data?: unknown } | { readonly refusal: string };

export type HubMessage =
  /** `instance` identifies the hub process. `token` is present only for a newly paired device. */
  | { readonly type: "welcome"; readonly instance: string; readonly machine: string; readonly token?: string }
  | { readonly type: "outcome"; readonly id: string; readonly outcome: HubResult }
  /** `watch` is the subscription id from the client's `watch` message. */
  | ({ readonly type: "view"; readonly watch: number } & ViewDelta)
  | { readonly type: "view failed"; readonly watch: number; readonly why: string }
  | { readonly type: "heartbeat" };

/** A command from the hub to a registered Pi process. */
export type SessionCommand = { readonly type: "prompt"; readonly text: string } | { readonly type: "abort" };

/** The structure shared by all views, so that one function can compute deltas for all of them. */
export interface View<Head = unknown, Row = unknown> {
  readonly head: Head;
  readonly rows: readonly (Row & { readonly key: string })[];
  /** Number of rows omitted because of the requested `limit`. */
  readonly more: number;
}

/** Omitted fields and rows are unchanged. The first delta of a subscription contains the complete view. */
export interface ViewDelta {
  readonly head?: unknown;
  /** The keys of all rows, in display order. */
  readonly order?: readonly string[];
  readonly rows: View["rows"];
  readonly more: number;
}

export interface RunRow {
  readonly id: string;
  readonly title: string;
  /** The working directory, with the home directory abbreviated to `~`. */
  readonly folder: string;
  readonly status: RunStatus;
  readonly isLive: boolean;
  readonly closed: number;
  readonly total: number;
  /** Number of action items that require the user. */
  readonly needsUser: number;
  readonly changedAt: number;
}

export interface ConversationRow {
  readonly id: string;
  readonly title: string;
  /** The working directory, with the home directory abbreviated to `~`. */
  readonly folder: string;
  readonly status: "working" | "idle" | "closed";
  readonly changedAt: number;
}

export interface TodoRow {
  readonly id: string;
  readonly title: string;
  readonly standing: TodoStatus;
  readonly group: "Needs you" | "Under way" | "To do" | "Closed";
  /** The todo's current activity, question or blocking dependencies. */
  readonly note: string;
  /** Start time of the current activity, in epoch milliseconds. */
  readonly sinceAt?: number;
  /** The child's model, context window usage and memory usage, formatted for display. */
  readonly facts?: string;
}

export interface RunHeader extends RunRow {
  readonly epic: string;
  /** The reason for `status`. */
  readonly why: string | undefined;
  /** Elapsed and estimated remaining time, formatted for display. */
  readonly times: string;
  /** The run's configuration entries, followed by the status of each model server. */
  readonly terms: readonly { readonly name: string; readonly text: string }[];
  /** Most recent event first. */
  readonly log: readonly { readonly at: number; readonly text: string }[];
}

export interface TodoHeader extends TodoRow {
  readonly run: string;
  readonly isLive: boolean;
  readonly attempts: number;
  readonly attempt: number;
  /** The trailing text of the reply that is being generated. */
  readonly draft: string;
}

export interface ConversationHeader extends ConversationRow {
  readonly model: string | undefined;
  /** Whether the hub started the Pi process, and can therefore close it. */
  readonly isHeadless: boolean;
  readonly draft: string;
  readonly notice: string | undefined;
}

export interface ViewsByName {
  readonly runs: View<null, RunRow>;
  readonly conversations: View<null, ConversationRow>;
  readonly run: View<RunHeader, TodoRow>;
  readonly todo: View<TodoHeader, TranscriptEntry>;
  readonly diff: View<{ readonly todo: TodoHeader; readonly source: string | undefined }, { readonly text: string }>;
  readonly conversation: View<ConversationHeader, TranscriptEntry>;
}
