/** The FIFO queue of a resource pool: callers wait here until the pool has a resource that matches their request. */
import { raceWithSignal } from "./clock.ts";

interface Waiter<Request, Resource> extends PromiseWithResolvers<Resource> {
  readonly request: Request;
}

export class WaitQueue<Request, Resource> {
  readonly #waiters = new Set<Waiter<Request, Resource>>();
  readonly #release: (resource: Resource) => void;

  /** `release` returns a resource to the pool if its waiter was aborted after it had been assigned. */
  constructor(release: (resource: Resource) => void) {
    this.#release = release;
  }

  get size(): number {
    return this.#waiters.size;
  }

  get requests(): Request[] {
    return Array.from(this.#waiters, ({ request }) => request);
  }

  /** Enqueues `request` before it returns. Rejects with the reason of `signal` if that aborts first. */
  async wait(request: Request, signal: AbortSignal): Promise<Resource> {
    const waiter = { ...Promise.withResolvers<Resource>(), request };
    this.#waiters.add(waiter);
    try {
      return await raceWithSignal(waiter.promise, signal);
    } catch (error) {
      this.#waiters.delete(waiter);
      waiter.promise.then(this.#release, () => {});
      throw error;
    }
  }

  /** Resolves each waiter, oldest first, for which `allocate` returns a resource. */
  dispatch(allocate: (request: Request) => Resource | undefined): void {
    for (const waiter of this.#waiters) {
      const resource = allocate(waiter.request);
      if (resource === undefined) continue;
      this.#waiters.delete(waiter);
      waiter.resolve(resource);
    }
  }

  /** Rejects the oldest `count` waiters. */
  reject(error: unknown, count: number = this.size): void {
    for (const waiter of this.#waiters.values().take(count)) {
      this.#waiters.delete(waiter);
      waiter.reject(error);
    }
  }
}
