/** Schemas of the messages that the hub receives from web clients and from local processes. */
import * as z from "zod";
import { ControlCommand } from "../../control/protocol.ts";
import { THINKING_LEVELS } from "../../models/model.ts";
import { MAX_TEXT_CHARS, MAX_VIEW_ROWS } from "./messages.ts";

const shortStringSchema = z.string().max(200);
const rowLimitSchema = z.int().min(1).max(MAX_VIEW_ROWS);
const messageTextSchema = z
  .string()
  .trim()
  .min(1, "The text must not be empty.")
  .max(MAX_TEXT_CHARS, `A message has at most ${MAX_TEXT_CHARS} characters. Put longer text in a file.`);

/** Runs and conversations are addressed by hub-assigned ids. A client never supplies a file path. */
export const ViewTarget = z.discriminatedUnion("view", [
  z.object({ view: z.enum(["runs", "conversations"]), search: shortStringSchema.optional(), limit: rowLimitSchema }),
  z.object({ view: z.enum(["run", "conversation"]), id: shortStringSchema, limit: rowLimitSchema }),
  z.object({
    view: z.enum(["todo", "diff"]),
    id: shortStringSchema,
    todo: shortStringSchema,
    attempt: z.int().min(1).optional(),
    limit: rowLimitSchema,
  }),
]);
export type ViewTarget = z.infer<typeof ViewTarget>;

export const HubCommand = z.discriminatedUnion("type", [
  /** Forwards the control command `order` to the run `id`. */
  z.object({ type: z.literal("order"), id: shortStringSchema, order: ControlCommand }),
  z.object({ type: z.literal("prompt"), id: shortStringSchema, text: messageTextSchema }),
  z.object({ type: z.enum(["abort", "close"]), id: shortStringSchema }),
]);
export type HubCommand = z.infer<typeof HubCommand>;

export const VersionedMessage = z.object({ version: z.number() });

/** The first message from a web client. */
export const Handshake = z.discriminatedUnion("type", [
  z.object({ type: z.literal("hello"), token: shortStringSchema }),
  z.object({ type: z.literal("pair"), code: shortStringSchema, name: shortStringSchema }),
]);

export const WebClientMessage = z.discriminatedUnion("type", [
  /** Replaces the client's previous subscription. */
  z.object({ type: z.literal("watch"), watch: z.int(), target: ViewTarget }),
  /**
   * `instance` identifies the hub process that the command was first sent to. `command` is validated separately, so
   * that an invalid one returns an error result instead of closing the connection.
   */
  z.object({ type: z.literal("command"), id: shortStringSchema, instance: shortStringSchema, command: z.unknown() }),
]);

export const PresenceMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("run is here"), journal: z.string() }),
  z.object({
    type: z.literal("pi is here"),
    file: z.string(),
    cwd: z.string(),
    model: z.string().optional(),
    isBusy: z.boolean(),
    draft: z.string(),
    /** The dialog that is waiting for input at Pi's terminal. */
    dialog: z.string().optional(),
  }),
]);
export type PresenceMessage = z.infer<typeof PresenceMessage>;

const SpawnRequest = z.object({
  type: z.literal("spawn"),
  cwd: z.string(),
  name: shortStringSchema.optional(),
  model: shortStringSchema,
  thinking: z.enum(THINKING_LEVELS).optional(),
});

export const LocalRequest = z.discriminatedUnion("type", [
  HubCommand,
  SpawnRequest,
  z.object({ type: z.literal("read"), target: ViewTarget }),
  z.object({ type: z.literal("is busy"), id: shortStringSchema }),
  z.object({ type: z.enum(["pair", "status", "devices changed"]) }),
]);
export type LocalRequest = z.infer<typeof LocalRequest>;
