/** Estimates the throughput of one server from its replies. Pure: no clock, disk or process. */
import type { RequestMetrics } from "../interface.ts";

/** A GPU prefills about this many tokens in the time that it decodes one. The ratio makes all requests comparable. */
const PROMPT_TOKENS_PER_OUTPUT_TOKEN = 25;

export class ThroughputEstimator {
  #weightedTokens = 0;
  #requestMs = 0;
  #idleMs = 0;
  /** The minimum observed. Some servers buffer a tool call until it is complete, so a mean would include decoding. */
  #prefillMsPerToken = Number.POSITIVE_INFINITY;

  /** The throughput of one slot, in output tokens per second. Undefined until measured. */
  get speed(): number | undefined {
    return this.#requestMs > 0 ? (this.#weightedTokens * 1000) / this.#requestMs : undefined;
  }

  /** The mean number of sessions that keeps one request in flight. 2 until measured. */
  get sessionsPerRequest(): number {
    return this.#requestMs > 0 ? 1 + this.#idleMs / this.#requestMs : 2;
  }

  estimatePrefillMs(tokens: number): number {
    return tokens * (Number.isFinite(this.#prefillMsPerToken) ? this.#prefillMsPerToken : 1);
  }

  /** The request must not have loaded the model. */
  recordRequest(metrics: RequestMetrics, isFirstRequest: boolean): void {
    const { promptTokens, cachedTokens, outputTokens, firstTokenMs, durationMs } = metrics;
    // Ollama reports no cached tokens, which would count each cached prompt as a very fast prefill.
    const prefillTokens = cachedTokens === 0 && !isFirstRequest ? 0 : promptTokens - cachedTokens;
    this.#weightedTokens += outputTokens + prefillTokens / PROMPT_TOKENS_PER_OUTPUT_TOKEN;
    this.#requestMs += durationMs;
    if (prefillTokens > 0) this.#prefillMsPerToken = Math.min(this.#prefillMsPerToken, firstTokenMs / prefillTokens);
  }

  recordIdleTime(idleMs: number): void {
    this.#idleMs += idleMs;
  }
}
