/** Estimates the throughput of the latest run's servers, and the run's remaining time. Pure. */
import type { EventOf, RunEvent } from "./events.ts";

/** `status --json` prints these fields. */
export interface ServerThroughput {
  /** The decode rate of a single reply. */
  readonly tokensPerSecond: number | undefined;
  /** The fraction of prompt tokens that were cached. */
  readonly cachedShare: number | undefined;
  readonly lastModel: string | undefined;
}

type RequestEvent = EventOf<"request">;

const MAX_RECENT_REQUESTS = 32;
/** Replies that arrive in a single chunk have no measurable decode rate. */
const MIN_DECODE_MS = 50;

export class ProgressEstimator {
  /** For a killed run, the best estimate of when it ended. */
  lastEventAt = 0;
  readonly #requestsByServer = new Map<string, RequestEvent[]>();
  /** The start time plus the duration of all completed pauses. */
  #originAt = 0;
  #pausedAt: number | undefined;
  #closedLeafCount = 0;
  /** The active time at the latest close. */
  #lastCloseMs = 0;

  apply(event: RunEvent, isLeafEvent: boolean): void {
    this.lastEventAt = event.at;
    if (event.type === "run_started") {
      this.#originAt = event.at;
      this.#pausedAt = undefined;
      this.#closedLeafCount = 0;
      this.#requestsByServer.clear();
    } else if (event.type === "request") {
      const requests = this.#requestsByServer.getOrInsert(event.server, []);
      if (requests.push(event) > MAX_RECENT_REQUESTS) requests.shift();
    } else if (event.type === "paused") {
      this.#originAt += event.at - (this.#pausedAt ?? event.at);
      this.#pausedAt = event.isPaused ? event.at : undefined;
    } else if (event.type === "closed" && isLeafEvent) {
      this.#closedLeafCount++;
      this.#lastCloseMs = this.#getActiveMs(event.at);
    }
  }

  get servers(): string[] {
    return [...this.#requestsByServer.keys()];
  }

  /** Computed over the server's last `MAX_RECENT_REQUESTS` requests. */
  getThroughput(server: string): ServerThroughput {
    const requests = this.#requestsByServer.get(server) ?? [];
    const sumField = (field: Extract<keyof RequestEvent, `${string}${"Tokens" | "Ms"}`>): number =>
      requests.reduce((total, request) => total + request[field], 0);
    const decodeMs = sumField("durationMs") - sumField("firstTokenMs");
    const promptTokens = sumField("promptTokens");
    return {
      tokensPerSecond: decodeMs < MIN_DECODE_MS ? undefined : (1000 * sumField("outputTokens")) / decodeMs,
      cachedShare: promptTokens === 0 ? undefined : sumField("cachedTokens") / promptTokens,
      lastModel: requests.at(-1)?.model,
    };
  }

  /** The estimate decreases between closes, and increases once the next close is overdue. Undefined before the first. */
  estimateRemainingMs(now: number, openLeafCount: number): number | undefined {
    if (this.#closedLeafCount === 0 || openLeafCount === 0) return undefined;
    const activeMs = this.#getActiveMs(now);
    const msPerLeaf = Math.max(this.#lastCloseMs / this.#closedLeafCount, activeMs / (this.#closedLeafCount + 1));
    return Math.round(msPerLeaf * (this.#closedLeafCount + openLeafCount) - activeMs) || undefined;
  }

  #getActiveMs(now: number): number {
    return (this.#pausedAt ?? now) - this.#originAt;
  }
}
