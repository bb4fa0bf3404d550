/** About 30 usual reviews. It bounds the memory that they hold together, and a large body never waits. */
const MAX_BATCH_BYTES = 128 * 1024;

/** Work that pauses between its steps. It must catch its own errors. */
export type Steps = Generator<void, void>;

/**
 * Takes the reviews that arrive in one turn of the event loop through each step together. That keeps a step's code in
 * the processor's caches, and under load is much faster than finishing one review after the other.
 */
export class Lockstep {
  private waiting: Steps[] = [];
  private waitingBytes = 0;

  add(steps: Steps, bytes: number): void {
    this.waiting.push(steps);
    this.waitingBytes += bytes;
    if (this.waitingBytes >= MAX_BATCH_BYTES) this.run();
    else if (this.waiting.length === 1) setImmediate(this.run);
  }

  private readonly run = (): void => {
    let running = this.waiting;
    this.waiting = [];
    this.waitingBytes = 0;
    while (running.length > 0) running = running.filter((steps) => !steps.next().done);
  };
}
