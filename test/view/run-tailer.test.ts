import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JournalWriter } from "../../orchestrator/journal/writer.ts";
import { getOwnIdentity } from "../../orchestrator/system/identity.ts";
import { RunTailer } from "../../orchestrator/view/run-tailer.ts";
import { createFixture } from "../support/fixtures.ts";
import { createRunStartedEvent } from "./events.ts";

const NOTICE = { type: "notice", at: 2, text: "漢字" };
const NOTICE_LINE = Buffer.from(`${JSON.stringify(NOTICE)}\n`);

function createTailer() {
  const journalPath = join(createFixture().root, "journal.jsonl");
  return { journalPath, tailer: new RunTailer(journalPath) };
}

test("a missing journal has no events", () => {
  expect(createTailer().tailer.readNewEvents()).toEqual([]);
});

test("an event that is split inside a multibyte character is returned once it is complete", () => {
  const { journalPath, tailer } = createTailer();
  appendFileSync(journalPath, NOTICE_LINE.subarray(0, -4));
  expect(tailer.readNewEvents()).toEqual([]);
  appendFileSync(journalPath, NOTICE_LINE.subarray(-4));
  expect(tailer.readNewEvents()).toEqual([NOTICE]);
});

test("a killed run is detected, and so is the next run, which removes the truncated last line", () => {
  const { journalPath, tailer } = createTailer();
  const killedStart = createRunStartedEvent({ process: "0.0.0" });
  appendFileSync(journalPath, `${JSON.stringify(killedStart)}\n`);
  appendFileSync(journalPath, NOTICE_LINE.subarray(0, 10));
  expect(tailer.readNewEvents()).toEqual([killedStart]);
  expect(tailer.state.hasExited).toBe(true);

  const liveStart = createRunStartedEvent({ process: getOwnIdentity() });
  const writer = new JournalWriter(journalPath);
  writer.append(liveStart);
  writer.close();
  expect(tailer.readNewEvents()).toEqual([liveStart]);
  expect(tailer.state.hasExited).toBe(false);
});
