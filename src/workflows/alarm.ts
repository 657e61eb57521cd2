import { sleep } from '@temporalio/workflow';

/** Timers cost history, so a new one is set only when none will ring early enough. */
export class Alarm {
  private readonly pending = new Set<number>();

  constructor(private readonly ring: () => void) {}

  ringBy(time: number, summary: string): void {
    if (Math.min(...this.pending) <= time) return;
    this.pending.add(time);
    void sleep(Math.max(1, time - Date.now()), { summary }).then(() => {
      this.pending.delete(time);
      this.ring();
    });
  }
}
