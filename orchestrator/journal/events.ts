/**
 * The schemas of all journal events. The field names and values are a stored format: see `JOURNAL_VERSION`.
 * zod/mini is used because `status` and `logs` load this module.
 */
import * as z from "zod/mini";

export const JOURNAL_VERSION = 1;

const text = z.string();
const optionalText = z.optional(text);
const textList = z.readonly(z.array(text));

/** Ids are hexadecimal, without the `TODO-` prefix. */
const TodoSummary = z.object({
  id: text,
  title: text,
  parent: optionalText,
  dependsOn: textList,
  isClosed: z.boolean(),
  /** Why this run cannot start it: another session's claim, or a dependency outside the epic. */
  heldBy: optionalText,
});
export type TodoSummary = Readonly<z.infer<typeof TodoSummary>>;

/** One line of a run's configuration, such as its resource limits. */
const ConfigEntry = z.object({ name: text, text });
export type ConfigEntry = Readonly<z.infer<typeof ConfigEntry>>;

const ReportStatus = z.enum(["done", "no_change", "blocked", "too_big"]);
export type ReportStatus = z.infer<typeof ReportStatus>;

const FailureKind = z.enum([
  // An invalid change set: empty, not empty with `no_change`, in a submodule, or with a conflict marker.
  "unfit",
  // The change set weakens the tests.
  "tampering",
  "check",
  "review",
  "conflict",
  // A steer arrived during verification.
  "steered",
  // The conversation ended without a result: it looped, stalled or ran out of retries.
  "derailed",
  "too_big",
  "blocked",
  // No check or reviewer can confirm the result.
  "unproven",
  "killed",
]);
export type FailureKind = z.infer<typeof FailureKind>;

/** `stuck`: no open todo can start. `interrupted`: by a signal. `stopped`: by `stop`, `--max-time` or `--max-tokens`. */
const RunOutcome = z.enum(["finished", "stuck", "interrupted", "stopped", "error"]);
export type RunOutcome = z.infer<typeof RunOutcome>;

const EVENT_FIELDS = {
  run_started: {
    version: z.number(),
    epic: text,
    branch: text,
    /** The tip of the branch at the start of this run. */
    base: text,
    /** The branch of the user's checkout. Absent for a detached HEAD. */
    target: optionalText,
    checkout: text,
    /** The flags that a resumed run needs, such as `--verify=make check`. */
    flags: textList,
    /** The orchestrator's process identity. */
    process: text,
    /** The path of its control socket. */
    socket: text,
    terms: z.readonly(z.array(ConfigEntry)),
    todos: z.readonly(z.array(TodoSummary)),
  },
  todos_changed: { todos: z.readonly(z.array(TodoSummary)), removed: textList },
  notice: { text, todo: optionalText, needsUser: z.optional(z.boolean()) },
  attempt_started: {
    todo: text,
    /** Increases across runs, and names the attempt's session file and ref. */
    attempt: z.number(),
    role: text,
    model: text,
    /** Whether the attempt is the escalation to the planner. */
    isRescue: z.boolean(),
    isResumed: z.boolean(),
    /** The path of the workspace. */
    lane: text,
    base: text,
    session: text,
  },
  request: {
    todo: text,
    role: text,
    model: text,
    server: text,
    promptTokens: z.number(),
    cachedTokens: z.number(),
    outputTokens: z.number(),
    firstTokenMs: z.number(),
    durationMs: z.number(),
    isEstimated: z.optional(z.literal(true)),
  },
  /** The model was sent a correction prompt. `what` describes its error. */
  nudged: { todo: text, what: text },
  steered: { todo: text, text },
  /** From here until `sent_back`, the attempt's changes are in `commit` and not in the workspace. */
  reported: { todo: text, status: ReportStatus, summary: text, commit: optionalText },
  work_kept: { todo: text, ref: text, commit: text },
  checked: { todo: text, command: text, commit: text, passed: z.boolean(), durationMs: z.number(), output: text },
  reviewed: { todo: text, findings: z.number(), session: text },
  /** The submission was rejected. `prompts` is the number of prompts in the session file before `message`. */
  sent_back: { todo: text, kind: FailureKind, why: text, message: text, base: text, prompts: z.number() },
  /** Written before the branch moves, so that a crash before `closed` is recoverable. `passed` lists the checks. */
  landing: { todo: text, commit: text, summary: text, concerns: textList, passed: textList },
  /** `concerns` are warnings for the user, such as a landing without a check. */
  closed: { todo: text, commit: optionalText, summary: text, concerns: textList },
  attempt_failed: { todo: text, kind: FailureKind, why: text, evidence: text },
  split: { todo: text, into: textList },
  /** With the kind `blocked`, `why` is a question for the user. */
  gave_up: { todo: text, kind: FailureKind, why: text, ref: optionalText },
  /** The attempt was cancelled because the user closed, changed or retried the todo. */
  withdrawn: { todo: text, why: text },
  /** `isSpare` is true if every role has another server that is up. */
  server: {
    server: text,
    change: z.enum(["down", "up", "fewer slots", "forgetful"]),
    slots: z.number(),
    isSpare: z.boolean(),
  },
  paused: { isPaused: z.boolean() },
  merged: { target: text, commit: text },
  run_ended: { outcome: RunOutcome, why: optionalText },
};

type EventType = keyof typeof EVENT_FIELDS;

export type EventPayload = {
  [Type in EventType]: Readonly<{ type: Type } & z.infer<z.ZodMiniObject<(typeof EVENT_FIELDS)[Type]>>>;
}[EventType];

/** `at` is in milliseconds since the Unix epoch. */
export type RunEvent = EventPayload & { readonly at: number };

export type EventOf<Type extends EventType> = Extract<RunEvent, { type: Type }>;

export type EmitEvent = (payload: EventPayload) => void;

/** Compiling a schema takes milliseconds and makes it about 40 times as fast, so only a long journal gains. */
const COMPILE_AFTER_USES = 500;

const schemaCache = new Map<EventType, { schema: z.ZodMiniType; useCount: number }>();

function getSchema(type: EventType): z.ZodMiniType {
  const entry = schemaCache.getOrInsertComputed(type, () => ({
    schema: z.object({ ...EVENT_FIELDS[type], at: z.number() }),
    useCount: 0,
  }));
  if (++entry.useCount === COMPILE_AFTER_USES) entry.schema = z.compile(entry.schema);
  return entry.schema;
}

export type ValidationResult =
  | { readonly kind: "valid"; readonly event: RunEvent }
  | { readonly kind: "invalid"; readonly type: string; readonly field: string }
  | { readonly kind: "newer version"; readonly version: number }
  | { readonly kind: "not an event" };

/** A valid event is `value` itself, so that its fields keep their order. */
export function validateEvent(value: unknown): ValidationResult {
  const { type, version } = Object(value) as Record<string, unknown>;
  if (typeof type !== "string" || !Object.hasOwn(EVENT_FIELDS, type)) return { kind: "not an event" };
  if (type === "run_started" && typeof version === "number" && version > JOURNAL_VERSION)
    return { kind: "newer version", version };
  const issue = getSchema(type as EventType).safeParse(value).error?.issues[0];
  return issue ? { kind: "invalid", type, field: issue.path.join(".") } : { kind: "valid", event: value as RunEvent };
}
