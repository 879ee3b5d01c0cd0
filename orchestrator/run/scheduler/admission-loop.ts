/** The event loop that starts work as capacity becomes available. Epics and subagents both use it. */
import { EventEmitter, once } from "node:events";
import type { InferenceScheduler } from "../../inference/interface.ts";
import { SessionHandle } from "../../inference/session-handle.ts";
import { formatModelName } from "../../models/model.ts";
import type { Role, Roles } from "../../models/roles.ts";
import type { Launcher } from "../../process/launcher.ts";
import { selectAdmissions } from "./admission.ts";

export interface AdmissionLoopOptions {
  readonly roles: Roles;
  readonly inference: InferenceScheduler;
  readonly launcher: Launcher;
  readonly maxJobs: number | undefined;
}

export interface RunningWork {
  readonly role: Role | undefined;
  readonly needsInference: boolean;
}

/** No event reports freed memory or a model swap. */
const POLL_INTERVAL_MS = 1000;

export class AdmissionLoop {
  readonly #options: AdmissionLoopOptions;
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  #backlog = 0;

  constructor(options: AdmissionLoopOptions) {
    this.#options = options;
  }

  /** Calls `runStep` now and after each `wake`, until it returns false. */
  async run(runStep: () => boolean): Promise<void> {
    using _timer = setInterval(() => this.wake(), POLL_INTERVAL_MS);
    while (runStep()) await this.waitForWake();
  }

  wake(): void {
    this.#emitter.emit("wake");
  }

  async waitForWake(signal?: AbortSignal): Promise<void> {
    await once(this.#emitter, "wake", { signal });
  }

  /** Its sessions wake the loop when they open, suspend or resume. */
  createSessionHandle(priority: number, onChange: (isSuspended: boolean) => void = () => {}): SessionHandle {
    return new SessionHandle(this.#options.inference, { priority, getBacklog: () => this.#backlog }, (isSuspended) => {
      onChange(isSuspended);
      this.wake();
    });
  }

  /** Returns the items of `waiting`, which is in priority order, that must start now. An unknown role counts as coder. */
  admit<Work>(waiting: readonly Work[], getRoleName: (work: Work) => string, running: readonly RunningWork[]): Work[] {
    const { roles, inference, launcher, maxJobs } = this.#options;
    const describeRole = (role: Role): { group: string; needsSwap: boolean; targetSessionCount: number } => ({
      group: role.routes.map(({ model }) => formatModelName(model)).join(),
      ...inference.getRoleCapacity(role),
    });
    const coder = describeRole(roles.getRole("coder"));
    const rolesByName = new Map<string | undefined, typeof coder>(
      roles.all.map((role) => [role.name, describeRole(role)]),
    );
    const targetsByGroup = new Map(rolesByName.values().map((role) => [role.group, role.targetSessionCount]));
    const admitted = selectAdmissions(
      waiting.map((work) => ({ work, ...(rolesByName.get(getRoleName(work)) ?? coder) })),
      running.map(({ role, needsInference }) => ({ needsInference, ...(rolesByName.get(role?.name) ?? coder) })),
      {
        maxJobs,
        getTargetSessionCount: (group) => targetsByGroup.get(group) ?? 1,
        // At least two for each server, which would otherwise idle while another server's submissions are verified.
        maxVerifications: Math.max(2 * inference.getSnapshot().length, launcher.maxConcurrentChecks),
        maxChildren: launcher.getMaxChildren(),
      },
    );
    this.#backlog = waiting.length - admitted.length;
    return admitted.map(({ work }) => work);
  }
}
