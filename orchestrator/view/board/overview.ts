/** The board's main screen: divides the height among the panels, and tracks the selection. */
import { stripVTControlCharacters } from "node:util";
import { computeRunProgress } from "../status.ts";
import { describeTodoStatus, getOpenTodoCounts } from "../status-text.ts";
import type { BoardDataSource } from "./data-source.ts";
import {
  renderActionItemRows,
  renderChildRows,
  renderChildTableHeader,
  renderEventRow,
  renderHeaderRows,
  renderServerRows,
  renderTodoRow,
  WIDE_LAYOUT_MIN_COLUMNS,
} from "./rows.ts";
import { dim, fitToHeight, fitToWidth, inverse, renderDivider } from "./styles.ts";

/** A scrollable list of todos. Only the visible items are rendered. */
interface Panel {
  readonly title: "Needs you" | "Children" | "Todos";
  readonly items: readonly PanelItem[];
}

interface PanelItem {
  readonly id: string;
  render(width: number): string[];
}

const MAX_SERVER_ROWS = 4;
const MIN_TREE_ROWS = 5;
const MIN_PREVIEW_ROWS = 12;
/** At this terminal height or more, a blank line separates the panels. */
const MIN_ROWS_FOR_PANEL_GAP = 30;
const MAX_ACTION_ITEM_ROWS = 3;
const MARGIN_COLUMNS = 3;

export class OverviewScreen {
  #filter = "";
  readonly #dataSource: BoardDataSource;
  /** If undefined, the first item is selected. */
  #selection: { readonly panel: Panel["title"]; readonly id: string } | undefined;
  readonly #scrollOffsets = new Map<Panel["title"], number>();
  #isWide = false;
  #pageSize = 1;

  constructor(dataSource: BoardDataSource, selectedTodoId: string | undefined) {
    this.#dataSource = dataSource;
    this.#selection = selectedTodoId === undefined ? undefined : { panel: "Todos", id: selectedTodoId };
  }

  get filter(): string {
    return this.#filter;
  }

  /** Shows only the todos whose id, title or status contains `text`, and selects the first match. */
  setFilter(text: string): void {
    if (text) this.#selection = undefined;
    this.#filter = text;
  }

  get selectedTodoId(): string | undefined {
    const { panel, index } = this.#findSelection(this.#buildPanels());
    return panel?.items[index]?.id;
  }

  /** Moves the selection. All panels are treated as one continuous list. */
  moveSelection(itemCount: number, pageCount = 0): void {
    const panels = this.#buildPanels();
    const { panel, index } = this.#findSelection(panels);
    const positions = panels.flatMap(({ title, items }) => items.map(({ id }) => ({ panel: title, id })));
    const targetIndex =
      positions.findIndex((position) => position.panel === panel?.title) +
      index +
      itemCount +
      pageCount * this.#pageSize;
    this.#selection = positions[Math.max(0, Math.min(positions.length - 1, targetIndex))];
  }

  selectNextPanel(): void {
    const panels = this.#buildPanels().filter(({ items }) => items.length > 0);
    const { panel } = this.#findSelection(panels);
    const nextPanel = panels[(panels.findIndex(({ title }) => title === panel?.title) + 1) % panels.length];
    const item = nextPanel?.items[nextPanel.title === "Todos" ? this.#findFirstOpenIndex(nextPanel) : 0];
    if (nextPanel && item) this.#selection = { panel: nextPanel.title, id: item.id };
  }

  /** In the wide layout, the rows that the todo tree does not need are filled by `renderPreview`. */
  render(width: number, height: number, renderPreview: (todoId: string, rowCount: number) => string[]): string[] {
    const dataSource = this.#dataSource;
    this.#isWide = width >= WIDE_LAYOUT_MIN_COLUMNS;
    const panels = this.#buildPanels();
    const [actionItemPanel, childPanel, todoPanel] = panels;
    const selection = this.#findSelection(panels);
    const renderPanel = (panel: Panel, columnCount: number, rowCount: number, heading?: string): string[] =>
      this.#renderPanel(panel, selection.panel === panel ? selection.index : undefined, columnCount, rowCount, heading);

    const serverRows = renderServerRows(dataSource, width).slice(0, MAX_SERVER_ROWS);
    const gap = height >= MIN_ROWS_FOR_PANEL_GAP ? [""] : [];
    const lines = [...renderHeaderRows(dataSource, width), ...gap];
    if (serverRows.length > 0) lines.push(renderDivider("Servers", width), ...serverRows, ...gap);
    if (actionItemPanel.items.length > 0)
      lines.push(
        ...renderPanel(actionItemPanel, width, Math.max(1 + MAX_ACTION_ITEM_ROWS, Math.floor(height / 5))),
        ...gap,
      );
    if (childPanel.items.length > 0) {
      const heading = this.#isWide
        ? renderChildTableHeader(dataSource.activity?.children ?? [], width - MARGIN_COLUMNS)
        : undefined;
      const availableRows = Math.min(Math.ceil(height * 0.4), height - lines.length - MIN_TREE_ROWS);
      lines.push(...renderPanel(childPanel, width, Math.max(3, availableRows), heading), ...gap);
    }

    const todoId = selection.panel?.items[selection.index]?.id;
    const spareRows = height - lines.length - Math.max(todoPanel.items.length + 1, MIN_PREVIEW_ROWS);
    const previewLines =
      this.#isWide && todoId && spareRows > MIN_PREVIEW_ROWS ? ["", ...renderPreview(todoId, spareRows - 1)] : [];
    const remainingRows = height - lines.length - previewLines.length;
    const renderEvents = (columnCount: number, rowCount: number): string[] =>
      rowCount < 2
        ? []
        : [
            renderDivider("Events", columnCount),
            ...dataSource.getRecentEventLines(rowCount - 1).map((eventLine) => renderEventRow(eventLine, columnCount)),
          ];
    if (!this.#isWide) {
      const eventRowCount = remainingRows < MIN_TREE_ROWS + 2 ? 0 : Math.max(2, Math.floor(remainingRows / 3));
      lines.push(...renderPanel(todoPanel, width, remainingRows - eventRowCount));
      return fitToHeight([...lines, ...renderEvents(width, height - lines.length)], height);
    }
    const columnCount = Math.floor(width * 0.55);
    const eventLines = renderEvents(width - columnCount - 1, remainingRows);
    const sideBySideLines = fitToHeight(renderPanel(todoPanel, columnCount, remainingRows), remainingRows).map(
      (line, rowIndex) => `${fitToWidth(line, columnCount)} ${eventLines[rowIndex] ?? ""}`,
    );
    return fitToHeight([...lines, ...sideBySideLines, ...previewLines], height);
  }

  #buildPanels(): readonly [Panel, Panel, Panel] {
    const dataSource = this.#dataSource;
    const { actionItems, tree } = dataSource.aggregates;
    const children = dataSource.activity?.children ?? [];
    const query = this.filter.toLowerCase().replace(/^todo-/, "");
    const matchingEntries = tree.filter(({ todo }) => {
      const { id, title } = todo.summary;
      return !query || `${id} ${title} ${describeTodoStatus(dataSource.state, todo)}`.toLowerCase().includes(query);
    });
    return [
      {
        title: "Needs you",
        items: actionItems.map((actionItem) => ({
          id: actionItem.todo,
          render: (width) => renderActionItemRows(actionItem, width, MAX_ACTION_ITEM_ROWS),
        })),
      },
      {
        title: "Children",
        items: children.map((child) => ({
          id: child.todo,
          render: (width) => renderChildRows(dataSource, child, children, width, this.#isWide),
        })),
      },
      {
        title: "Todos",
        items: matchingEntries.map(({ todo, depth }) => ({
          id: todo.summary.id,
          render: (width) => [renderTodoRow(dataSource, todo, depth, width)],
        })),
      },
    ];
  }

  /**
   * If the selected todo is no longer in its panel, finds it in another, so that a key press does not act on a
   * different todo.
   */
  #findSelection(panels: readonly Panel[]): { panel: Panel | undefined; index: number } {
    const preferredPanels = panels.filter(({ title }) => title === this.#selection?.panel);
    for (const panel of [...preferredPanels, ...panels]) {
      const index = panel.items.findIndex(({ id }) => id === this.#selection?.id);
      if (index >= 0) return { panel, index };
    }
    const candidates = this.filter ? panels.slice(-1) : panels;
    return { panel: candidates.find(({ items }) => items.length > 0), index: 0 };
  }

  /** Returns at most `height` lines, scrolled so that the item at `selectedIndex` is visible. */
  #renderPanel(
    panel: Panel,
    selectedIndex: number | undefined,
    width: number,
    height: number,
    heading?: string,
  ): string[] {
    const { title, items } = panel;
    const availableRows = height - (heading ? 2 : 1);
    const renderedItems = new Map<number, string[]>();
    const getItemLines = (index: number): string[] =>
      renderedItems.getOrInsertComputed(index, () => items[index]?.render(width - MARGIN_COLUMNS) ?? []);
    const findMinScrollOffset = (lastIndex: number): number => {
      let scrollOffset = lastIndex;
      let rowCount = getItemLines(lastIndex).length;
      while (scrollOffset > 0 && rowCount + getItemLines(scrollOffset - 1).length <= availableRows) {
        scrollOffset--;
        rowCount += getItemLines(scrollOffset).length;
      }
      return scrollOffset;
    };
    const defaultOffset = title === "Todos" ? Math.max(0, this.#findFirstOpenIndex(panel) - 1) : 0;
    let scrollOffset =
      selectedIndex === undefined
        ? defaultOffset
        : Math.min(selectedIndex, Math.max(this.#scrollOffsets.get(title) ?? 0, findMinScrollOffset(selectedIndex)));
    if (scrollOffset > 0 && items.length - scrollOffset < availableRows)
      scrollOffset = Math.min(scrollOffset, findMinScrollOffset(items.length - 1));
    this.#scrollOffsets.set(title, scrollOffset);

    const lines: string[] = [];
    let endIndex = scrollOffset;
    for (
      ;
      endIndex < items.length &&
      (endIndex === scrollOffset || lines.length + getItemLines(endIndex).length <= availableRows);
      endIndex++
    ) {
      const [firstLine = "", ...otherLines] = getItemLines(endIndex).map((line) =>
        fitToWidth(line, width - MARGIN_COLUMNS),
      );
      const isSelected = endIndex === selectedIndex;
      lines.push(
        isSelected ? inverse(`▸ ${stripVTControlCharacters(firstLine)} `) : `  ${firstLine}`,
        ...otherLines.map((line) => `  ${line}`),
      );
    }
    if (selectedIndex !== undefined) this.#pageSize = Math.max(1, endIndex - scrollOffset - 1);
    const range = endIndex - scrollOffset < items.length ? `${scrollOffset + 1}-${endIndex} of ${items.length}` : "";
    const caption = [title === "Todos" && this.#formatTreeCaption(), range].filter(Boolean).join(" · ");
    const body = items.length > 0 ? lines : [dim("  No todo matches.")];
    return [renderDivider(title, width, caption), ...(heading ? [`  ${heading}`] : []), ...body].slice(
      0,
      Math.max(0, height),
    );
  }

  #formatTreeCaption(): string {
    if (this.filter) return `matching "${this.filter}"`;
    const { state, aggregates, now } = this.#dataSource;
    const counts = this.#isWide ? [] : getOpenTodoCounts(computeRunProgress(state, aggregates.counts, now)).slice(0, 4);
    return counts.map(({ text }) => text).join(", ");
  }

  /**
   * Returns the index of the first active todo, or else of the first open leaf. A long tree scrolls there by default.
   */
  #findFirstOpenIndex({ items }: Panel): number {
    const { state } = this.#dataSource;
    const activeIndex = items.findIndex(({ id }) => state.todos.get(id)?.stage);
    const isOpenLeaf = ({ id }: PanelItem): boolean =>
      !state.todos.get(id)?.summary.isClosed && state.getChildren(id).length === 0;
    return Math.max(0, activeIndex >= 0 ? activeIndex : items.findIndex(isOpenLeaf));
  }
}
