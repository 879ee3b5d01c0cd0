/** Publishes one view to one client: the complete view first, then deltas. */
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { View, ViewDelta } from "../protocol/messages.ts";
import type { ViewSource } from "./view-sources.ts";

export class ViewPublisher {
  #sleepController = new AbortController();

  /** Interrupts the poll interval, so that the view is read again immediately, for example after a command. */
  requestRefresh(): void {
    this.#sleepController.abort();
  }

  /**
   * `send` must settle once the delta is written. A slow client then receives fewer deltas, and no backlog accumulates.
   */
  async publishChanges(
    source: ViewSource,
    send: (delta: ViewDelta) => Promise<void>,
    signal: AbortSignal,
  ): Promise<void> {
    signal.addEventListener("abort", () => this.requestRefresh());
    let previousView: View | undefined;
    while (!signal.aborted) {
      this.#sleepController = new AbortController();
      const view = await source.readView();
      const delta = computeViewDelta(previousView, view);
      if (delta && !signal.aborted) await send(delta);
      previousView = view;
      await sleep(source.pollIntervalMs, undefined, { signal: this.#sleepController.signal }).catch(() => {});
    }
  }
}

/** Returns undefined if the views are equal. */
function computeViewDelta(before: View | undefined, after: View): ViewDelta | undefined {
  const previousRows = new Map(before?.rows.map((row) => [row.key, row]));
  const rows = after.rows.filter(
    (row) => !previousRows.has(row.key) || !isDeepStrictEqual(previousRows.get(row.key), row),
  );
  const order = after.rows.map(({ key }) => key);
  const isSameHead = before !== undefined && isDeepStrictEqual(before.head, after.head);
  const isSameOrder = before !== undefined && isDeepStrictEqual([...previousRows.keys()], order);
  if (isSameHead && isSameOrder && rows.length === 0 && before.more === after.more) return undefined;
  return {
    head: isSameHead ? undefined : after.head,
    order: isSameOrder ? undefined : order,
    rows,
    more: after.more,
  };
}
