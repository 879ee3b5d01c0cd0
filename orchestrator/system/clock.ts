/** A ticker that excludes time spent in system sleep or with the process stopped, and abortable waiting. */

const TICK_INTERVAL_MS = 200;
/** A longer interval between ticks indicates a suspension, which must not count toward a child's timeouts. */
const MAX_TICK_MS = 1000;

/** Calls `onTick` every `TICK_INTERVAL_MS` with the elapsed time, at most `MAX_TICK_MS`. Returns a stop function. */
export function startTicker(onTick: (elapsedMs: number) => void): () => void {
  let lastTickMs = performance.now();
  const timer = setInterval(() => {
    const elapsedMs = Math.min(performance.now() - lastTickMs, MAX_TICK_MS);
    lastTickMs = performance.now();
    onTick(elapsedMs);
  }, TICK_INTERVAL_MS);
  return () => clearInterval(timer);
}

/** Settles like `promise`, or rejects with `signal.reason` if `signal` aborts first. */
export async function raceWithSignal<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  const abort = (): void => reject(signal.reason);
  if (signal.aborted) abort();
  signal.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted, promise]);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}
