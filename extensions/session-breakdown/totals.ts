/** Aggregates usage by model, directory, day, weekday or time of day. Counts forked and copied history once. */
import {
  createUsageCounters,
  getBucketIndex,
  type SessionUsage,
  type UsageBucket,
  type UsageCounters,
} from "./scan.ts";

/** One session's usage of one model within a six-hour range, which is the finest granularity of any table. */
export interface UsageRecord extends UsageCounters {
  readonly session: SessionUsage;
  readonly model: string;
  readonly start: Date;
}

export interface UsageTotal extends UsageCounters {
  readonly name: string;
  readonly sessions: number;
}

export const GROUPINGS = ["model", "directory", "day", "weekday", "time of day"] as const;
export type Grouping = (typeof GROUPINGS)[number];

export const WEEKDAYS: readonly string[] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const HOUR_RANGES: readonly string[] = ["00-06", "06-12", "12-18", "18-24"];
const COUNTER_KEYS = Object.keys(createUsageCounters()) as (keyof UsageCounters)[];

export function buildUsageRecords(sessions: readonly SessionUsage[]): UsageRecord[] {
  const countMessages = ({ slots: buckets }: SessionUsage): number =>
    buckets.reduce((sum, bucket) => sum + bucket.messages, 0);
  const largestCopyById = new Map(
    sessions.toSorted((a, b) => countMessages(a) - countMessages(b)).map((session) => [session.id, session]),
  );
  return [...Map.groupBy(largestCopyById.values(), ({ family }) => family).values()].flatMap((relatedSessions) => {
    const duplicates = findDuplicateBuckets(relatedSessions);
    return relatedSessions.flatMap((session) =>
      mergeAdjacentBuckets(
        session,
        session.slots.filter((bucket) => !duplicates.has(bucket)),
      ),
    );
  });
}

export function computeTotal(name: string, records: readonly UsageRecord[]): UsageTotal {
  const sum = createUsageCounters();
  for (const record of records) addCounters(sum, record);
  return { name, sessions: new Set(records.map(({ session }) => session)).size, ...sum };
}

/** Sorts models and directories by descending tokens, days newest first, and other groups chronologically. */
export function computeGroupTotals(grouping: Grouping, records: readonly UsageRecord[]): UsageTotal[] {
  const groups = Map.groupBy(records, (record) => getGroupKey(grouping, record));
  const totals = [...groups].map(([name, group]) => computeTotal(name, group));
  if (grouping === "model" || grouping === "directory") return totals.sort((a, b) => b.tokens - a.tokens);
  if (grouping === "day") return totals.sort((a, b) => b.name.localeCompare(a.name));
  return [...WEEKDAYS, ...HOUR_RANGES].flatMap((name) => totals.filter((total) => total.name === name));
}

/** Returns local midnight `dayCount` days ago. */
export function getDateDaysAgo(dayCount: number): Date {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() - dayCount);
}

export function formatIsoDate(date: Date): string {
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => `${part}`.padStart(2, "0")).join("-");
}

/** Returns 0 for Monday through 6 for Sunday. */
export function getWeekdayIndex(date: Date): number {
  return (date.getDay() + 6) % 7;
}

/** Returns the inherited buckets to exclude. If the original session was deleted, the largest copy is still counted. */
function findDuplicateBuckets(relatedSessions: readonly SessionUsage[]): Set<UsageBucket> {
  if (relatedSessions.length === 1) return new Set();
  const buckets = relatedSessions.flatMap((session) => session.slots);
  const bucketsByKey = Map.groupBy(buckets, ({ startMs, model }) => `${getBucketIndex(startMs)} ${model}`);
  const duplicates = [...bucketsByKey.values()].flatMap((group) => {
    const originals = group.filter(({ isInherited }) => !isInherited);
    const copiesWithoutOriginal = group.filter((bucket) =>
      originals.every((original) => original.startMs > bucket.startMs),
    );
    const [largestCopy] = copiesWithoutOriginal.sort((a, b) => b.messages - a.messages);
    return group.filter((bucket) => bucket.isInherited && bucket !== largestCopy);
  });
  return new Set(duplicates);
}

/** Merges consecutive buckets of one model and hour range, which reduces the aggregation work for each key press. */
function mergeAdjacentBuckets(session: SessionUsage, buckets: readonly UsageBucket[]): UsageRecord[] {
  const records: UsageRecord[] = [];
  for (const bucket of buckets) {
    const start = new Date(bucket.startMs);
    let lastRecord = records.at(-1);
    if (lastRecord?.model !== bucket.model || !isSameHourRange(lastRecord.start, start)) {
      lastRecord = { session, model: bucket.model, start, ...createUsageCounters() };
      records.push(lastRecord);
    }
    addCounters(lastRecord, bucket);
  }
  return records;
}

function addCounters(sum: UsageCounters, increment: UsageCounters): void {
  for (const field of COUNTER_KEYS) sum[field] += increment[field];
}

function isSameHourRange(a: Date, b: Date): boolean {
  const isSameDay = a.getDate() === b.getDate() && a.getMonth() === b.getMonth() && a.getFullYear() === b.getFullYear();
  return isSameDay && getHourRange(a) === getHourRange(b);
}

function getHourRange(date: Date): string {
  return HOUR_RANGES[Math.floor(date.getHours() / 6)] ?? "";
}

function getGroupKey(grouping: Grouping, { session, model, start }: UsageRecord): string {
  switch (grouping) {
    case "model":
      return model;
    case "directory":
      return session.cwd;
    case "day":
      return formatIsoDate(start);
    case "weekday":
      return WEEKDAYS[getWeekdayIndex(start)] ?? "";
    case "time of day":
      return getHourRange(start);
  }
}
