/** Renders the breakdown as lines of text: the summary, the calendar heat map and the tables. */
import { abbreviateHome } from "../../orchestrator/system/paths.ts";
import { formatCount, toSingleLine } from "../../orchestrator/system/text.ts";
import { formatDuration } from "../../orchestrator/view/format.ts";
import {
  computeGroupTotals,
  computeTotal,
  formatIsoDate,
  type Grouping,
  getDateDaysAgo,
  getWeekdayIndex,
  type UsageRecord,
  type UsageTotal,
  WEEKDAYS,
} from "./totals.ts";

export const METRICS = ["tokens", "time", "sessions", "messages"] as const;
export type Metric = (typeof METRICS)[number];

const HEAT_MAP_SHADES = ["· ", "░░", "▒▒", "▓▓", "██"];
const CELL_WIDTH = 9;
const COMPACT_NUMBER_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

const COLUMN_FORMATTERS: Readonly<Record<string, (total: UsageTotal) => string>> = {
  sessions: ({ sessions }) => `${sessions}`,
  messages: ({ messages }) => COMPACT_NUMBER_FORMAT.format(messages),
  tokens: ({ tokens }) => COMPACT_NUMBER_FORMAT.format(tokens),
  cached: ({ tokens, cachedTokens }) => (tokens > 0 ? `${Math.round((100 * cachedTokens) / tokens)}%` : "-"),
  time: ({ modelMs }) => formatDuration(modelMs),
  "tok/s": ({ modelMs, timedOutputTokens }) => (modelMs > 0 ? ((1000 * timedOutputTokens) / modelMs).toFixed(1) : "-"),
  cost: ({ cost }) => `$${cost.toFixed(2)}`,
};

export function formatSummaryLine(dayCount: number, records: readonly UsageRecord[]): string {
  const { sessions, messages, tokens, modelMs, cost } = computeTotal("", records);
  const counts = [
    formatCount(sessions, "session"),
    formatCount(messages, "message"),
    formatCount(tokens, "token"),
  ].join(", ");
  return `Last ${dayCount} days: ${counts}, ${formatDuration(modelMs)} of model time, $${cost.toFixed(2)}`;
}

/** Renders one row per weekday and one column per week. The shade is the day's value relative to the maximum. */
export function renderHeatMap(dayCount: number, metric: Metric, records: readonly UsageRecord[]): string[] {
  const field = metric === "time" ? "modelMs" : metric;
  const totals = computeGroupTotals("day", records).sort((a, b) => b[field] - a[field]);
  const [peakDay] = totals;
  const ratiosByDate = new Map(totals.map((total) => [total.name, total[field] / (peakDay?.[field] || 1)]));
  const startDate = getDateDaysAgo(dayCount - 1);
  const rows = WEEKDAYS.map((name, weekdayIndex) => `${name}${weekdayIndex < getWeekdayIndex(startDate) ? "   " : ""}`);
  for (let daysAgo = dayCount - 1; daysAgo >= 0; daysAgo--) {
    const date = getDateDaysAgo(daysAgo);
    const ratio = ratiosByDate.get(formatIsoDate(date)) ?? 0;
    rows[getWeekdayIndex(date)] += ` ${HEAT_MAP_SHADES[Math.ceil(ratio * (HEAT_MAP_SHADES.length - 1))]}`;
  }
  const peakText = peakDay ? `; most on ${peakDay.name} (${COLUMN_FORMATTERS[metric]?.(peakDay)})` : "";
  return [`${metric} by day since ${formatIsoDate(startDate)}${peakText}`, ...rows];
}

export function renderTable(
  grouping: Grouping,
  records: readonly UsageRecord[],
  width: number,
  maxRowCount: number,
): string[] {
  const totals = computeGroupTotals(grouping, records);
  const nameWidth = Math.max(11, Math.min(40, width - CELL_WIDTH * Object.keys(COLUMN_FORMATTERS).length));
  const formatRow = (name: string, cells: readonly string[]): string =>
    (name.length > nameWidth ? `…${name.slice(1 - nameWidth)}` : name.padEnd(nameWidth)) +
    cells.map((cell) => cell.padStart(CELL_WIDTH)).join("");
  return [
    formatRow(grouping, Object.keys(COLUMN_FORMATTERS)),
    ...totals.slice(0, maxRowCount).map((total) =>
      formatRow(
        formatGroupName(total.name),
        Object.values(COLUMN_FORMATTERS).map((formatCell) => formatCell(total)),
      ),
    ),
    ...(totals.length > maxRowCount ? [`and ${totals.length - maxRowCount} more`] : []),
  ];
}

function formatGroupName(name: string): string {
  return toSingleLine(abbreviateHome(name));
}
