import { ActivityFailure, log, proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import type { Timers } from './timers.ts';
import { awaitLocal } from './turns.ts';

/** Local, because a caller is waiting. One attempt, because the workflow reads nothing else while it lasts. */
const local = (summary: string): Activities =>
  proxyLocalActivities<Activities>({ startToCloseTimeout: '8 seconds', retry: { maximumAttempts: 1 }, summary });

const { loopgridAwaitDatabase } = proxyActivities<Activities>({
  startToCloseTimeout: '15 seconds',
  retry: { initialInterval: '250 milliseconds', backoffCoefficient: 1.3, maximumInterval: '30 seconds' },
  summary: 'Wait for the database',
});

const FAILURES_WITHOUT_PAUSE = 3;
const LONGEST_PAUSE_MS = 60 * 60_000;

/** A decision's calls to the database. After a failure it makes no more until the database is back. */
export class DatabaseCalls {
  /** Why the database cannot be used at present. */
  outage?: string;
  private isWaiting = false;
  private failuresInARow = 0;
  private pausedUntil = 0;

  constructor(
    private readonly timers: Timers,
    private readonly onNews: () => void,
  ) {}

  /** Ends the outage if the wait for the database is over. Call it at the start of a turn. */
  collect(): void {
    if (this.isWaiting) return;
    if (Date.now() >= this.pausedUntil) this.outage = undefined;
    else this.timers.fireBy(this.pausedUntil, 'Try the database again');
  }

  /** The call's result, or undefined during an outage. A later turn then gets to try again. */
  async call<Result>(summary: string, send: (activities: Activities) => Promise<Result>): Promise<Result | undefined> {
    if (this.outage) return undefined;
    try {
      const result = await awaitLocal(send(local(summary)));
      this.failuresInARow = 0;
      return result;
    } catch (error) {
      const { message } = (error instanceof ActivityFailure && error.cause ? error.cause : error) as Error;
      this.beginOutage(/database/i.test(message) ? message : `The database did not answer (${message})`);
      return undefined;
    }
  }

  /** Temporal retries a regular activity without adding to the history, however long the outage lasts. */
  private beginOutage(reason: string): void {
    log.warn('A decision is waiting for the database', { reason });
    this.outage = reason;
    this.isWaiting = true;
    // A database that answers the wait and still fails the call must not fill the history.
    const excess = ++this.failuresInARow - FAILURES_WITHOUT_PAUSE;
    this.pausedUntil = excess > 0 ? Date.now() + Math.min(500 * 2 ** excess, LONGEST_PAUSE_MS) : 0;
    void Promise.allSettled([loopgridAwaitDatabase()]).then(() => {
      this.isWaiting = false;
      this.onNews();
    });
  }
}
