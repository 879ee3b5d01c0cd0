/** Parses JSON in model output. Truncated JSON is never completed, because that could write a partial file. */
import { parseJson } from "../../system/lines.ts";

const STRING_OR_BRACKET = /"(?:[^"\\]|\\[\s\S])*"|["[\]{}]/g;

/** Parses `text`, accepting raw line breaks and tabs inside strings. Returns undefined for invalid JSON. */
export function parseLenientJson(text: string): unknown {
  const escapeControls = (token: string): string =>
    token.replace(/[\n\r\t]/g, (char) => JSON.stringify(char).slice(1, -1));
  return parseJson(text.replace(STRING_OR_BRACKET, escapeControls));
}

/** Parses the object or array that opens at `start`. `end` is the offset after its closing bracket. */
export function readJsonAt(text: string, start: number): { readonly value: unknown; readonly end: number } | undefined {
  let depth = 0;
  for (const { 0: token, index } of text.slice(start).matchAll(STRING_OR_BRACKET)) {
    if (token === '"') return undefined;
    if (token === "{" || token === "[") depth++;
    if (token !== "}" && token !== "]") continue;
    depth--;
    if (depth === 0) {
      const end = start + index + 1;
      const value = parseLenientJson(text.slice(start, end));
      return value === undefined ? undefined : { value, end };
    }
  }
  return undefined;
}

/** Parses the first JSON object in `text`, ignoring any prose or code fence around it. */
export function parseJsonReply(text: string): unknown {
  return readJsonAt(text, Math.max(0, text.indexOf("{")))?.value;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
