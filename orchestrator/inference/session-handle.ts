/** Owns the inference session of one todo or subagent chain, which changes with the role. */
import type { Role } from "../models/roles.ts";
import type { InferenceScheduler, InferenceSession, SessionOptions } from "./interface.ts";

export class SessionHandle implements Disposable {
  readonly #inference: InferenceScheduler;
  readonly #options: SessionOptions;
  readonly #onChange: (isSuspended: boolean) => void;
  #current: InferenceSession | undefined;

  /** `onChange` is called when a session opens, suspends or resumes. */
  constructor(inference: InferenceScheduler, options: SessionOptions, onChange: (isSuspended: boolean) => void) {
    this.#inference = inference;
    this.#options = { ...options, onSuspendedChange: onChange };
    this.#onChange = onChange;
  }

  get current(): InferenceSession | undefined {
    return this.#current;
  }

  /** Closes the current session, and opens one for `role`. */
  open(role: Role): InferenceSession {
    this[Symbol.dispose]();
    return this.#openSession(role);
  }

  /** Runs `action` with a temporary session for `role`, and then restores the current one. */
  async withRole<Result>(role: Role, action: (session: InferenceSession) => Promise<Result>): Promise<Result> {
    const previous = this.#current;
    using session = this.#openSession(role);
    previous?.allowSwap();
    try {
      return await action(session);
    } finally {
      this.#current = previous;
      this.#onChange(previous?.isSuspended ?? false);
    }
  }

  [Symbol.dispose](): void {
    this.#current?.[Symbol.dispose]();
    this.#current = undefined;
  }

  #openSession(role: Role): InferenceSession {
    const session = this.#inference.openSession(role, this.#options);
    this.#current = session;
    this.#onChange(false);
    return session;
  }
}
