/** Shows one todo in a scrollable pane, with its body rendered as Markdown. */
import { type ExtensionContext, getMarkdownTheme } from "@earendil-works/pi-coding-agent";
import { Markdown, Text, truncateToWidth } from "@earendil-works/pi-tui";
import { sanitizeText } from "../../orchestrator/system/text.ts";
import type { TodoGraph } from "../../orchestrator/todos/graph.ts";
import { renderTodo } from "../../orchestrator/todos/render.ts";
import type { Todo } from "../../orchestrator/todos/todo.ts";

/** Terminal rows used by the pane's frame and Pi's footer. */
const RESERVED_ROWS = 9;

export function viewTodo(ctx: ExtensionContext, graph: TodoGraph, todo: Todo): Promise<void> {
  return ctx.ui.custom<void>((tui, theme, keybindings, done) => {
    const metadata = new Text(renderTodo(graph, { ...todo, body: "" }), 0, 0);
    const body = new Markdown(sanitizeText(todo.body), 0, 0, getMarkdownTheme());
    const getPageRowCount = (): number => Math.max(3, tui.terminal.rows - RESERVED_ROWS);
    let scrollOffset = 0;
    return {
      capturesViewportInput: true,
      invalidate: (): void => body.invalidate(),
      render: (width: number): string[] => {
        const lines = [...metadata.render(width), "", ...body.render(width)];
        scrollOffset = Math.max(0, Math.min(scrollOffset, lines.length - getPageRowCount()));
        const page = lines.slice(scrollOffset, scrollOffset + getPageRowCount());
        const hint = `Lines ${scrollOffset + 1}-${scrollOffset + page.length} of ${lines.length} · ↑↓ PgUp PgDn scroll · Esc back`;
        const separator = theme.fg("border", "─".repeat(width));
        return [separator, ...page, theme.fg("dim", hint), separator].map((line) => truncateToWidth(line, width));
      },
      handleInput: (data: string): void => {
        if (keybindings.matches(data, "tui.select.up")) scrollOffset--;
        else if (keybindings.matches(data, "tui.select.down")) scrollOffset++;
        else if (keybindings.matches(data, "tui.select.pageUp")) scrollOffset -= getPageRowCount();
        else if (keybindings.matches(data, "tui.select.pageDown")) scrollOffset += getPageRowCount();
        else if (keybindings.matches(data, "tui.select.cancel") || keybindings.matches(data, "tui.select.confirm"))
          done();
        tui.requestRender();
      },
    };
  });
}
