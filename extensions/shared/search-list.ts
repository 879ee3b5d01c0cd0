/** A terminal dialog with a search field above a list that is filtered by the query. */
import { type ExtensionContext, getSelectListTheme } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, type SelectItem, SelectList, truncateToWidth } from "@earendil-works/pi-tui";

export interface SearchListOptions {
  readonly title: string;
  readonly hint: string;
  readonly getItems: (query: string) => SelectItem[];
  /** Keys that submit the dialog, in addition to Enter. */
  readonly submitKeys?: readonly KeyId[];
  /** The query and selection to restore from a previous dialog. */
  readonly initialState?: Omit<SearchResult, "key">;
}

export interface SearchResult {
  readonly key: KeyId;
  readonly query: string;
  /** The selected item's value, or undefined if no item matches the query. */
  readonly value: string | undefined;
}

const MAX_VISIBLE_ROWS = 15;
/** Terminal rows used by the dialog's frame and Pi's footer. */
const RESERVED_ROWS = 10;

/** Resolves to undefined if the user cancels. */
export function showSearchList(ctx: ExtensionContext, options: SearchListOptions): Promise<SearchResult | undefined> {
  const { title, hint, getItems, submitKeys = [], initialState } = options;
  return ctx.ui.custom<SearchResult | undefined>(
    (tui, theme, keybindings, done) => {
      const input = new Input({ placeholder: "Type to search", placeholderStyle: (text) => theme.fg("dim", text) });
      // Use handleInput(), because setValue() leaves the cursor before the text.
      if (initialState?.query) input.handleInput(initialState.query);
      const createList = (selectedValue?: string): SelectList => {
        const items = getItems(input.getValue());
        const rowCount = Math.max(3, Math.min(MAX_VISIBLE_ROWS, tui.terminal.rows - RESERVED_ROWS));
        const renderNoMatch = (): string => theme.fg("muted", "  Nothing matches");
        const selectList = new SelectList(items, rowCount, { ...getSelectListTheme(), noMatch: renderNoMatch });
        selectList.setSelectedIndex(items.findIndex(({ value }) => value === selectedValue));
        return selectList;
      };
      let list = createList(initialState?.value);

      return {
        capturesViewportInput: true,
        get focused(): boolean {
          return input.focused;
        },
        set focused(isFocused: boolean) {
          input.focused = isFocused;
        },
        invalidate: (): void => list.invalidate(),
        render: (width: number): string[] => {
          const separator = theme.fg("border", "─".repeat(width));
          const heading = theme.bold(theme.fg("accent", title));
          const lines = [
            separator,
            heading,
            ...input.render(width),
            ...list.render(width),
            theme.fg("dim", hint),
            separator,
          ];
          return lines.map((line) => truncateToWidth(line, width));
        },
        handleInput: (data: string): void => {
          const query = input.getValue();
          const value = list.getSelectedItem()?.value;
          const key = keybindings.matches(data, "tui.select.confirm")
            ? "enter"
            : submitKeys.find((id) => matchesKey(data, id));
          const navigationBindings = (["up", "down", "pageUp", "pageDown"] as const).map(
            (direction) => `tui.select.${direction}` as const,
          );
          if (key !== undefined) done({ key, query, value });
          else if (keybindings.matches(data, "tui.select.cancel")) done(undefined);
          else if (navigationBindings.some((binding) => keybindings.matches(data, binding))) list.handleInput(data);
          else input.handleInput(data);
          if (input.getValue() !== query) list = createList();
          tui.requestRender();
        },
      };
    },
    { blocked: { kind: "question", message: title } },
  );
}
