/** Shows the breakdown as an interactive screen in TUI mode, and as plain text in the other modes. */
import { resolve } from "node:path";
import { BorderedLoader, type ExtensionAPI, type ExtensionContext, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, matchesKey, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import { UserError } from "../../orchestrator/system/errors.ts";
import { expandHome } from "../../orchestrator/system/paths.ts";
import { formatList } from "../../orchestrator/system/text.ts";
import { showMessage, showResult } from "../shared/slash-commands.ts";
import { formatSummaryLine, METRICS, renderHeatMap, renderTable } from "./render.ts";
import { type LoadedSessions, loadSessions } from "./sessions.ts";
import { buildUsageRecords, GROUPINGS, getDateDaysAgo, type UsageRecord } from "./totals.ts";

const RANGES_DAYS = [7, 30, 90];
/** Terminal rows used by everything except the table's rows, including Pi's footer. */
const RESERVED_ROWS = 18;

export async function showBreakdown(pi: ExtensionAPI, ctx: ExtensionContext, args: string): Promise<void> {
  const dayCount = Number(args || 30);
  if (!RANGES_DAYS.includes(dayCount)) throw new UserError("Usage: /session-breakdown [7 | 30 | 90]");
  const loaded = await loadSessionsWithProgress(pi, ctx);
  if (!loaded) return;
  if (loaded.unreadablePaths.length > 0)
    showMessage(ctx, `Skipped unreadable session files: ${formatList(loaded.unreadablePaths, 3)}`, "warning");
  const allRecords = buildUsageRecords(loaded.sessions);
  if (ctx.mode === "tui")
    return ctx.ui.custom((tui, theme, _keybindings, done) =>
      createBreakdownScreen(tui, theme, allRecords, dayCount, done),
    );

  const records = filterRecentUsage(dayCount, allRecords);
  const tables = (["model", "directory", "day"] as const).map((grouping) =>
    renderTable(grouping, records, 100, dayCount),
  );
  const blocks = [[formatSummaryLine(dayCount, records)], renderHeatMap(dayCount, "tokens", records), ...tables];
  showResult(ctx, blocks.map((lines) => lines.join("\n")).join("\n\n"));
}

/** Returns undefined if the user cancels. */
async function loadSessionsWithProgress(pi: ExtensionAPI, ctx: ExtensionContext): Promise<LoadedSessions | undefined> {
  const configuredDirectories = [
    process.env.PI_CODING_AGENT_SESSION_DIR,
    pi.getSettings().sessionDir,
    ctx.sessionManager.getSessionDir(),
  ];
  const directories = configuredDirectories.flatMap((directory) =>
    directory ? [resolve(ctx.cwd, expandHome(directory))] : [],
  );
  const abortController = new AbortController();
  const loadPromise = loadSessions(
    directories,
    getDateDaysAgo(Math.max(...RANGES_DAYS)).getTime(),
    abortController.signal,
  );
  if (ctx.mode === "tui") {
    await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
      const loader = new BorderedLoader(tui, theme, "Reading sessions");
      loader.onAbort = () => abortController.abort();
      void Promise.allSettled([loadPromise]).then(() => done());
      return loader;
    });
  }
  return abortController.signal.aborted ? undefined : loadPromise;
}

function createBreakdownScreen(
  tui: TUI,
  theme: Theme,
  allRecords: readonly UsageRecord[],
  initialDayCount: number,
  onClose: (result: undefined) => void,
): Component {
  let dayCount = initialDayCount;
  let metric: (typeof METRICS)[number] = "tokens";
  let grouping: (typeof GROUPINGS)[number] = "model";
  return {
    render(width) {
      const records = filterRecentUsage(dayCount, allRecords);
      const [legend = "", ...calendar] = renderHeatMap(dayCount, metric, records);
      const [heading = "", ...rows] = renderTable(
        grouping,
        records,
        width,
        Math.max(4, tui.terminal.rows - RESERVED_ROWS),
      );
      return [
        theme.bold(formatSummaryLine(dayCount, records)),
        "",
        theme.fg("muted", legend),
        ...calendar.map((line) => line.replace(/[░▒▓█]+/g, (cell) => theme.fg("success", cell))),
        "",
        theme.fg("accent", heading),
        ...rows,
        "",
        theme.fg("dim", "←/→ days · Tab heat map · ↑/↓ grouping · q close"),
      ].map((line) => truncateToWidth(line, width));
    },
    handleInput(data) {
      if (matchesKey(data, "q") || matchesKey(data, "escape") || matchesKey(data, "ctrl+c")) onClose(undefined);
      dayCount = cycleValue(RANGES_DAYS, dayCount, matchesKey(data, "left"), matchesKey(data, "right"));
      metric = cycleValue(METRICS, metric, matchesKey(data, "shift+tab"), matchesKey(data, "tab"));
      grouping = cycleValue(GROUPINGS, grouping, matchesKey(data, "up"), matchesKey(data, "down"));
      tui.requestRender();
    },
    invalidate() {},
  };
}

function cycleValue<T>(items: readonly T[], current: T, isBackward: boolean, isForward: boolean): T {
  return items.at((items.indexOf(current) + Number(isForward) - Number(isBackward)) % items.length) ?? current;
}

function filterRecentUsage(dayCount: number, records: readonly UsageRecord[]): UsageRecord[] {
  const sinceMs = getDateDaysAgo(dayCount - 1).getTime();
  return records.filter(({ start }) => start.getTime() >= sinceMs);
}
