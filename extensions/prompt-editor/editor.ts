/** Renders the mode name on the editor's border. Wraps the installed editor, so another extension's editor works. */
import { CustomEditor, type ExtensionContext, type Theme, type ThemeColor } from "@earendil-works/pi-coding-agent";
import { type EditorComponent, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";

export interface ModeBadge {
  readonly name: string;
  /** A theme color token. With any other value, the border keeps the color of the thinking level. */
  readonly color: string | undefined;
}

export interface ModeEditor {
  showBadge(badge: ModeBadge): void;
  /** Adds the prompts of earlier sessions to the editor's history, before those of the current session. */
  loadPromptHistory(sessionManager: ExtensionContext["sessionManager"], cwd: string): Promise<void>;
}

/** Columns at the left of the border that are reserved for Pi's status. */
const RESERVED_COLUMNS = 12;

export function installEditor(ui: ExtensionContext["ui"]): ModeEditor {
  const createBaseEditor = ui.getEditorComponent();
  let badge: ModeBadge | undefined;
  let activeEditor: { readonly editor: EditorComponent; readonly requestRender: () => void } | undefined;

  ui.setEditorComponent((tui, theme, keybindings) => {
    const editor =
      createBaseEditor?.(tui, theme, keybindings) ??
      new CustomEditor(tui, theme, keybindings, { embedWorkingStatus: true });
    const renderBase = editor.render.bind(editor);
    editor.render = (width) =>
      badge ? renderWithBadge(editor, renderBase, width, badge, ui.theme) : renderBase(width);
    activeEditor = { editor, requestRender: () => tui.requestRender() };
    return editor;
  });

  return {
    showBadge: (newBadge) => {
      badge = newBadge;
      activeEditor?.requestRender();
    },
    loadPromptHistory: async (sessionManager, cwd) => {
      const { readPromptHistory } = await import("./history.ts");
      for (const prompt of await readPromptHistory(sessionManager, cwd)) activeEditor?.editor.addToHistory?.(prompt);
    },
  };
}

function renderWithBadge(
  editor: EditorComponent,
  renderBase: (width: number) => readonly string[],
  width: number,
  { name, color }: ModeBadge,
  theme: Theme,
): string[] {
  const originalStyle = editor.borderColor;
  // The border color of a `!` shell command is a warning, so it takes precedence over the mode's color.
  const borderStyle =
    (editor.getText().trimStart().startsWith("!") ? undefined : createColorStyle(theme, color)) ?? originalStyle;
  editor.borderColor = borderStyle;
  const [border = "", ...remainingLines] = renderBase(width);
  editor.borderColor = originalStyle;
  const badgeText = ` ${name} ──`;
  const borderWidth = width - visibleWidth(badgeText);
  if (borderWidth < RESERVED_COLUMNS) return [border, ...remainingLines];
  return [truncateToWidth(border, borderWidth, "", true) + (borderStyle?.(badgeText) ?? badgeText), ...remainingLines];
}

function createColorStyle(theme: Theme, color: string | undefined): ((text: string) => string) | undefined {
  try {
    theme.getFgAnsi(color as ThemeColor);
    return (text) => theme.fg(color as ThemeColor, text);
  } catch {
    return undefined;
  }
}
