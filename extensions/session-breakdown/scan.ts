/** Aggregates one session file into usage buckets by 15-minute interval and model. Streams the file line by line. */

import { createReadStream } from "node:fs";
import * as z from "zod";
import { parseJson } from "../../orchestrator/system/lines.ts";

export interface UsageCounters {
  messages: number;
  /** Sum of uncached prompt, cached prompt and output tokens. */
  tokens: number;
  cachedTokens: number;
  /** Time from request to last token, summed over the replies that record a duration. */
  modelMs: number;
  /** Output tokens of the replies that are counted in `modelMs`. */
  timedOutputTokens: number;
  cost: number;
}

export interface UsageBucket extends UsageCounters {
  /** Timestamp of the bucket's first entry. */
  readonly startMs: number;
  readonly model: string;
  /** True if the entries were copied from the parent session by a fork. */
  readonly isInherited: boolean;
}

/** Stored in the usage cache file, so the field names are part of its format. */
export interface SessionUsage {
  readonly id: string;
  readonly cwd: string;
  /** The id and timestamp of the first entry, which a session shares with all of its forks. */
  readonly family: string;
  /** The session's usage buckets, in order of first use. */
  readonly slots: readonly UsageBucket[];
}

/** Every UTC offset is a multiple of 15 minutes, so a bucket never spans two local hours. */
const BUCKET_DURATION_MS = 15 * 60_000;
const NEWLINE_BYTE = 10;
/** Matches the prefix of tool results and user messages, which make up most of a file's bytes. */
const USER_OR_TOOL_RESULT_PATTERN =
  /^\{"type":"message","id":"[^"]*","parentId":[^,]*,"timestamp":"([^"]*)","message":\{"role":"(toolResult|user)"/;

const numberOrZeroSchema = z.number().catch(0);
const TokenUsage = z.object({
  input: numberOrZeroSchema,
  output: numberOrZeroSchema,
  cacheRead: numberOrZeroSchema,
  cacheWrite: numberOrZeroSchema,
  cost: z.object({ total: numberOrZeroSchema }).catch({ total: 0 }),
});
const ModelUsage = z.object({
  provider: z.string().optional(),
  model: z.string().optional(),
  usage: TokenUsage.optional(),
});
const SessionFileEntry = ModelUsage.extend({
  type: z.string(),
  id: z.string().optional(),
  timestamp: z.string(),
  cwd: z.string().optional(),
  parentSession: z.string().optional(),
  modelId: z.string().optional(),
  message: ModelUsage.extend({
    role: z.string(),
    timestamp: numberOrZeroSchema,
    durationMs: z.number().optional(),
  }).optional(),
});
type SessionFileEntry = z.infer<typeof SessionFileEntry>;

/** Returns null if `path` is not a Pi session file. Skips invalid lines, as Pi does. */
export async function scanSession(path: string): Promise<SessionUsage | null> {
  const buckets = new Map<string, UsageBucket>();
  let header: SessionFileEntry | undefined;
  let family: string | undefined;
  let currentModel = "unknown";
  await forEachLine(path, (line) => {
    const entry = parseEntry(line);
    const timeMs = Date.parse(entry?.timestamp ?? "");
    if (!entry || Number.isNaN(timeMs)) return;
    if (entry.type === "session") header ??= entry;
    if (!header || entry === header) return;
    family ??= `${entry.id ?? header.id} ${entry.timestamp}`;

    const { provider, model = entry.modelId, usage } = entry.message ?? entry;
    const modelName = provider && model ? `${provider}/${model}` : currentModel;
    const role = entry.message?.role;
    if (entry.type === "model_change" || role === "assistant") currentModel = modelName;
    const isMessage = role === "user" || role === "assistant";
    if (!isMessage && !usage) return;

    const isInherited = header.parentSession !== undefined && timeMs < Date.parse(header.timestamp);
    const key = `${getBucketIndex(timeMs)} ${isInherited} ${modelName}`;
    const bucket = buckets.getOrInsertComputed(key, () => ({
      startMs: timeMs,
      model: modelName,
      isInherited,
      ...createUsageCounters(),
    }));
    bucket.messages += Number(isMessage);
    if (!usage) return;
    bucket.tokens += usage.input + usage.cacheRead + usage.cacheWrite + usage.output;
    bucket.cachedTokens += usage.cacheRead;
    bucket.cost += usage.cost.total;
    const modelMs = getReplyDurationMs(entry, timeMs);
    bucket.modelMs += modelMs;
    if (modelMs > 0) bucket.timedOutputTokens += usage.output;
  });
  if (!header || !family) return null;
  return { id: `${header.id} ${header.timestamp}`, cwd: header.cwd ?? "unknown", family, slots: [...buckets.values()] };
}

export function getBucketIndex(timeMs: number): number {
  return Math.floor(timeMs / BUCKET_DURATION_MS);
}

export function createUsageCounters(): UsageCounters {
  return { messages: 0, tokens: 0, cachedTokens: 0, modelMs: 0, timedOutputTokens: 0, cost: 0 };
}

/** `message.timestamp` is the time of the request, and `endMs` is the time at which the entry was written. */
function getReplyDurationMs({ message }: SessionFileEntry, endMs: number): number {
  if (message?.role !== "assistant") return 0;
  return message.durationMs ?? (message.timestamp > 0 ? Math.max(0, endMs - message.timestamp) : 0);
}

function parseEntry(line: Buffer): SessionFileEntry | undefined {
  const [, timestamp, role] = USER_OR_TOOL_RESULT_PATTERN.exec(line.toString("latin1", 0, 200)) ?? [];
  // Quotes inside JSON strings are escaped, so this substring matches only an object key.
  if (timestamp && role && !line.includes('usage":{'))
    return { type: "message", timestamp, message: { role, timestamp: 0 } };
  return SessionFileEntry.safeParse(parseJson(line.toString().trim())).data;
}

/** Passes each line as a Buffer, because decoding every line would dominate the scan time. */
async function forEachLine(path: string, onLine: (line: Buffer) => void): Promise<void> {
  let pendingSegments: Buffer[] = [];
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 18 }) as AsyncIterable<Buffer>) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE_BYTE); end >= 0; end = chunk.indexOf(NEWLINE_BYTE, start)) {
      const segment = chunk.subarray(start, end);
      onLine(pendingSegments.length > 0 ? Buffer.concat([...pendingSegments, segment]) : segment);
      pendingSegments = [];
      start = end + 1;
    }
    pendingSegments.push(chunk.subarray(start));
  }
  onLine(Buffer.concat(pendingSegments));
}
