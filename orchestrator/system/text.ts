/** Sanitizes, truncates, formats and quotes text from users and models. */
import { stripVTControlCharacters } from "node:util";

/** Removes escape sequences, control characters and bidirectional overrides. Keeps newlines and tabs. */
export function sanitizeText(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}

/** Sanitizes `text`, collapses its whitespace and truncates it to `maxChars`. */
export function toSingleLine(text: string, maxChars: number = Number.POSITIVE_INFINITY): string {
  const line = sanitizeText(text).replace(/\s+/g, " ").trim();
  return line.length <= maxChars ? line : `${line.slice(0, maxChars - 1).toWellFormed()}…`;
}

/** Keeps `maxChars` from the two ends of `text`: a log has its first error near the start and its result at the end. */
export function truncateMiddle(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const headChars = Math.floor(maxChars * 0.4);
  const tail = text.slice(text.length - (maxChars - headChars));
  return `${text.slice(0, headChars)}\n[… ${text.length - maxChars} characters left out …]\n${tail}`.toWellFormed();
}

/** `formatCount(2, "todo")` returns "2 todos". */
export function formatCount(count: number, noun: string, plural: string = `${noun}s`): string {
  // `toLocaleString` is avoided below 1000, because loading ICU number formats takes a sixth of `pi-swarm status`.
  return `${count < 1000 ? count : count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

/** Joins the first `maxItems` items, and appends the count of the remainder. */
export function formatList(items: readonly string[], maxItems: number = 8): string {
  const joinedItems = items.slice(0, maxItems).join(", ");
  return items.length > maxItems ? `${joinedItems} and ${items.length - maxItems} more` : joinedItems;
}

/** Quotes `argument` for a POSIX shell, unless it contains only safe characters. */
export function quoteShellArgument(argument: string): string {
  return /^[\w@%+=:,./-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
}
