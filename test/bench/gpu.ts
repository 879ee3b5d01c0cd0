// A cost model of one GPU behind llama.cpp or llama-swap: slots, prefill, batched decode, a prompt cache and model swaps.
import { PromptCache } from "./prompt-cache.ts";

/**
 * Tokens per second of Qwen3-Coder-30B-A3B Q8 on an M2 Ultra with 8k prompts, from llama.cpp's benches/mac-m2-ultra:
 * 66 for one stream and 114 for four together, with no gain in prefill. The load time is an assumption.
 */
export const SPEEDS = { prefill: 1731, decode: 66, decodePerExtraStream: 16, loadSeconds: 10 };

const CHARS_PER_TOKEN = 4;
const countTokens = (chars) => Math.ceil(chars / CHARS_PER_TOKEN);

export class Gpu {
  /** `busyMs` counts prefill and decode, and not loading. */
  totals = { busyMs: 0, loadingMs: 0, prefilledTokens: 0, requests: 0, swaps: 0 };
  /** Contains the model in memory, and is empty during a swap. The llama-swap route reads this array. */
  loadedModels;
  #slots;
  #speedup;
  #cache;
  #createCache;
  #queuedJobs = [];
  #activeJobs = [];
  #loadJob;
  #clockMs = 0;
  #timer;

  /** `speedup` divides every duration. Infinity is an instant model. */
  constructor({ slots, speedup, model, sps }) {
    this.#createCache = () => new PromptCache(slots, sps);
    this.#slots = slots;
    this.#speedup = speedup;
    this.#cache = this.#createCache();
    this.loadedModels = [model];
  }

  /** Wraps a script so that each reply takes as long as it would on this GPU. */
  wrapScript(script) {
    return async (request) => {
      const reply = script(request);
      const usage = await this.generate(request.model, renderPrompt(request), renderReply(reply));
      this.totals.requests++;
      return { ...reply, usage };
    };
  }

  /** Resolves when the GPU has produced `output`. With no prompt, once the model is loaded. */
  generate(model, prompt = "", output = "") {
    return new Promise((resolve) => {
      this.#queuedJobs.push({ model, prompt, output, resolve });
      this.#runStep();
    });
  }

  /** Advances the simulation to the current time, and sets a timer for the next completion. */
  #runStep() {
    const nowMs = performance.now();
    // Timers fire late. Replaying each overdue event keeps that latency out of the simulated durations.
    while (this.#getNextEventDelayMs() <= nowMs - this.#clockMs) {
      this.#advanceClock(this.#getNextEventDelayMs());
      this.#admitJobs();
    }
    this.#advanceClock(nowMs - this.#clockMs);
    this.#admitJobs();
    clearTimeout(this.#timer);
    const waitMs = this.#getNextEventDelayMs();
    if (waitMs === 0) this.#runStep();
    else if (waitMs < Infinity) this.#timer = setTimeout(() => this.#runStep(), waitMs);
  }

  /** Returns the jobs that progress now, and their rate. A load or a prefill is exclusive, and decodes share the GPU. */
  #getCurrentPhase() {
    if (this.#loadJob) return { jobs: [this.#loadJob], counter: "seconds", perSecond: 1 };
    const prefillJob = this.#activeJobs.find((job) => job.prefill > 0);
    if (prefillJob) return { jobs: [prefillJob], counter: "prefill", perSecond: SPEEDS.prefill };
    const streamCount = this.#activeJobs.length;
    const perSecond = (SPEEDS.decode + SPEEDS.decodePerExtraStream * (streamCount - 1)) / streamCount;
    return { jobs: this.#activeJobs, counter: "decode", perSecond };
  }

  #getNextEventDelayMs() {
    const { jobs, counter, perSecond } = this.#getCurrentPhase();
    return Math.min(...jobs.map((job) => (1000 * job[counter]) / (perSecond * this.#speedup)));
  }

  #advanceClock(elapsedMs) {
    const { jobs, counter, perSecond } = this.#getCurrentPhase();
    // Using the exact remainder of the finishing job avoids a floating-point residue.
    const minRemaining = Math.min(...jobs.map((job) => job[counter]));
    const progress =
      elapsedMs >= this.#getNextEventDelayMs()
        ? minRemaining
        : Math.min(minRemaining, (elapsedMs / 1000) * perSecond * this.#speedup);
    for (const job of jobs) job[counter] -= progress;
    if (this.#activeJobs.length > 0) this.totals.busyMs += elapsedMs;
    if (this.#loadJob) this.totals.loadingMs += elapsedMs;
    this.#clockMs += elapsedMs;

    if (this.#loadJob?.seconds === 0) {
      this.loadedModels.push(this.#loadJob.model);
      this.#cache = this.#createCache();
      this.#loadJob = undefined;
    }
    for (const job of this.#activeJobs.filter(({ prefill, decode }) => prefill === 0 && decode === 0)) {
      this.#activeJobs.splice(this.#activeJobs.indexOf(job), 1);
      this.#cache.release(job.prompt + job.output);
      job.resolve(job.usage);
    }
  }

  /** As llama-swap does, serves the loaded model first, and swaps when no request for it remains. */
  #admitJobs() {
    for (const job of this.#queuedJobs.filter(({ model }) => this.loadedModels.includes(model))) {
      if (this.#activeJobs.length === this.#slots) break;
      this.#queuedJobs.splice(this.#queuedJobs.indexOf(job), 1);
      const prompt = countTokens(job.prompt.length);
      const usage = {
        prompt,
        cached: countTokens(this.#cache.take(job.prompt)),
        output: countTokens(job.output.length),
      };
      this.totals.prefilledTokens += prompt - usage.cached;
      this.#activeJobs.push({ ...job, usage, prefill: prompt - usage.cached, decode: usage.output });
    }
    if (this.#loadJob || this.#activeJobs.length > 0 || this.#queuedJobs.length === 0) return;
    this.loadedModels.length = 0;
    this.#loadJob = { model: this.#queuedJobs[0].model, seconds: SPEEDS.loadSeconds };
    this.totals.swaps++;
  }
}

/** The tools follow the system prompt, as in Qwen3-Coder's template. */
function renderPrompt({ messages, body }) {
  const turns = messages.map(({ role, text }, index) => {
    const calls = (body.messages[index].tool_calls ?? []).map((call) => call.function.name + call.function.arguments);
    return `<${role}>${text}${index === 0 ? JSON.stringify(body.tools ?? []) : ""}${calls.join("")}`;
  });
  return `${turns.join("")}<assistant>`;
}

function renderReply({ text = "", calls = [] }) {
  return text + calls.map(({ name, args }) => name + JSON.stringify(args)).join("");
}
