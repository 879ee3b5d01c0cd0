/** Runs the board in the alternate screen: polls the run, renders, and restores the terminal on every exit path. */
import { setTimeout as sleep } from "node:timers/promises";
import { ProcessTerminal, TuiAltScreen } from "@earendil-works/pi-tui";
import type { OpenedRun } from "../run-lookup.ts";
import { Board, type BoardHost } from "./board.ts";
import { BoardDataSource } from "./data-source.ts";

export interface BoardOptions
  extends Pick<BoardHost, "checkout" | "selectedTodoId" | "isInRun" | "sendControlCommand"> {
  readonly run: OpenedRun;
  readonly signal: AbortSignal;
}

/**
 * The board renders on a key press and at this interval, never per event, so its cost is independent of the event rate.
 */
const TICK_INTERVAL_MS = 500;
/** After its run ends, a board that is in use closes this long after the last key press. */
const INPUT_IDLE_TIMEOUT_MS = 60_000;

export async function showBoard(options: BoardOptions): Promise<void> {
  const closeController = new AbortController();
  const signal = AbortSignal.any([options.signal, closeController.signal]);
  const dataSource = new BoardDataSource(options.run);
  const terminal = new ProcessTerminal();
  // Mouse reporting is disabled, so that the terminal's native selection and scrolling work.
  const tui = new TuiAltScreen(terminal, false, undefined, { mouse: false });
  const board = new Board(dataSource, {
    ...options,
    getRowCount: () => terminal.rows,
    requestRender: () => tui.requestRender(),
    closeBoard: () => closeController.abort(),
  });
  let lastKeyAt = 0;
  tui.addInputListener(() => {
    lastKeyAt = Date.now();
    return undefined;
  });
  tui.setLayoutRoot(board);
  tui.setFocus(board);

  const runPid = process.ppid;
  const shouldClose = (): boolean => {
    const isUserActive = board.isInUse && Date.now() - lastKeyAt < INPUT_IDLE_TIMEOUT_MS;
    return options.isInRun && (process.ppid !== runPid || (!dataSource.isLive && !isUserActive));
  };
  await dataSource.refresh();
  if (signal.aborted || shouldClose()) return;
  await runInAlternateScreen(tui, async () => {
    while (!signal.aborted && !shouldClose()) {
      board.handleTick();
      tui.requestRender();
      // The refresh has a timeout, so that the user can close the board while the run is unresponsive.
      await sleepUnlessAborted(TICK_INTERVAL_MS, signal);
      await Promise.race([dataSource.refresh(), sleepUnlessAborted(TICK_INTERVAL_MS, signal)]);
    }
  });
}

/** If the process exits during `action`, pi-tui's exit handler restores the terminal. */
async function runInAlternateScreen(tui: TuiAltScreen, action: () => Promise<void>): Promise<void> {
  // After the run is killed, the shell owns the terminal and setting its modes fails. Ignore that error, so that the
  // alternate screen is still exited.
  process.stdin.on("error", () => {});
  tui.start();
  try {
    await action();
  } finally {
    tui.stop({ preserveScreen: true });
  }
}

function sleepUnlessAborted(durationMs: number, signal: AbortSignal): Promise<void> {
  return sleep(durationMs, undefined, { signal }).catch(() => {});
}
