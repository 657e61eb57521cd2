import { LRUCache } from 'lru-cache';
import type { OutageError } from './outage.ts';

/** Temporal's timers are no finer than this. */
const SOONEST_MS = 1000;
const WIDEST_SPREAD_MS = 60_000;
/** What a batch is taken to cost a Core that has not been timed, or is away: five writes at its usual 6 ms. */
const USUAL_BATCH_MS = 30;
const TIMED_BATCHES = 21;
/** At any likely speed, this many decisions already call for the widest spread. */
const MOST_COUNTED = 5000;

/** Counts decisions, each for a while. */
class Tally {
  private readonly decisions = new LRUCache<string, true>({ max: MOST_COUNTED, ttl: WIDEST_SPREAD_MS });

  add(decisionId: string, forMs: number): void {
    this.decisions.set(decisionId, true, { ttl: Math.ceil(forMs) });
  }

  remove(decisionId: string): void {
    this.decisions.delete(decisionId);
  }

  count(): number {
    this.decisions.purgeStale();
    return this.decisions.size;
  }
}

/**
 * Keeps a backlog in Temporal, where it takes no activity slot, and says when each batch should come back. Temporal's own
 * backoff would leave Core idle for up to a minute. Here returns are spread over about the time that Core needs for all
 * of them, so they arrive at a steady rate a little above its speed, however many there are.
 */
export class Backlog {
  /** How many batches this worker is writing. */
  admitted = 0;
  private readonly batchTimes: number[] = Array(TIMED_BATCHES).fill(USUAL_BATCH_MS);
  private readonly awaitingRoom = new Tally();
  private readonly awaitingCore = new Tally();

  /** Counts a batch while it is written, and learns this worker's share of Core's speed from it. */
  async admit(decisionId: string, write: () => Promise<void>): Promise<void> {
    const startedAt = performance.now();
    this.admitted++;
    try {
      await write();
      this.batchTimes.push((performance.now() - startedAt) / this.admitted);
      this.batchTimes.shift();
      this.awaitingCore.remove(decisionId);
    } finally {
      this.admitted--;
    }
  }

  /** The delay for a batch that found the worker busy with others. */
  deferForRoom(decisionId: string): number {
    // The median, since the batches that sat through a pause say nothing of Core's speed.
    const batchMs = this.batchTimes.toSorted((a, b) => a - b)[TIMED_BATCHES >> 1] as number;
    // Over less than the whole time, so that Core does not run dry before the last ones are back.
    const delayMs = pickDelay(0.75 * batchMs * this.awaitingRoom.count());
    this.awaitingRoom.add(decisionId, delayMs);
    return delayMs;
  }

  /** The delay for a batch that Core cannot take, and that has waited for `waitedMs`. */
  deferForOutage(decisionId: string, { retryAfterMs = 0 }: OutageError, waitedMs: number): number {
    // Counted for longer than it is away, so that many workers, who pass the same batches around, each see most of them.
    this.awaitingCore.add(decisionId, retryAfterMs + WIDEST_SPREAD_MS);
    const drainMs = USUAL_BATCH_MS * this.awaitingCore.count();
    // Retries thin out as an outage of unknown length goes on, and add a twentieth to it at most.
    return retryAfterMs > 0 ? pickDelay(drainMs, retryAfterMs) : pickDelay(Math.max(drainMs, waitedMs / 20));
  }
}

function pickDelay(spreadMs: number, leastMs = 0): number {
  return Math.round(Math.max(leastMs, SOONEST_MS) + Math.random() * Math.min(spreadMs, WIDEST_SPREAD_MS));
}
