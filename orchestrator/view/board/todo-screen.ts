/** The board's detail screen: one todo's transcript or diff, with scrolling and search. */
import { getErrorMessage } from "../../system/errors.ts";
import { sanitizeText, toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import { readTodoDiff } from "../diff.ts";
import { formatTimeOfDay } from "../format.ts";
import { describeActivityPhase, describeTodoStatus } from "../status-text.ts";
import { formatLogHeading, type LogEntry, TodoLog } from "../todo-log.ts";
import type { BoardDataSource } from "./data-source.ts";
import {
  alignLeftAndRight,
  bold,
  cyan,
  dim,
  fitToHeight,
  green,
  inverse,
  magenta,
  plain,
  red,
  renderDivider,
  type TextStyle,
  TODO_STATUS_STYLES,
  wrapText,
  yellow,
} from "./styles.ts";

/** The text is stored without escape sequences, so that it can be searched. */
interface StyledLine {
  readonly text: string;
  readonly style: TextStyle;
}

type Tab = "Transcript" | "Diff";

const HEADER_ROWS = 2;
const DIFF_REFRESH_INTERVAL_MS = 2000;
const HEADING_STYLES: Readonly<Record<LogEntry["kind"], TextStyle>> = {
  prompt: yellow,
  thinking: dim,
  text: bold,
  call: cyan,
  result: dim,
  error: red,
  check: green,
  event: magenta,
};

export class TodoScreen {
  readonly todoId: string;
  readonly #dataSource: BoardDataSource;
  readonly #checkout: string;
  readonly #todoLog: TodoLog;
  #logEntries: readonly LogEntry[] = [];
  #readEventCount = 0;
  #diff = { source: "", text: "Reading the diff…" };
  #diffDueAt = 0;
  #tab: Tab = "Transcript";
  /** An offset of Infinity follows the end of the content. */
  readonly #scrollOffsets: Record<Tab, number> = { Transcript: Number.POSITIVE_INFINITY, Diff: 0 };
  #query: RegExp | undefined;
  #matchRowIndex = -1;
  #width = 80;
  #visibleRowCount = 1;
  #wrappedLineCache = new WeakMap<object, StyledLine[]>();

  constructor(dataSource: BoardDataSource, checkout: string, todoId: string) {
    this.todoId = todoId;
    this.#dataSource = dataSource;
    this.#checkout = checkout;
    this.#todoLog = new TodoLog(todoId, dataSource.state);
    this.readNewEvents();
  }

  readNewEvents(): void {
    const newEntries = this.#todoLog.readNewEvents(this.#dataSource.events.slice(this.#readEventCount));
    this.#readEventCount = this.#dataSource.events.length;
    if (newEntries.length > 0) this.#logEntries = [...this.#logEntries, ...newEntries].sort((a, b) => a.at - b.at);
  }

  /** Reads the diff if the Diff tab is active and `DIFF_REFRESH_INTERVAL_MS` has elapsed. Never rejects. */
  async readDiff(): Promise<void> {
    const todo = this.#dataSource.state.todos.get(this.todoId);
    if (this.#tab !== "Diff" || todo === undefined || Date.now() < this.#diffDueAt) return;
    this.#diffDueAt = Number.POSITIVE_INFINITY;
    const createErrorDiff = (error: unknown): { source: string; text: string } => ({
      source: "",
      text: toSingleLine(getErrorMessage(error)),
    });
    const diff = (await readTodoDiff(this.#checkout, todo).catch(createErrorDiff)) ?? {
      source: "",
      text: "No changes.",
    };
    if (diff.text !== this.#diff.text || diff.source !== this.#diff.source) this.#diff = diff;
    this.#diffDueAt = Date.now() + DIFF_REFRESH_INTERVAL_MS;
  }

  switchTab(): void {
    this.#tab = this.#tab === "Diff" ? "Transcript" : "Diff";
    this.#matchRowIndex = -1;
  }

  scrollBy(rowCount: number, pageCount = 0): void {
    const lines = this.#getLines();
    const scrollOffset = Math.max(
      0,
      this.#getScrollOffset(lines) + rowCount + pageCount * Math.max(1, this.#visibleRowCount - 1),
    );
    const shouldFollow = this.#tab === "Transcript" && scrollOffset >= lines.length - this.#visibleRowCount;
    this.#scrollOffsets[this.#tab] = shouldFollow ? Number.POSITIVE_INFINITY : scrollOffset;
    this.#matchRowIndex = -1;
  }

  /** Sets the query, scrolls to the next match, and returns the message for the footer. */
  searchText(text: string): string {
    this.#query = text ? new RegExp(`(${RegExp.escape(text)})`, "i") : undefined;
    this.#matchRowIndex = -1;
    return this.findNextMatch(1);
  }

  findNextMatch(direction: 1 | -1): string {
    if (this.#query === undefined) return "";
    const lines = this.#getLines();
    const matchIndexes = lines.flatMap(({ text }, rowIndex) => (this.#query?.test(text) ? rowIndex : []));
    const startIndex = this.#matchRowIndex >= 0 ? this.#matchRowIndex : this.#getScrollOffset(lines) - 1;
    const rowIndex =
      direction > 0
        ? (matchIndexes.find((index) => index > startIndex) ?? matchIndexes[0])
        : (matchIndexes.findLast((index) => index < startIndex) ?? matchIndexes.at(-1));
    if (rowIndex === undefined) return "No match.";
    this.#matchRowIndex = rowIndex;
    this.#scrollOffsets[this.#tab] = Math.max(0, rowIndex - Math.floor(this.#visibleRowCount / 3));
    return `Match ${matchIndexes.indexOf(rowIndex) + 1} of ${matchIndexes.length}. n goes to the next, and N to the previous.`;
  }

  render(width: number, height: number): string[] {
    if (width !== this.#width) this.#wrappedLineCache = new WeakMap();
    this.#width = width;
    this.#visibleRowCount = height - HEADER_ROWS;
    const { state } = this.#dataSource;
    const todo = state.todos.get(this.todoId);
    const statusText = todo
      ? TODO_STATUS_STYLES[state.getStatus(todo)].style(
          toSingleLine(describeTodoStatus(state, todo), Math.floor(width / 3)),
        )
      : "";
    const lines = this.#getLines();
    const scrollOffset = this.#getScrollOffset(lines);
    const visibleLines = lines.slice(scrollOffset, scrollOffset + this.#visibleRowCount);
    const range = `${Math.min(scrollOffset + 1, lines.length)}-${scrollOffset + visibleLines.length} of ${lines.length}`;
    const title = this.#tab === "Diff" && this.#diff.source ? `Diff, ${this.#diff.source}` : this.#tab;
    const headerLines = [
      alignLeftAndRight(
        ` ${dim(formatTodoId(this.todoId))} ${bold(toSingleLine(todo?.summary.title ?? "", width))}`,
        `${statusText} `,
        width,
      ),
      renderDivider(title, width, range),
    ];
    return fitToHeight(
      [
        ...headerLines,
        ...visibleLines.map(
          (line, rowIndex) => (scrollOffset + rowIndex === this.#matchRowIndex ? "▸" : " ") + this.#renderLine(line),
        ),
      ],
      height,
    );
  }

  #renderLine({ text, style }: StyledLine): string {
    const parts = this.#query ? text.split(this.#query) : [text];
    return parts.map((part, index) => (index % 2 === 1 ? inverse(part) : style(part))).join("");
  }

  #getScrollOffset(lines: readonly StyledLine[]): number {
    return Math.max(0, Math.min(this.#scrollOffsets[this.#tab], lines.length - this.#visibleRowCount));
  }

  #getLines(): StyledLine[] {
    const dataSource = this.#dataSource;
    const width = this.#width - 2;
    if (this.#tab === "Diff") return this.#getCachedLines(this.#diff, () => layOutDiff(this.#diff.text, width));
    const maxTimestamp = dataSource.isReplaying ? dataSource.state.estimator.lastEventAt : Number.POSITIVE_INFINITY;
    const logLines = this.#logEntries.flatMap((entry) =>
      entry.at > maxTimestamp ? [] : this.#getCachedLines(entry, () => layOutLogEntry(entry, width)),
    );
    const child = dataSource.activity?.children.find(({ todo }) => todo === this.todoId);
    if (child === undefined)
      return logLines.length > 0 ? logLines : [{ text: "This todo has no attempts.", style: dim }];
    const heading = `${formatTimeOfDay(child.sinceAt)} ${describeActivityPhase(child.doing)}…`;
    return logLines.concat(layOutTextBlock(heading, cyan, sanitizeText(child.text).trim(), plain, width));
  }

  #getCachedLines(cacheKey: object, computeLines: () => StyledLine[]): StyledLine[] {
    const lines = this.#wrappedLineCache.get(cacheKey) ?? computeLines();
    this.#wrappedLineCache.set(cacheKey, lines);
    return lines;
  }
}

function layOutLogEntry(entry: LogEntry, width: number): StyledLine[] {
  const { at, kind, text, isError } = entry;
  const isSecondary = kind === "thinking" || (kind === "result" && !isError);
  return layOutTextBlock(
    `${formatTimeOfDay(at)} ${formatLogHeading(entry)}`,
    isError ? red : HEADING_STYLES[kind],
    text,
    isSecondary ? dim : plain,
    width,
  );
}

function layOutTextBlock(
  heading: string,
  headingStyle: TextStyle,
  body: string,
  style: TextStyle,
  width: number,
): StyledLine[] {
  return [
    ...wrapText(heading, width).map((text) => ({ text, style: headingStyle })),
    ...(body ? wrapText(body, width - 4) : []).map((text) => ({ text: `    ${text}`, style })),
  ];
}

function layOutDiff(diff: string, width: number): StyledLine[] {
  const stylesByPattern: readonly [RegExp, TextStyle][] = [
    [/^(diff |index |new file|deleted file|--- [a/]|\+\+\+ [b/])/, bold],
    [/^@@/, cyan],
    [/^\+/, green],
    [/^-/, red],
  ];
  return diff.split("\n").flatMap((line) => {
    const style = stylesByPattern.find(([pattern]) => pattern.test(line))?.[1] ?? plain;
    return wrapText(line, width).map((text) => ({ text, style }));
  });
}
