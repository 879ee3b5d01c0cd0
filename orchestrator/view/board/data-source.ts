/** The board's data: the run's state at the current replay position, and the activity that a live run reports. */

import type { Activity } from "../../control/activity.ts";
import { fetchActivity } from "../../control/client.ts";
import type { RunEvent } from "../../journal/events.ts";
import { RunState } from "../../journal/run-state.ts";
import { describeEvent, type EventLine, getLatestEventLines } from "../event-lines.ts";
import type { OpenedRun } from "../run-lookup.ts";
import { type ActionItem, countTodosByStatus, getActionItems, type RunProgress } from "../status.ts";

/** Values that require iterating over all todos. They are cached until a todo changes. */
export interface TodoAggregates {
  readonly tree: RunState["tree"];
  readonly counts: RunProgress["counts"];
  /** Excludes warnings about closed todos, which the todo tree shows. */
  readonly actionItems: readonly ActionItem[];
}

/** CPU time is sampled about once per second, so an average over a shorter interval would be unstable. */
const CPU_SAMPLE_WINDOW_MS = 3000;

export class BoardDataSource {
  /** The current state of the run or, during a replay, the state at the replay position. */
  state: RunState;
  activity: Activity | undefined;
  readonly events: RunEvent[];
  /** The number of events that are applied to `state`. It is less than `events.length` during a replay. */
  appliedEventCount: number;
  readonly #run: OpenedRun;
  #aggregates: TodoAggregates | undefined;
  #cpuSamples: { sampledAt: number; cpuMs: Map<string, number> }[] = [];

  constructor(run: OpenedRun) {
    this.#run = run;
    this.events = [...run.events];
    this.state = run.state;
    this.appliedEventCount = run.events.length;
  }

  get isLive(): boolean {
    return !this.#run.state.hasExited;
  }

  get isReplaying(): boolean {
    return this.appliedEventCount < this.events.length;
  }

  /** The displayed time: the current time or, during a replay, the time of the last applied event. */
  get now(): number {
    return this.isReplaying ? this.state.estimator.lastEventAt : Date.now();
  }

  get aggregates(): TodoAggregates {
    this.#aggregates ??= {
      tree: this.state.tree,
      counts: countTodosByStatus(this.state),
      actionItems: getActionItems(this.state).filter(({ kind }) => kind !== "concern"),
    };
    return this.#aggregates;
  }

  seekReplay(eventCount: number): void {
    const targetCount = Math.max(1, Math.min(eventCount, this.events.length));
    if (targetCount === this.events.length) this.#seekToEnd();
    else if (targetCount < this.appliedEventCount) {
      this.state = new RunState();
      this.appliedEventCount = 0;
    }
    for (const event of this.events.slice(this.appliedEventCount, targetCount)) this.state.apply(event);
    this.appliedEventCount = targetCount;
    this.#aggregates = undefined;
  }

  /** Seeks to the next or previous event that the Events panel shows. */
  stepReplay(direction: 1 | -1): void {
    let eventCount = this.appliedEventCount + direction;
    const isHidden = (event: RunEvent | undefined): boolean => Boolean(event && !describeEvent(event, this.state));
    while (isHidden(this.events[eventCount - 1])) eventCount += direction;
    this.seekReplay(eventCount);
  }

  /** Returns the last `maxCount` event lines up to the replay position, oldest first. */
  getRecentEventLines(maxCount: number): EventLine[] {
    return getLatestEventLines(
      this.isReplaying ? this.events.slice(0, this.appliedEventCount) : this.events,
      this.state,
      maxCount,
    );
  }

  /** Returns the average CPU usage of the todo's child, in cores. */
  getCpuUsage(todoId: string): number | undefined {
    const firstSample = this.#cpuSamples.find(({ cpuMs }) => cpuMs.has(todoId));
    const lastSample = this.#cpuSamples.at(-1);
    if (!firstSample || !lastSample || firstSample.sampledAt === lastSample.sampledAt) return undefined;
    return (
      Math.max(0, (lastSample.cpuMs.get(todoId) ?? 0) - (firstSample.cpuMs.get(todoId) ?? 0)) /
      (lastSample.sampledAt - firstSample.sampledAt)
    );
  }

  /** Reads new events and fetches the activity. A new event ends the replay. */
  async refresh(): Promise<void> {
    const wasLive = this.isLive;
    const newEvents = this.#run.readNewEvents();
    for (const event of newEvents) this.events.push(event);
    if (newEvents.length > 0) this.#seekToEnd();
    if (wasLive !== this.isLive || newEvents.some(({ type }) => type !== "request")) this.#aggregates = undefined;
    const { start } = this.state;
    this.activity = this.isLive && start ? await fetchActivity(start) : undefined;
    const now = Date.now();
    const cpuMs = new Map(this.activity?.children.map((child) => [child.todo, child.cpuMs]));
    this.#cpuSamples = [
      ...this.#cpuSamples.filter((sample) => now - sample.sampledAt < CPU_SAMPLE_WINDOW_MS),
      { sampledAt: now, cpuMs },
    ];
  }

  #seekToEnd(): void {
    this.state = this.#run.state;
    this.appliedEventCount = this.events.length;
  }
}
