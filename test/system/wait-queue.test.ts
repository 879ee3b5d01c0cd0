import { expect, test, vi } from "vitest";
import { WaitQueue } from "../../orchestrator/system/wait-queue.ts";

const { signal: neverAborted } = new AbortController();

test("dispatch serves the oldest waiter first, and skips a request that cannot be allocated", async () => {
  const queue = new WaitQueue(() => {});
  void queue.wait("large", neverAborted);
  const first = queue.wait("small", neverAborted);
  const second = queue.wait("small", neverAborted);
  const resources = ["a", "b"];
  queue.dispatch((request) => (request === "small" ? resources.shift() : undefined));
  expect(await Promise.all([first, second])).toEqual(["a", "b"]);
  expect(queue.requests).toEqual(["large"]);
});

test("an aborted waiter rejects with the signal's reason and is dequeued", async () => {
  const release = vi.fn();
  const queue = new WaitQueue(release);
  const controller = new AbortController();
  const result = queue.wait("request", controller.signal);
  expect(queue.size).toBe(1);
  controller.abort("cancelled");
  await expect(result).rejects.toBe("cancelled");
  expect(queue.size).toBe(0);
  expect(release).not.toHaveBeenCalled();
});

test("a resource that is assigned to an aborted waiter is released", async () => {
  const release = vi.fn();
  const queue = new WaitQueue(release);
  const controller = new AbortController();
  const result = queue.wait("request", controller.signal);
  controller.abort("cancelled");
  queue.dispatch(() => "resource");
  await expect(result).rejects.toBe("cancelled");
  expect(release).toHaveBeenCalledExactlyOnceWith("resource");
});

test("reject fails the oldest `count` waiters, and all of them by default", async () => {
  const queue = new WaitQueue(() => {});
  const results = Promise.allSettled(["a", "b", "c"].map((request) => queue.wait(request, neverAborted)));
  queue.reject("first error", 1);
  expect(queue.requests).toEqual(["b", "c"]);
  queue.reject("second error");
  expect((await results).map(({ reason }) => reason)).toEqual(["first error", "second error", "second error"]);
});
