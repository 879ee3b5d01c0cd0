/** Observes the conversations of one todo: journals their requests, and keeps their live activity for the board. */
import type { ConversationObserver } from "../../child/conversation-options.ts";
import type { ActivityPhase, ChildActivity } from "../../control/activity.ts";
import type { Placement, RequestMetrics } from "../../inference/interface.ts";
import type { SessionHandle } from "../../inference/session-handle.ts";
import type { EmitEvent } from "../../journal/events.ts";
import { formatModelName } from "../../models/model.ts";
import type { ResourceGroup } from "../../process/resource-group.ts";

export interface ProgressTrackerOptions {
  readonly todoId: string;
  readonly sessions: SessionHandle;
  readonly emit: EmitEvent;
  /** Returns what prevents a new child from starting, such as a cluster's queue. */
  readonly getLaunchWaitReason: () => string | undefined;
}

const MAX_TEXT_CHARS = 4000;

export class ProgressTracker implements ConversationObserver {
  /** The resource group of the workspace's commands. */
  commandGroup: ResourceGroup | undefined;
  readonly #options: ProgressTrackerOptions;
  /** A resource group outlives a todo, so only its CPU time since the last sample is added. */
  readonly #sampledCpuMs = new WeakMap<ResourceGroup, number>();
  #childGroup: ResourceGroup | undefined;
  #phase: ActivityPhase = { kind: "setting up" };
  #phaseStartedAt = Date.now();
  #replyText = "";
  #usedContextTokens = 0;
  #cpuMs = 0;

  constructor(options: ProgressTrackerOptions) {
    this.#options = options;
  }

  onPhase(phase: ActivityPhase): void {
    this.#phase = phase;
    this.#phaseStartedAt = Date.now();
    if (phase.kind !== "generating") this.#replyText = "";
    if ("tokens" in phase) this.#usedContextTokens = phase.tokens;
  }

  onText(delta: string): void {
    this.#replyText = (this.#replyText + delta).slice(-MAX_TEXT_CHARS);
  }

  onChildChange(group: ResourceGroup | undefined): void {
    if (group && group !== this.#childGroup) this.#sampledCpuMs.set(group, group.usage.cpuMs);
    this.#childGroup = group;
  }

  onReply(metrics: RequestMetrics, { route, serverName }: Placement): void {
    const { todoId, sessions, emit } = this.#options;
    const role = sessions.current?.role.name ?? "";
    this.#usedContextTokens = metrics.promptTokens + metrics.outputTokens;
    emit({ type: "request", todo: todoId, role, model: formatModelName(route.model), server: serverName, ...metrics });
  }

  onCorrection(description: string): void {
    this.#options.emit({ type: "nudged", todo: this.#options.todoId, what: description });
  }

  /** Undefined while there is no session. */
  getActivity(): ChildActivity | undefined {
    const { todoId, sessions, getLaunchWaitReason } = this.#options;
    const session = sessions.current;
    if (session === undefined) return undefined;
    const groups = [this.#childGroup, this.commandGroup].filter((group) => group !== undefined);
    for (const group of groups) {
      this.#cpuMs += group.usage.cpuMs - (this.#sampledCpuMs.get(group) ?? group.usage.cpuMs);
      this.#sampledCpuMs.set(group, group.usage.cpuMs);
    }
    const launchWaitReason = this.#phase.kind === "starting" ? getLaunchWaitReason() : undefined;
    const waitReason = this.commandGroup?.waitReason ?? this.#childGroup?.waitReason ?? launchWaitReason;
    return {
      todo: todoId,
      role: session.role.name,
      model: formatModelName(session.route.model),
      doing: waitReason ? { kind: "waiting", detail: `for ${waitReason}` } : this.#phase,
      sinceAt: this.#phaseStartedAt,
      text: this.#replyText,
      contextTokens: this.#usedContextTokens,
      windowTokens: session.contextTokens ?? 0,
      cpuMs: this.#cpuMs,
      memoryBytes: groups.reduce((total, group) => total + group.usage.memoryBytes, 0),
      memoryLimitBytes: groups[0]?.limits.memoryBytes ?? 0,
    };
  }
}
