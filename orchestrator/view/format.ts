/** Formats durations, times, sizes and names for display. */
import prettyMs from "pretty-ms";
import { toSingleLine } from "../system/text.ts";

/** Maps serialized names, which the journal and `--json` keep, to their display labels. */
const CONFIG_LABELS: ReadonlyMap<string, string> = new Map([
  ["fence", "sandbox"],
  ["caps", "limits"],
]);

/** Returns the display label for the name of a `ConfigEntry` or of a `doctor` check. */
export function formatConfigLabel(name: string): string {
  return CONFIG_LABELS.get(name) ?? toSingleLine(name);
}

export function formatDuration(durationMs: number): string {
  return durationMs < 1000 ? "0s" : prettyMs(durationMs, { unitCount: 2, secondsDecimalDigits: 0 });
}

/** Formats the local time as HH:MM:SS. */
export function formatTimeOfDay(timestampMs: number): string {
  return new Date(timestampMs).toTimeString().slice(0, 8);
}

export function formatDateTime(timestampMs: number): string {
  return new Date(timestampMs).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

export function formatPercent(ratio: number): string {
  return `${Math.round(100 * ratio)}%`;
}

/** Uses the syntax of `--memory`, such as 512M or 1.5G. */
export function formatByteSize(bytes: number): string {
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)}M` : `${Number((bytes / 2 ** 30).toFixed(1))}G`;
}

/** Converts `provider/id` to `id`. */
export function stripModelProvider(model: string): string {
  return model.slice(model.indexOf("/") + 1);
}
