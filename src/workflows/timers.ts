import { sleep } from '@temporalio/workflow';

/** Timers cost history, so a new one is started only when none will fire early enough. */
export class Timers {
  private readonly pending = new Set<number>();

  constructor(private readonly onFired: () => void) {}

  fireBy(time: number, summary: string): void {
    if (Math.min(...this.pending) <= time) return;
    this.pending.add(time);
    void sleep(Math.max(1, time - Date.now()), { summary }).then(() => {
      this.pending.delete(time);
      this.onFired();
    });
  }
}
