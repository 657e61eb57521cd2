import pLimit from 'p-limit';

/** Core on PostgreSQL locks up past about 50 writes at once. Eight workers with this many each stay well under that. */
const WIDEST = 4;
/** An answer that takes this much longer than the fastest one has waited behind other writes. */
const QUEUEING_MS = 100;

/**
 * Limits a worker's writes in flight. Core takes a workspace's writes one at a time, so a second one only hides the
 * trip there and back. Workers need not know of each other: each sees the others' writes as a slower answer.
 */
export class WriteWindow {
  private readonly limit = pLimit(1);
  private fastestMs?: number;

  get width(): number {
    return this.limit.concurrency;
  }

  /** Runs `work` once there is room for its write. */
  enter<T>(work: () => Promise<T>): Promise<T> {
    return this.limit(work);
  }

  /** A prompt answer widens the window by one. It narrows as soon as a write is late, not when that is answered. */
  async adaptTo<T>(write: () => Promise<T>): Promise<T> {
    const sentAt = performance.now();
    let isLate = false;
    const lateness = setTimeout(
      () => {
        isLate = true;
        this.limit.concurrency = 1;
      },
      (this.fastestMs ?? 0) + QUEUEING_MS,
    );
    try {
      const answer = await write();
      this.fastestMs = Math.min(this.fastestMs ?? Infinity, performance.now() - sentAt);
      if (!isLate) this.limit.concurrency = Math.min(this.width + 1, WIDEST);
      return answer;
    } finally {
      clearTimeout(lateness);
    }
  }
}
