/** The user's messages for a todo that its model has not received yet. */
export class SteeringQueue {
  readonly #messages: string[] = [];

  get isEmpty(): boolean {
    return this.#messages.length === 0;
  }

  enqueue(message: string): void {
    this.#messages.push(message);
  }

  /** Removes and returns all messages. */
  drain(): string[] {
    return this.#messages.splice(0);
  }
}
