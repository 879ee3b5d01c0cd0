/**
 * Selects the server for a session among those of its role. Pure: no clock, disk or process.
 *
 * Times are multiples of one todo at speed 1. Only their ratios matter, so the length of a todo need not be estimated.
 */

/** A server that is up. */
export interface ServerLoad {
  readonly slots: number;
  /** Its sessions that are not suspended, apart from the one that is being placed. */
  readonly otherSessionCount: number;
  /** Undefined until measured. */
  readonly speed: number | undefined;
  readonly requestCount: number;
  readonly needsSwap: boolean;
}

export interface PlacementRequest<Server extends ServerLoad> {
  /** Undefined for a new session, and for one whose server is down. */
  readonly current: Server | undefined;
  /** Whether `current` caches the session's prompt and has a free slot. */
  readonly hasCachedFreeSlot: boolean;
  /** The length of the dependency chain that starts with the session's todo. */
  readonly priority: number;
  /** The number of ready todos that have not been admitted. */
  readonly backlog: number;
}

/** Switching costs a prefill and speeds are noisy, so another server has to be this many times as fast. */
const MIN_SPEEDUP = 1.5;
/** Trying an unmeasured server may cost one slow request. After this many requests, that cost is negligible. */
const REQUESTS_BEFORE_EXPLORATION = 60;

/** `servers` are in the configured order, which is assumed to be fastest first until they are measured. */
export function selectServer<Server extends ServerLoad>(
  servers: readonly Server[],
  { current, hasCachedFreeSlot, priority, backlog }: PlacementRequest<Server>,
): Server | undefined {
  const loaded = servers.filter((server) => !server.needsSwap || server === current);
  const usable = loaded.length > 0 ? loaded : servers;
  const maxSpeed = Math.max(...usable.map(({ speed }) => speed ?? 0)) || 1;
  const getSpeed = (server: Server): number => server.speed || maxSpeed;
  const estimateTime = (server: Server): number =>
    Math.max(1, (server.otherSessionCount + 1) / server.slots) / getSpeed(server);

  /** Whether the todo and its dependants would finish on `server` before the faster servers finish all other todos. */
  const shortensRun = (server: Server): boolean => {
    const faster = usable.filter((other) => getSpeed(other) > getSpeed(server) * MIN_SPEEDUP);
    if (faster.length === 0) return true;
    const todoCount = 1 + backlog + sumBy(faster, (other) => other.otherSessionCount);
    const timeWithoutServer = todoCount / sumBy(faster, (other) => other.slots * getSpeed(other));
    return estimateTime(server) + (priority - 1) / maxSpeed <= timeWithoutServer;
  };

  const candidates = usable.filter(shortensRun).sort((left, right) => getSpeed(right) - getSpeed(left));
  const free = candidates.filter((server) => server.otherSessionCount < server.slots);
  // Every server serves the critical path first, so queueing at a fast server is better than using a slow one.
  const best = free[0] ?? candidates.toSorted((left, right) => estimateTime(left) - estimateTime(right))[0];
  if (current === undefined) {
    const canExplore = sumBy(usable, (server) => server.requestCount) >= REQUESTS_BEFORE_EXPLORATION;
    return (canExplore && free.find(({ speed }) => speed === undefined)) || best;
  }
  if (best === undefined || !shortensRun(current)) return best;
  const currentTime = hasCachedFreeSlot ? 1 / getSpeed(current) : estimateTime(current);
  return free.includes(best) && estimateTime(best) * MIN_SPEEDUP < currentTime ? best : current;
}

function sumBy<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
  return items.reduce((total, item) => total + getValue(item), 0);
}
