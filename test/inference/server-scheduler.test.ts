import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import * as fc from "fast-check";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { ServerScheduler } from "../../orchestrator/inference/server-scheduler.ts";

const METRICS = { promptTokens: 100, cachedTokens: 0, outputTokens: 10, firstTokenMs: 1, durationMs: 2 };
const { signal: neverAborted } = new AbortController();

/** The server answers every request with `status`. */
let healthEndpoint: { status: number; requestCount: number };
let model: { provider: string; id: string; baseUrl: string };

beforeEach(async () => {
  const stateDirectory = mkdtempSync(join(tmpdir(), "pisw-slots-"));
  vi.stubEnv("XDG_STATE_HOME", stateDirectory);
  healthEndpoint = { status: 200, requestCount: 0 };
  const server = createServer((_request, response) => {
    healthEndpoint.requestCount++;
    response.writeHead(healthEndpoint.status).end("{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  model = { provider: "local", id: "a", baseUrl: `http://127.0.0.1:${server.address().port}/v1` };
  return async () => {
    await server[Symbol.asyncDispose]();
    vi.unstubAllEnvs();
    rmSync(stateDirectory, { recursive: true });
  };
});

function createScheduler(slots) {
  const capabilities = { kind: "vllm", slots, residentModels: 1, cachedConversations: 8, loadedModelIds: ["a"] };
  const changes = [];
  const scheduler = new ServerScheduler(model, capabilities, (change) => changes.push(change));
  onTestFinished(() => scheduler.close());
  /** Requests a lease for a new session. */
  const acquireLease = ({ modelId = "a", priority = 0, signal = neverAborted } = {}) =>
    scheduler.acquireLease(scheduler.addSession(modelId, priority), signal);
  return { scheduler, changes, acquireLease };
}

describe("leases", () => {
  test("a request beyond the slot count waits for a release", async () => {
    const { scheduler, acquireLease } = createScheduler(2);
    const [firstLease] = await Promise.all([acquireLease(), acquireLease()]);
    const pendingLease = acquireLease();
    expect(scheduler.getSnapshot()).toMatchObject({ active: 2, queued: 1 });

    firstLease.release(METRICS);
    expect(await pendingLease).toBeDefined();
    expect(scheduler.getSnapshot()).toMatchObject({ active: 2, queued: 0 });
  });

  test("waiting requests are granted by priority, and then in order of arrival", async () => {
    const { acquireLease } = createScheduler(1);
    const lease = await acquireLease();
    const grantOrder = [];
    const requests = [1, 3, 1, 2].map(async (priority, index) => {
      (await acquireLease({ priority })).release();
      grantOrder.push(index);
    });
    lease.release();
    await Promise.all(requests);
    expect(grantOrder).toEqual([1, 3, 0, 2]);
  });

  test("a repeated release does not end the session's next lease", async () => {
    const { scheduler } = createScheduler(1);
    const session = scheduler.addSession("a", 0);
    const firstLease = await scheduler.acquireLease(session, neverAborted);
    firstLease.release(METRICS);
    await scheduler.acquireLease(session, neverAborted);
    firstLease.release(METRICS);
    expect(scheduler.getSnapshot().active).toBe(1);
    expect(scheduler.requestCount).toBe(1);
  });

  test("two schedulers of one server share its slots", async () => {
    const lease = await createScheduler(1).acquireLease();
    const { acquireLease } = createScheduler(1);
    await expect(acquireLease({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: "TimeoutError" });
    lease.release();
    expect(await acquireLease()).toBeDefined();
  });

  test("only the first lease after a swap has loadsModel set", async () => {
    const { scheduler, acquireLease } = createScheduler(2);
    const leases = [await acquireLease({ modelId: "b" }), await acquireLease({ modelId: "b" })];
    expect(leases.map(({ loadsModel }) => loadsModel)).toEqual([true, false]);
    expect(scheduler.getSnapshot()).toMatchObject({ loaded: ["b"], swaps: 1 });
  });
});

describe("cancellation", () => {
  test("an aborted request leaves the queue, and rejects with the abort reason", async () => {
    const { scheduler, acquireLease } = createScheduler(1);
    await acquireLease();
    const controller = new AbortController();
    const pendingLease = acquireLease({ signal: controller.signal });
    controller.abort(new Error("aborted by the test"));
    await expect(pendingLease).rejects.toBe(controller.signal.reason);
    expect(scheduler.getSnapshot()).toMatchObject({ active: 1, queued: 0 });
  });

  test("a request that is aborted while it waits for another scheduler's lock frees its slot", async () => {
    await createScheduler(1).acquireLease();
    const { scheduler, acquireLease } = createScheduler(1);
    const controller = new AbortController();
    const pendingLease = acquireLease({ signal: controller.signal });
    await yieldToEventLoop();
    expect(scheduler.getSnapshot().active).toBe(1);
    controller.abort(new Error("aborted by the test"));
    await expect(pendingLease).rejects.toBe(controller.signal.reason);
    expect(scheduler.getSnapshot().active).toBe(0);
  });

  test("cancelWait resolves a waiting request without a lease", async () => {
    const { scheduler, acquireLease } = createScheduler(1);
    await acquireLease();
    const session = scheduler.addSession("a", 0);
    const pendingLease = scheduler.acquireLease(session, neverAborted);
    scheduler.cancelWait(session);
    expect(await pendingLease).toBeUndefined();
    expect(scheduler.getSnapshot().queued).toBe(0);
  });
});

describe("reduceConcurrency", () => {
  test("halves the slot count once for requests that fail together", async () => {
    const { scheduler, changes, acquireLease } = createScheduler(4);
    const leases = await Promise.all([acquireLease(), acquireLease()]);
    expect(leases.map((lease) => lease.reduceConcurrency())).toEqual([true, true]);
    expect(scheduler.slots).toBe(2);
    expect(changes).toEqual(["fewer slots"]);
  });

  test("returns false for a single slot", async () => {
    const { changes, acquireLease } = createScheduler(1);
    expect((await acquireLease()).reduceConcurrency()).toBe(false);
    expect(changes).toEqual([]);
  });

  test("is reverted by one slot after 100 successful requests", async () => {
    const { scheduler } = createScheduler(4);
    const session = scheduler.addSession("a", 0);
    const failedLease = await scheduler.acquireLease(session, neverAborted);
    failedLease.reduceConcurrency();
    failedLease.release();
    const slotCounts = [];
    while (slotCounts.length < 100) {
      (await scheduler.acquireLease(session, neverAborted)).release(METRICS);
      slotCounts.push(scheduler.slots);
    }
    expect(slotCounts).toEqual([...Array(99).fill(2), 3]);
  });
});

describe("an outage", () => {
  test("resolves waiting and new requests without a lease", async () => {
    const { scheduler, acquireLease } = createScheduler(1);
    const lease = await acquireLease();
    const pendingLease = acquireLease();
    const recovery = scheduler.reportOutage(model);
    lease.release();
    expect([await pendingLease, await acquireLease()]).toEqual([undefined, undefined]);
    await recovery;
  });

  test("lasts until the health check passes", async () => {
    const { scheduler, acquireLease } = createScheduler(1);
    healthEndpoint.status = 503;
    const recovery = scheduler.reportOutage(model);
    await expect.poll(() => healthEndpoint.requestCount).toBeGreaterThanOrEqual(1);
    expect(scheduler.isDown).toBe(true);
    healthEndpoint.status = 200;
    await recovery;
    expect(healthEndpoint.requestCount).toBeGreaterThanOrEqual(2);
    expect(await acquireLease()).toBeDefined();
  });

  test("is reported as down once, and as up only after a successful request", async () => {
    const { scheduler, changes, acquireLease } = createScheduler(1);
    await Promise.all([scheduler.reportOutage(model), scheduler.reportOutage(model)]);
    (await acquireLease()).release();
    await scheduler.reportOutage(model);
    expect(changes).toEqual(["down"]);
    (await acquireLease()).release(METRICS);
    expect(changes).toEqual(["down", "up"]);
  });
});

test("for any workload, every request is granted, within the slot count and for one model at a time", async () => {
  const workload = fc.record({
    modelId: fc.constantFrom("a", "b"),
    priority: fc.nat(3),
    /** The duration of each request, in iterations of the event loop. */
    requestTicks: fc.array(fc.nat(4), { minLength: 1, maxLength: 3 }),
    expectsImmediateRequest: fc.boolean(),
  });
  const workloads = fc.array(workload, { minLength: 2, maxLength: 7 });
  const property = fc.asyncProperty(workloads, fc.integer({ min: 1, max: 3 }), async (sessionWorkloads, slots) => {
    const { scheduler } = createScheduler(slots);
    const leaseHolders = new Set();
    const runSession = async ({ modelId, priority, requestTicks, expectsImmediateRequest }) => {
      const session = scheduler.addSession(modelId, priority);
      for (const tickCount of requestTicks) {
        const lease = await scheduler.acquireLease(session, neverAborted);
        leaseHolders.add(session);
        expect(leaseHolders.size).toBeLessThanOrEqual(slots);
        expect(scheduler.getSnapshot().active).toBeLessThanOrEqual(slots);
        expect([...leaseHolders].filter((holder) => holder.modelId !== modelId)).toEqual([]);
        for (let tick = 0; tick < tickCount; tick++) await yieldToEventLoop();
        leaseHolders.delete(session);
        lease.release(METRICS, expectsImmediateRequest);
      }
      scheduler.removeSession(session);
    };
    await Promise.all(sessionWorkloads.map(runSession));
    expect(scheduler.requestCount).toBe(sessionWorkloads.flatMap(({ requestTicks }) => requestTicks).length);
  });
  await fc.assert(property, { seed: 1, numRuns: 40, endOnFailure: true });
});
