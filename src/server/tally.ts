import { Counter, type CounterConfiguration } from 'prom-client';

/** A counter with one or two labels that is cheap to raise. prom-client checks and hashes the labels at every step. */
export class Tally {
  private readonly counts = new Map<string, Map<string, number>>();

  constructor(configuration: CounterConfiguration<string>) {
    const counter: Counter = new Counter({
      ...configuration,
      collect: () => {
        counter.reset();
        for (const [first, row] of this.counts) {
          for (const [second, count] of row) counter.labels(...[first, second].filter(Boolean)).inc(count);
        }
      },
    });
  }

  add(amount: number, first: string, second = ''): void {
    const row = this.counts.get(first) ?? new Map<string, number>();
    this.counts.set(first, row.set(second, (row.get(second) ?? 0) + amount));
  }
}
