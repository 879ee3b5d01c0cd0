/** Renders the board's help screen and the key hints in its footer. */

import type { RunState } from "../../journal/run-state.ts";
import { toSingleLine } from "../../system/text.ts";
import { formatConfigLabel } from "../format.ts";
import { bold, dim, getMaxWidth, renderDivider, TODO_STATUS_STYLES, wrapText } from "./styles.ts";

export type KeyHint = readonly [key: string, description: string];

const KEY_HINTS: readonly KeyHint[] = [
  ["↑ ↓ j k", "move or scroll; also PgUp, PgDn, g and G"],
  ["Enter  d", "open the todo's transcript, or its diff"],
  ["Tab", "next panel; in a todo, switch between transcript and diff"],
  ["/", "filter the todos; in a todo, search, then n and N"],
  ["s", "steer the todo's child, or answer its question"],
  ["x  r", "kill the todo's child, or restart the todo"],
  ["p  S", "pause or resume the run, or stop it"],
  ["← →  Space", "step through a run that has ended, or play it"],
  ["Esc  q", "go back; q closes the board, and the run continues"],
];

export function renderHelp({ start }: RunState, width: number): string[] {
  const legend = Object.entries(TODO_STATUS_STYLES).map(([status, { symbol, style }]) => `${style(symbol)} ${status}`);
  const configLines = (start?.terms ?? []).flatMap(({ name, text }) =>
    wrapText(toSingleLine(text), width - 15).map(
      (line, index) => `  ${bold((index === 0 ? toSingleLine(formatConfigLabel(name), 11) : "").padEnd(12))}${line}`,
    ),
  );
  return [
    renderDivider("Keys", width),
    ...KEY_HINTS.map(([key, description]) => `  ${bold(key.padEnd(12))}${description}`),
    renderDivider("Symbols", width),
    `  ${legend.join(" ")}`,
    renderDivider("This run", width),
    ...configLines,
  ];
}

/** Drops hints from the right until the line fits in `width`, but always keeps the last two. */
export function renderKeyHints(hints: readonly KeyHint[], width: number): string {
  const line = ` ${hints.map(([key, description]) => `${bold(key)} ${dim(description)}`).join("  ")}`;
  return getMaxWidth([line]) <= width || hints.length <= 2 ? line : renderKeyHints(hints.toSpliced(-3, 1), width);
}
