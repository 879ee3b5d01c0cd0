/** Detects a reply that will not end: repetitive text, or an unbounded list of tool calls. */
import { deflateRawSync } from "node:zlib";

/** A file may be legitimately repetitive, so the threshold for a call's arguments is much higher than for text. */
const MIN_REPEATED_CHARS = { text: 3000, call: 60_000 };
const MIN_REPEAT_COUNT = 4;
const SUFFIX_CHARS = 200;
const MAX_CANDIDATE_PERIODS = 20;
/** In 831 source files, no window of this length compressed by more than 8. A recorded runaway compresses by 27 or more. */
const ENTROPY_WINDOW_CHARS = 1500;
const MAX_COMPRESSION_RATIO = 20;
/** The limit on consecutive calls that differ only in their numbers. */
const MAX_SIMILAR_CALLS = 12;
const MAX_CALLS = 100;

/** Matches a number, or captures an argument in which a different number means different work. */
const NUMBER_OR_SUBJECT = /\d+|("(?:path|oldText|command)": ?"(?:[^"\\]|\\.)*"|<parameter=path>[^<]*)/g;
const CHECK_INTERVAL_CHARS = 500;
const MAX_RETAINED_CHARS = 100_000;
const TEXT_CALL_OPENING = /<tool_call>|<function=|\[TOOL_CALLS\]/;

/** Monitors one reply as it streams. */
export class ReplyMonitor {
  charCount = 0;
  #checkedCharCount = 0;
  #tail = "";
  /** The arguments of each native call so far. */
  readonly #calls: string[] = [];

  /** `type` is that of Pi's stream event. Returns the kind of repetition once it is detected. */
  addDelta(type: string, delta: string): "text" | "calls" | undefined {
    if (type === "toolcall_start") {
      if (isExcessiveCallList(this.#calls)) return "calls";
      this.#calls.push("");
    }
    const isCall = type === "toolcall_delta";
    if (isCall) this.#calls.push((this.#calls.pop() ?? "") + delta);
    this.#tail += delta;
    this.charCount += delta.length;
    if (this.charCount - this.#checkedCharCount < CHECK_INTERVAL_CHARS) return undefined;
    this.#checkedCharCount = this.charCount;
    this.#tail = this.#tail.slice(-MAX_RETAINED_CHARS);
    if (isCall) return hasPeriodicSuffix(this.#tail, MIN_REPEATED_CHARS.call) ? "text" : undefined;
    const textCalls = this.#tail.split(TEXT_CALL_OPENING);
    if (isExcessiveCallList(textCalls.slice(1, -1))) return "calls";
    const isRepetitive =
      hasPeriodicSuffix(this.#tail, MIN_REPEATED_CHARS.text) || hasLowEntropySuffix(textCalls.at(-1) ?? "");
    return isRepetitive ? "text" : undefined;
  }
}

/** Whether `text` ends in at least `MIN_REPEAT_COUNT` copies of one passage, which total at least `minChars`. */
function hasPeriodicSuffix(text: string, minChars: number): boolean {
  const suffix = text.slice(-SUFFIX_CHARS);
  let index = text.length - suffix.length;
  for (let periodCount = 0; index > 0 && periodCount < MAX_CANDIDATE_PERIODS; periodCount++) {
    index = text.lastIndexOf(suffix, index - 1);
    if (index < 0) return false;
    const period = text.length - suffix.length - index;
    const length = Math.max(period * MIN_REPEAT_COUNT, minChars);
    if (length > text.length) return false;
    if (text.endsWith(text.slice(-length, -period))) return true;
  }
  return false;
}

/** With sampling, a model repeats a few phrases in random order, which has no period. */
function hasLowEntropySuffix(text: string): boolean {
  if (text.length < ENTROPY_WINDOW_CHARS) return false;
  return deflateRawSync(text.slice(-ENTROPY_WINDOW_CHARS)).length * MAX_COMPRESSION_RATIO < ENTROPY_WINDOW_CHARS;
}

/** `calls` has the text of each call of one reply. */
export function isExcessiveCallList(calls: readonly string[]): boolean {
  const recentCalls = calls.slice(-MAX_SIMILAR_CALLS - 1);
  const shapes = new Set(recentCalls.map((call) => call.replace(NUMBER_OR_SUBJECT, "$1")));
  return calls.length > MAX_CALLS || (recentCalls.length > MAX_SIMILAR_CALLS && shapes.size <= 2);
}
