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
/** How many returning batches it takes to tell this worker's share of them. */
const SHARE_SAMPLES = 40;
const LEAST_SHARE = 1 / 16;

export interface Attempt {
  decisionId: string;
  /** Temporal's count, from 1. */
  number: number;
  /** Since the first attempt. */
  waitedMs: number;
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
  /** The decisions that this worker has sent away, each until it is due back. */
  private readonly away = new LRUCache<string, true>({ max: MOST_COUNTED, ttl: WIDEST_SPREAD_MS, ttlResolution: 0 });
  private readonly lastAttempts = new LRUCache<string, number>({ max: MOST_COUNTED });
  /** The part of the whole backlog that passes through this worker. */
  private share = 1;

  /** Counts a batch while it is written, and learns this worker's share of Core's speed from it. */
  async admit(write: () => Promise<void>): Promise<void> {
    const startedAt = performance.now();
    this.admitted++;
    try {
      await write();
      this.batchTimes.push((performance.now() - startedAt) / this.admitted);
      this.batchTimes.shift();
    } finally {
      this.admitted--;
    }
  }

  /** The delay for a batch that found the worker busy with others. */
  deferForRoom(attempt: Attempt): number {
    // The median, since the batches that sat through a pause say nothing of Core's speed.
    const batchMs = this.batchTimes.toSorted((a, b) => a - b)[TIMED_BATCHES >> 1] as number;
    // Over less than the whole time, so that Core does not run dry before the last ones are back.
    return this.sendAway(attempt, pickDelay(0.75 * batchMs * this.countAway()));
  }

  /** The delay for a batch that Core cannot take. */
  deferForOutage(attempt: Attempt, { retryAfterMs = 0 }: OutageError): number {
    const drainMs = (USUAL_BATCH_MS * this.countAway()) / Math.max(this.share, LEAST_SHARE);
    // Retries thin out as an outage of unknown length goes on, and add a twentieth to it at most.
    const spreadMs = retryAfterMs > 0 ? drainMs : Math.max(drainMs, attempt.waitedMs / 20);
    return this.sendAway(attempt, pickDelay(spreadMs, retryAfterMs));
  }

  private countAway(): number {
    this.away.purgeStale();
    return this.away.size;
  }

  private sendAway({ decisionId, number }: Attempt, delayMs: number): number {
    // Temporal gives a retry to any worker, so one of eight has itself seen the attempt before in one case of eight.
    if (number > 1) {
      const wasHere = this.lastAttempts.get(decisionId) === number - 1;
      this.share += (Number(wasHere) - this.share) / SHARE_SAMPLES;
    }
    this.lastAttempts.set(decisionId, number);
    this.away.set(decisionId, true, { ttl: delayMs });
    return delayMs;
  }
}

function pickDelay(spreadMs: number, leastMs = 0): number {
  return Math.round(Math.max(leastMs, SOONEST_MS) + Math.random() * Math.min(spreadMs, WIDEST_SPREAD_MS));
}
