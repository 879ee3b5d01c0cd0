/** The board's root pi-tui component: selects the screen, dispatches key presses, and renders the footer. */
import { type Component, decodePrintableKey, Input, parseKey } from "@earendil-works/pi-tui";
import type { ControlCommand } from "../../control/protocol.ts";
import { getErrorMessage } from "../../system/errors.ts";
import { toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import type { BoardDataSource } from "./data-source.ts";
import { type KeyHint, renderHelp, renderKeyHints } from "./help.ts";
import { OverviewScreen } from "./overview.ts";
import { bold, fitToHeight, fitToWidth, green, red, type TextStyle, wrapText, yellow } from "./styles.ts";
import { TodoScreen } from "./todo-screen.ts";

export interface BoardHost {
  readonly checkout: string;
  readonly selectedTodoId: string | undefined;
  /** Whether `pi-swarm run` spawned this board, in which case the two share a terminal. */
  readonly isInRun: boolean;
  getRowCount(): number;
  sendControlCommand(command: ControlCommand): Promise<string>;
  requestRender(): void;
  closeBoard(): void;
}

/** The scroll distance for each key. */
const NAVIGATION_KEYS: Readonly<Record<string, readonly [rows: number, pages: number]>> = {
  up: [-1, 0],
  k: [-1, 0],
  down: [1, 0],
  j: [1, 0],
  pageUp: [0, -1],
  pageDown: [0, 1],
  home: [Number.NEGATIVE_INFINITY, 0],
  g: [Number.NEGATIVE_INFINITY, 0],
  end: [Number.POSITIVE_INFINITY, 0],
  G: [Number.POSITIVE_INFINITY, 0],
};
const MESSAGE_TIMEOUT_MS = 6000;
/** The approximate maximum number of ticks for a replay, regardless of the event count. */
const REPLAY_TICKS = 60;

export class Board implements Component {
  readonly capturesViewportInput = true;
  readonly #dataSource: BoardDataSource;
  readonly #host: BoardHost;
  readonly #overview: OverviewScreen;
  #todoScreen: TodoScreen | undefined;
  #preview: TodoScreen | undefined;
  #input: Input | undefined;
  #pendingConfirmation: { readonly text: string; readonly command: ControlCommand } | undefined;
  #message: { readonly text: string; readonly style: TextStyle; readonly expiresAt: number } | undefined;
  #isHelpVisible = false;
  #isPlaying = false;

  constructor(dataSource: BoardDataSource, host: BoardHost) {
    this.#dataSource = dataSource;
    this.#host = host;
    this.#overview = new OverviewScreen(dataSource, host.selectedTodoId);
  }

  /** Whether a text input, a todo screen or a message is open, which closing the board would discard. */
  get isInUse(): boolean {
    return Boolean(this.#input ?? this.#todoScreen ?? this.#message);
  }

  handleTick(): void {
    const dataSource = this.#dataSource;
    if (this.#message && Date.now() > this.#message.expiresAt) this.#message = undefined;
    if (this.#isPlaying) {
      dataSource.seekReplay(dataSource.appliedEventCount + Math.floor(dataSource.events.length / REPLAY_TICKS));
      dataSource.stepReplay(1);
      this.#isPlaying = dataSource.isReplaying;
    }
    this.#todoScreen?.readNewEvents();
    void this.#todoScreen?.readDiff();
  }

  invalidate(): void {}

  render(width: number): string[] {
    const footerLines = this.#renderFooter(width);
    const height = this.#host.getRowCount() - footerLines.length;
    if (this.#isHelpVisible) return [...fitToHeight(renderHelp(this.#dataSource.state, width), height), ...footerLines];
    const renderPreview = (todoId: string, rowCount: number): string[] => {
      if (this.#preview?.todoId !== todoId)
        this.#preview = new TodoScreen(this.#dataSource, this.#host.checkout, todoId);
      this.#preview.readNewEvents();
      return this.#preview.render(width, rowCount);
    };
    return [
      ...(this.#todoScreen?.render(width, height) ?? this.#overview.render(width, height, renderPreview)),
      ...footerLines,
    ];
  }

  handleInput(data: string): void {
    const key = decodePrintableKey(data)?.trim() || (/^[!-~]$/.test(data) ? data : (parseKey(data) ?? ""));
    const confirmation = this.#pendingConfirmation;
    const wasHelpVisible = this.#isHelpVisible;
    this.#message = undefined;
    this.#pendingConfirmation = undefined;
    this.#isHelpVisible = false;
    if (this.#input) this.#input.handleInput(data);
    else if (confirmation && key === "y") void this.#sendCommand(confirmation.command);
    else if (key === "ctrl+c") this.#handleInterrupt();
    else if ((!confirmation || key === "q") && !wasHelpVisible) this.#handleKey(key);
  }

  #handleKey(key: string): void {
    const dataSource = this.#dataSource;
    const todoScreen = this.#todoScreen;
    const offset = Object.hasOwn(NAVIGATION_KEYS, key) ? NAVIGATION_KEYS[key] : undefined;
    if (offset) {
      if (todoScreen) todoScreen.scrollBy(...offset);
      else this.#overview.moveSelection(...offset);
    } else if (key === "?") this.#isHelpVisible = true;
    else if (key === "s") this.#promptForSteering(this.#getSelectedTodoId(), "");
    else if (key === "x") this.#confirmTodoCommand("kill", "Kill the child of");
    else if (key === "r") this.#confirmTodoCommand("retry", "Restart");
    else if (key === "p") void this.#sendCommand({ type: dataSource.state.isPaused ? "resume" : "pause" });
    else if (key === "S") this.#confirmCommand("Stop the run?", { type: "stop" });
    else if (todoScreen) this.#handleTodoScreenKey(key, todoScreen);
    else this.#handleOverviewKey(key);
  }

  #handleOverviewKey(key: string): void {
    const dataSource = this.#dataSource;
    const overview = this.#overview;
    const todoId = overview.selectedTodoId;
    if (key === "q") this.#host.closeBoard();
    else if (key === "tab") overview.selectNextPanel();
    else if (key === "escape") overview.setFilter("");
    else if (key === "/")
      this.#promptForText("Filter", overview.filter, (text) => overview.setFilter(toSingleLine(text, 60)));
    else if ((key === "enter" || key === "d") && todoId) {
      this.#todoScreen = new TodoScreen(dataSource, this.#host.checkout, todoId);
      if (key === "d") this.#handleTodoScreenKey(key, this.#todoScreen);
    } else if (!dataSource.isLive && (key === "left" || key === "right")) {
      this.#isPlaying = false;
      dataSource.stepReplay(key === "left" ? -1 : 1);
    } else if (!dataSource.isLive && key === "space") {
      this.#isPlaying = !this.#isPlaying;
      if (!dataSource.isReplaying) dataSource.seekReplay(0);
    }
  }

  #handleTodoScreenKey(key: string, todoScreen: TodoScreen): void {
    if (key === "escape" || key === "q") this.#todoScreen = undefined;
    else if (key === "space") todoScreen.scrollBy(0, 1);
    else if (key === "/")
      this.#promptForText("Search", "", (text) => this.#showMessage(todoScreen.searchText(text), bold));
    else if (key === "n" || key === "N") this.#showMessage(todoScreen.findNextMatch(key === "n" ? 1 : -1), bold);
    else if (key === "tab" || key === "d") {
      todoScreen.switchTab();
      void todoScreen.readDiff().then(this.#host.requestRender);
    }
  }

  /** In a run's own board Ctrl-C does not exit, because a second Ctrl-C would then send SIGINT to the run. */
  #handleInterrupt(): void {
    if (this.#host.isInRun && this.#dataSource.isLive)
      this.#confirmCommand("Stop the run? (q only closes the board.)", { type: "stop" });
    else this.#host.closeBoard();
  }

  #getSelectedTodoId(): string | undefined {
    return this.#todoScreen?.todoId ?? this.#overview.selectedTodoId;
  }

  #promptForSteering(todoId: string | undefined, draft: string): void {
    if (todoId === undefined) return;
    const verb = this.#dataSource.state.todos.get(todoId)?.gaveUp?.kind === "blocked" ? "Answer" : "Steer";
    this.#promptForText(`${verb} ${formatTodoId(todoId)}`, draft, async (text) => {
      // If the command is rejected, reopen the input with the same text.
      if (text.trim() && !(await this.#sendCommand({ type: "steer", todo: todoId, text })))
        this.#promptForSteering(todoId, text);
    });
  }

  #confirmTodoCommand(type: "kill" | "retry", promptPrefix: string): void {
    const todoId = this.#getSelectedTodoId();
    const title = toSingleLine(this.#dataSource.state.todos.get(todoId ?? "")?.summary.title ?? "", 30);
    if (todoId) this.#confirmCommand(`${promptPrefix} ${formatTodoId(todoId)} ${title}?`, { type, todo: todoId });
  }

  /**
   * If the run has ended, skips the confirmation: the command is rejected with a message that suggests an alternative.
   */
  #confirmCommand(text: string, command: ControlCommand): void {
    if (this.#dataSource.isLive) this.#pendingConfirmation = { text, command };
    else void this.#sendCommand(command);
  }

  #promptForText(label: string, draft: string, onSubmit: (text: string) => unknown): void {
    const input = new Input({ prompt: ` ${label}: ` });
    input.focused = true;
    input.handleInput(`\x1b[200~${draft}\x1b[201~`);
    input.onEscape = () => {
      this.#input = undefined;
    };
    input.onSubmit = (text) => {
      this.#input = undefined;
      onSubmit(text);
    };
    this.#input = input;
  }

  /** Returns whether the command was accepted. */
  async #sendCommand(command: ControlCommand): Promise<boolean> {
    try {
      this.#showMessage(await this.#host.sendControlCommand(command), green);
      return true;
    } catch (error) {
      this.#showMessage(getErrorMessage(error), red);
      return false;
    } finally {
      this.#host.requestRender();
    }
  }

  #showMessage(text: string, style: TextStyle): void {
    this.#message = text
      ? { text: toSingleLine(text, 300), style, expiresAt: Date.now() + MESSAGE_TIMEOUT_MS }
      : undefined;
  }

  #renderFooter(width: number): string[] {
    const message = this.#message;
    const messageLines = message ? wrapText(message.text, width - 2).map((line) => ` ${message.style(line)}`) : [];
    if (this.#input) return [...messageLines, ...this.#input.render(width)];
    if (this.#pendingConfirmation) return [fitToWidth(` ${bold(yellow(this.#pendingConfirmation.text))} y/n`, width)];
    return [...messageLines, renderKeyHints(this.#getKeyHints(), width)];
  }

  #getKeyHints(): KeyHint[] {
    if (this.#isHelpVisible) return [["Esc", "back"]];
    const { isLive, state } = this.#dataSource;
    const steerHint: KeyHint = [
      "s",
      state.todos.get(this.#getSelectedTodoId() ?? "")?.gaveUp?.kind === "blocked" ? "answer" : "steer",
    ];
    const todoHints: KeyHint[] = isLive ? [steerHint, ["x", "kill"], ["r", "retry"]] : [steerHint];
    if (this.#todoScreen)
      return [["Tab", "transcript/diff"], ["/", "search"], ...todoHints, ["?", "help"], ["Esc", "back"]];
    const runHints: KeyHint[] = isLive
      ? [
          ["p", state.isPaused ? "resume" : "pause"],
          ["S", "stop"],
        ]
      : [
          ["←→", "step"],
          ["Space", this.#isPlaying ? "pause" : "replay"],
        ];
    return [["Enter", "view"], ...todoHints, ...runHints, ["d", "diff"], ["/", "filter"], ["?", "help"], ["q", "quit"]];
  }
}
