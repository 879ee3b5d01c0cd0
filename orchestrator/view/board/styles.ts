/** Text styles and layout functions for the board. Widths are in terminal columns. Text must already be sanitized. */
import { styleText } from "node:util";
import { truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { TodoStatus } from "../../journal/run-state.ts";

export type TextStyle = (text: string) => string;

const hasColor = !process.env.NO_COLOR;

export const plain: TextStyle = (text) => text;
export const bold = createTextStyle("bold");
export const dim = createTextStyle("dim");
export const inverse = createTextStyle("inverse");
export const red = hasColor ? createTextStyle("red") : plain;
export const green = hasColor ? createTextStyle("green") : plain;
export const yellow = hasColor ? createTextStyle("yellow") : plain;
export const cyan = hasColor ? createTextStyle("cyan") : plain;
export const magenta = hasColor ? createTextStyle("magenta") : plain;

/** Each status has a distinct symbol, so that it can be identified without color. */
export const TODO_STATUS_STYLES: Readonly<Record<TodoStatus, { readonly symbol: string; readonly style: TextStyle }>> =
  {
    closed: { symbol: "✓", style: green },
    failed: { symbol: "✗", style: red },
    blocked: { symbol: "?", style: yellow },
    working: { symbol: "●", style: cyan },
    landing: { symbol: "↓", style: magenta },
    ready: { symbol: "○", style: plain },
    waiting: { symbol: "·", style: dim },
    held: { symbol: "=", style: dim },
  };

/** Pads or truncates `text` to exactly `width` columns. */
export function fitToWidth(text: string, width: number): string {
  const paddingWidth = width - visibleWidth(text);
  return paddingWidth >= 0 ? text + " ".repeat(paddingWidth) : truncateToWidth(text, Math.max(0, width), "…", true);
}

/** If both do not fit in `width`, `left` is truncated. */
export function alignLeftAndRight(left: string, right: string, width: number): string {
  return fitToWidth(`${fitToWidth(left, Math.max(0, width - visibleWidth(right) - 2))}  ${right}`, width);
}

export function getMaxWidth(texts: readonly string[]): number {
  return texts.reduce((maxWidth, text) => Math.max(maxWidth, visibleWidth(text)), 0);
}

export function renderDivider(title: string, width: number, caption = ""): string {
  const left = `${dim("──")} ${bold(title)} `;
  const right = caption && ` ${caption} ──`;
  return fitToWidth(left + dim("─".repeat(Math.max(0, width - visibleWidth(left + right))) + right), width);
}

export function renderProgressBar(ratio: number, width: number, style: TextStyle): string {
  const filledWidth = Math.round(Math.min(1, ratio || 0) * width);
  return style("━".repeat(filledWidth)) + dim("─".repeat(width - filledWidth));
}

export function wrapText(text: string, width: number): string[] {
  return text
    .replaceAll("\t", "    ")
    .split("\n")
    .flatMap((line) => (visibleWidth(line) <= width ? line : wrapTextWithAnsi(line, Math.max(2, width))));
}

/** Pads or truncates `lines` to exactly `height` lines. */
export function fitToHeight(lines: readonly string[], height: number): string[] {
  return Array.from({ length: Math.max(0, height) }, (_, rowIndex) => lines[rowIndex] ?? "");
}

function createTextStyle(style: Parameters<typeof styleText>[0]): TextStyle {
  const [startSequence, endSequence] = styleText(style, " ", { validateStream: false }).split(" ");
  return (text) => text && `${startSequence}${text}${endSequence}`;
}
