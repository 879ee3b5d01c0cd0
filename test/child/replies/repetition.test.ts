import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ReplyMonitor } from "../../../orchestrator/child/replies/repetition.ts";
import recorded from "../../run/recorded/smollm3.json" with { type: "json" };

function countCharsUntilAbort(getDelta, type = "text_delta") {
  const monitor = new ReplyMonitor();
  for (let index = 0; monitor.charCount < 50_000; index++)
    if (monitor.addDelta(type, getDelta(index))) return monitor.charCount;
  return undefined;
}

test.each([19, 965, 4000])(
  "a repeated text of %i characters is detected within six repeats or 3,500 characters",
  (length) => {
    const text = Array.from({ length }, (_, index) => (index * index).toString(36))
      .join(" ")
      .slice(0, length);
    const charCount = countCharsUntilAbort((index) => text[index % length], "thinking_delta");
    expect(charCount).toBeLessThanOrEqual(Math.max(3500, 6 * length));
  },
);

test("an unbounded list of calls as text is detected, and a long numbered table is not", () => {
  const getCall = (index) =>
    `<tool_call>{"name": "read", "arguments": {"path": "a", "offset": ${index}}}</tool_call>\n`;
  expect(countCharsUntilAbort(getCall)).toBeLessThan(2000);
  expect(countCharsUntilAbort((index) => `| ${index} | ${index * 2} |\n`)).toBeUndefined();
});

/** Streams `text` in deltas of 4 characters. Returns the number of characters at detection, if there is one. */
function findDetectionOffset(text) {
  const monitor = new ReplyMonitor();
  for (let index = 0; index < text.length; index += 4)
    if (monitor.addDelta("text_delta", text.slice(index, index + 4))) return monitor.charCount;
  return undefined;
}

test("a recorded reply that repeats two phrases in random order is stopped within 2,000 characters", () => {
  expect(findDetectionOffset(recorded.repeatsWithoutPeriod)).toBeLessThanOrEqual(2000);
});

test.each(["swarm.schema.json", "orchestrator/journal/events.ts", "biome.json"])(
  "a reply with the repetitive but legitimate content of %s is not stopped",
  (path) => {
    expect(findDetectionOffset(readFileSync(join(import.meta.dirname, "../../..", path), "utf8"))).toBeUndefined();
  },
);
