/**
 * The output of a foreground run: the board, plain lines or JSON, and desktop notifications.
 *
 *
 *
 * The board is a separate process. Terminal writes are blocking, so a terminal that stops reading would otherwise block
 * the run.
 */
import { write } from "node:fs";
import { execa, type ResultPromise } from "execa";
import type { RunEvent } from "../journal/events.ts";
import { RunState } from "../journal/run-state.ts";
import { sendNotification } from "../notify/notify.ts";
import { resolvePackagePath } from "../system/paths.ts";
import { sanitizeText } from "../system/text.ts";
import { formatTodoId } from "../todos/todo.ts";
import { buildNotification, formatEventLines } from "../view/event-lines.ts";
import { formatRunSummary } from "../view/summary.ts";
import { writeLines } from "./print.ts";
import { hasInteractiveTerminal } from "./terminal.ts";

/** Exits the alternate screen, and resets the terminal modes that the board sets. */
const TERMINAL_RESET_SEQUENCE = "\x1b[<u\x1b[>4;0m\x1b[?2004l\x1b[?7h\x1b[?1049l\x1b[?25h";

export class RunDisplay {
  readonly #cwd: string;
  readonly #outputMode: "board" | "lines" | "json";
  readonly #state = new RunState();
  #boardProcess: ResultPromise | undefined;
  #boardClosed: Promise<void> | undefined;
  #isClosed = false;

  constructor(cwd: string, { json, plain }: { readonly json?: boolean; readonly plain?: boolean }) {
    this.#cwd = cwd;
    this.#outputMode = json ? "json" : plain ? "lines" : "board";
  }

  readonly onEvent = (event: RunEvent, isNew: boolean): void => {
    this.#state.apply(event);
    if (!isNew) return;
    if (!this.#boardProcess)
      writeLines(this.#outputMode === "json" ? [JSON.stringify(event)] : formatEventLines(event, this.#state));
    if (event.type === "run_started" && this.#outputMode === "board" && hasInteractiveTerminal())
      this.#boardClosed = this.#showBoard(event.epic);
    const notification = buildNotification(event, this.#state);
    const terminal = { isTTY: process.stdout.isTTY, write: (text: string) => write(1, text, () => {}) };
    if (notification) void sendNotification(notification.title, notification.body, terminal);
  };

  /** Unless `isAbrupt` is set, waits for the board to exit by itself, so that the user can finish typing. */
  async close({ isAbrupt }: { readonly isAbrupt: boolean }): Promise<void> {
    this.#isClosed = true;
    if (isAbrupt) this.#boardProcess?.kill();
    await this.#boardClosed;
  }

  printSummary(): void {
    if (this.#outputMode !== "json") writeLines(["", ...formatRunSummary(this.#state)]);
  }

  async #showBoard(epic: string): Promise<void> {
    const args = [resolvePackagePath("bin/pi-swarm.js"), "board", epic, "--in-run"];
    this.#boardProcess = execa(process.execPath, args, {
      cwd: this.#cwd,
      stdin: "inherit",
      stdout: "inherit",
      reject: false,
    });
    const { stderr, signal } = await this.#boardProcess;
    this.#boardProcess = undefined;
    // On these three signals the board has either restored the terminal or not yet changed its modes.
    if (signal && !["SIGTERM", "SIGINT", "SIGHUP"].includes(signal)) {
      process.stdout.write(TERMINAL_RESET_SEQUENCE);
      await execa("stty", ["sane"], { stdin: "inherit", reject: false });
    }
    if (stderr) writeLines([sanitizeText(String(stderr))]);
    if (this.#isClosed || this.#state.end) return;
    writeLines([
      `The run continues. Ctrl-C stops it, and \`pi-swarm board ${formatTodoId(epic)}\` in another terminal shows the board.`,
    ]);
  }
}
