// Measures the hub's idle memory, the time to list 2,000 generated conversations, and the first load of each view.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pidusage from "pidusage";
import { pairClient, startHub, writeSession } from "../hub/hub.ts";
import { TestFixture } from "../support/test-fixture.ts";
import { measureAtBothScales } from "./history.ts";
import { computeMedian, createStopwatch } from "./measure.ts";
import { atMost, formatMegabytes, formatMilliseconds } from "./table.ts";

const CONVERSATION_COUNT = 2000;
const TURN_COUNT = 20;
const LISTING_COUNT = 21;
/** V8 releases memory only after it has been idle for some seconds. */
const IDLE_DELAY_MS = 30_000;
/** The length is fixed, so that an edit to this file does not change the size of the workload. */
const SAMPLE_CODE = "".padEnd(4120, readFileSync(import.meta.filename, "utf8"));

export async function benchmarkHub() {
  const fixture = new TestFixture();
  try {
    const code = SAMPLE_CODE.repeat(3);
    for (let index = 0; index < CONVERSATION_COUNT; index++) {
      const messages = Array.from({ length: TURN_COUNT }, (_, turn) =>
        turn % 2 ? code : `Question ${turn} of conversation ${index}`,
      );
      writeSession(fixture, `s${index}`, messages, { cwd: `/projects/p${index % 20}` });
    }
    const { url, pid } = await startHub(fixture);
    const client = await pairClient(fixture, url);
    const readMemoryBytes = async () => (await pidusage(pid)).memory;
    const initialBytes = await readMemoryBytes();

    const durationsMs = [];
    for (let watchId = 0; watchId <= LISTING_COUNT; watchId++) {
      const startMs = performance.now();
      client.send({ type: "watch", watch: watchId, target: { view: "conversations", limit: CONVERSATION_COUNT } });
      const { rows } = await client.next("view");
      durationsMs.push(performance.now() - startMs);
      const titleCount = new Set(rows.map(({ title }) => title)).size;
      if (titleCount !== CONVERSATION_COUNT)
        throw new Error(`Expected ${CONVERSATION_COUNT} distinct titles, got ${titleCount}.`);
    }
    const busyBytes = await readMemoryBytes();
    client.socket.close();
    await sleep(IDLE_DELAY_MS);

    const [coldMs, ...warmMs] = durationsMs;
    const listingLabel = `Hub lists ${CONVERSATION_COUNT} conversations, warm median (cold: ${formatMilliseconds(coldMs)})`;
    const idleLabel = `Idle hub, ${IDLE_DELAY_MS / 1000} s after those listings (then: ${formatMegabytes(busyBytes)})`;
    return {
      targets: [
        atMost("Idle hub with a paired client, resident", initialBytes, 80e6, formatMegabytes),
        atMost(listingLabel, computeMedian(warmMs), 50, formatMilliseconds),
        atMost(idleLabel, await readMemoryBytes(), 80e6, formatMegabytes),
      ],
    };
  } finally {
    pidusage.clear();
    await fixture.dispose();
  }
}

/** Measures the time from the request for each view to its response, before the hub has cached it. */
export async function benchmarkHubPages() {
  const measure = async (fixture, { ids, longTodoId }) => {
    // One conversation for each todo, and a last conversation with one exchange for each todo.
    for (const id of ids) writeSession(fixture, id, [`Question ${id}`, "An answer."]);
    writeSession(
      fixture,
      "long",
      ids.flatMap((id) => [`Question ${id}`, SAMPLE_CODE]),
    );
    const { timings, measureAction } = createStopwatch("Hub");
    const { url } = await measureAction("start", () => startHub(fixture));
    const client = await measureAction("`hub pair`, and pairing", () => pairClient(fixture, url));
    let watchId = 0;
    const openView = (name, target) =>
      measureAction(name, async () => {
        watchId++;
        client.send({ type: "watch", watch: watchId, target: { ...target, limit: 60 } });
        let view = await client.next("view");
        while (view.watch !== watchId) view = await client.next("view");
        if (view.rows.length === 0) throw new Error(`The view "${name}" has no rows.`);
        return view.rows[0].id;
      });
    const id = await openView("runs", { view: "runs" });
    await openView("runs again", { view: "runs" });
    await openView("a run", { view: "run", id });
    await openView("a transcript", { view: "todo", id, todo: longTodoId });
    await openView("a diff", { view: "diff", id, todo: longTodoId });
    await openView("a conversation", {
      view: "conversation",
      id: await openView("conversations", { view: "conversations" }),
    });
    return timings;
  };
  return { targets: await measureAtBothScales(measure, 250, { "Hub: start": 500 }) };
}
