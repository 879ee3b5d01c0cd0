/** The journal of the current run: writes each event, and keeps the `RunState` of this and all earlier runs. */
import type { EmitEvent, EventOf, EventPayload, RunEvent } from "./events.ts";
import { readJournal } from "./reader.ts";
import { RunState } from "./run-state.ts";
import { JournalWriter } from "./writer.ts";

/** `isNew` is false for the events of earlier runs, which come first. It must not throw. */
export type EventListener = (event: RunEvent, isNew: boolean) => void;

export class RunJournal {
  readonly state: RunState = new RunState();
  readonly #path: string;
  readonly #onEvent: EventListener;
  /** Events before `start` are buffered, so that a run that fails its preflight writes nothing. */
  readonly #bufferedPayloads: EventPayload[] = [];
  #writer: JournalWriter | undefined;

  constructor(path: string, onEvent: EventListener) {
    this.#path = path;
    this.#onEvent = onEvent;
    for (const event of readJournal(path)) {
      this.state.apply(event);
      onEvent(event, false);
    }
  }

  get hasStarted(): boolean {
    return this.#writer !== undefined;
  }

  /** Throws a UserError if the event cannot be written. */
  readonly emit: EmitEvent = (payload) => {
    if (this.#writer === undefined) return void this.#bufferedPayloads.push(payload);
    const event: RunEvent = { ...payload, at: Date.now() };
    this.#writer.append(event);
    this.state.apply(event);
    this.#onEvent(event, true);
  };

  start(fields: Omit<EventOf<"run_started">, "type" | "at">): void {
    this.#writer = new JournalWriter(this.#path);
    this.emit({ type: "run_started", ...fields });
    for (const payload of this.#bufferedPayloads.splice(0)) this.emit(payload);
  }

  end(fields: Omit<EventOf<"run_ended">, "type" | "at">): void {
    try {
      this.emit({ type: "run_ended", ...fields });
    } catch {
      // The summary is printed even if the disk is full.
      this.#onEvent({ type: "run_ended", ...fields, at: Date.now() }, true);
    }
    this.#writer?.close();
  }
}
