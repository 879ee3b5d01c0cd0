/** Follows a run from another process: reduces its journal incrementally, and checks whether its process is alive. */
import { isLive } from "../control/client.ts";
import type { RunEvent } from "../journal/events.ts";
import { JournalReader } from "../journal/reader.ts";
import { RunState } from "../journal/run-state.ts";

export class RunTailer {
  readonly state = new RunState();
  readonly #reader: JournalReader;

  constructor(journalPath: string) {
    this.#reader = new JournalReader(journalPath);
  }

  /** Applies the events that were appended since the last call to `state`, and returns them. */
  readNewEvents(): RunEvent[] {
    const events = this.#applyNewEvents();
    this.state.hasExited = false;
    if (isLive(this.state)) return events;
    // Read again: a run that exited normally after the first read would otherwise be reported as killed.
    const finalEvents = this.#applyNewEvents();
    this.state.hasExited = !isLive(this.state);
    return events.concat(finalEvents);
  }

  #applyNewEvents(): RunEvent[] {
    const events = this.#reader.readNewEvents();
    for (const event of events) this.state.apply(event);
    return events;
  }
}
