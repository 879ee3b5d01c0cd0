import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { JOURNAL_VERSION } from "../../orchestrator/journal/events.ts";
import { JournalReader, readJournal } from "../../orchestrator/journal/reader.ts";
import { JournalWriter } from "../../orchestrator/journal/writer.ts";
import { UserError } from "../../orchestrator/system/errors.ts";
import { createEvent, createSummary } from "./events.ts";

const EVENTS = ["run_started", "attempt_started", "request", "landing", "closed"].map((type) => createEvent(type));

let journalPath: string;

beforeEach(() => {
  const directory = mkdtempSync(join(tmpdir(), "pisw-journal-"));
  journalPath = join(directory, "journal.jsonl");
  return () => rmSync(directory, { recursive: true });
});

/** A string is written as it is, and any other value as JSON. */
const formatLines = (...lines) =>
  lines.map((line) => `${typeof line === "string" ? line : JSON.stringify(line)}\n`).join("");

test("a missing journal has no events", () => {
  expect(readJournal(journalPath)).toEqual([]);
});

test("an event keeps its unknown fields and its field order", () => {
  const line = '{"at":1,"extra":2,"isPaused":true,"type":"paused"}';
  writeFileSync(journalPath, formatLines(line));
  expect(readJournal(journalPath).map((event) => JSON.stringify(event))).toEqual([line]);
});

test.for([
  "",
  "\0\0\0",
  '{"type":"clo',
  "null",
  "7",
  "[]",
  "{}",
  '{"type":"unknown","at":0}',
  '{"type":"constructor"}',
])("the line %j is skipped", (line) => {
  writeFileSync(journalPath, formatLines(EVENTS[0], line, EVENTS[1]));
  expect(readJournal(journalPath)).toEqual(EVENTS.slice(0, 2));
});

test.for([
  ["todo", createEvent("closed", { todo: undefined })],
  ["at", createEvent("paused", { at: "noon" })],
  ["kind", createEvent("gave_up", { kind: "unknown" })],
  ["todos.0.dependsOn", createEvent("todos_changed", { todos: [createSummary("a", { dependsOn: "b" })] })],
])("an invalid field %j is reported with its event type and line number", ([field, event]) => {
  writeFileSync(journalPath, formatLines(EVENTS[0], "not JSON", event));
  expect(() => readJournal(journalPath)).toThrow(UserError);
  expect(() => readJournal(journalPath)).toThrow(`${journalPath}:3: the field "${field}" of this ${event.type} event`);
});

test("a long journal, whose schemas are compiled, is validated in the same way", () => {
  const events = EVENTS.flatMap((event) => new Array(600).fill(event));
  writeFileSync(journalPath, formatLines(...events));
  const reader = new JournalReader(journalPath);
  expect(reader.readNewEvents()).toHaveLength(events.length);
  appendFileSync(journalPath, formatLines(createEvent("request", { outputTokens: null })));
  expect(() => reader.readNewEvents()).toThrow(`:${events.length + 1}: the field "outputTokens"`);
});

test("line numbers continue across reads", () => {
  const reader = new JournalReader(journalPath);
  writeFileSync(journalPath, formatLines(...EVENTS));
  reader.readNewEvents();
  appendFileSync(journalPath, formatLines({ type: "closed" }));
  expect(() => reader.readNewEvents()).toThrow(`${journalPath}:${EVENTS.length + 1}:`);
});

test("a newer version is rejected before its fields are validated", () => {
  writeFileSync(journalPath, formatLines({ type: "run_started", version: JOURNAL_VERSION + 1 }));
  expect(() => readJournal(journalPath)).toThrow(
    `its version is ${JOURNAL_VERSION + 1}, and the maximum is ${JOURNAL_VERSION}. Upgrade pi-swarm`,
  );
});

test("an event that is appended after a truncated line is readable", () => {
  writeFileSync(journalPath, `${formatLines(EVENTS[0])}{"type":"clo`);
  const reader = new JournalReader(journalPath);
  expect(reader.readNewEvents()).toEqual([EVENTS[0]]);
  const writer = new JournalWriter(journalPath);
  writer.append(EVENTS[1]);
  writer.close();
  expect(reader.readNewEvents()).toEqual([EVENTS[1]]);
});

test("each event is read once, at whichever byte offsets the writes are split", async () => {
  const events = [...EVENTS, createEvent("closed", { summary: "完了🎉".repeat(40) })];
  const bytes = Buffer.from(formatLines(...events));
  const property = fc.property(fc.array(fc.nat(bytes.length)), (offsets) => {
    writeFileSync(journalPath, "");
    const reader = new JournalReader(journalPath);
    const endOffsets = [...offsets.toSorted((left, right) => left - right), bytes.length];
    const readEvents = endOffsets.flatMap((endOffset, index) => {
      appendFileSync(journalPath, bytes.subarray(endOffsets[index - 1] ?? 0, endOffset));
      return reader.readNewEvents();
    });
    expect(readEvents).toEqual(events);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
