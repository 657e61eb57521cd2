import { setTimeout as sleep } from 'node:timers/promises';
import type { CoreClient } from '../loopgrid/client.ts';
import { OutageError } from './outage.ts';

export const ANSWER_MS = 10_000;
const PROBE_GAP_MS = 500;
/** A paused Core keeps each probe too, so they grow rare. One that is open is answered the moment that Core goes on. */
const PROBE_MS = { first: 5000, growth: 3, longest: 60_000 };
/** How long a Core that is ready gets to answer an overdue request. Each request that is given up may still be there. */
const GRACE_MS = { first: 5000, growth: 4, longest: 30 * 60_000 };

function lengthenWait({ first, growth, longest }: typeof PROBE_MS, times: number): number {
  return Math.min(first * growth ** times, longest);
}

const makeStallError = (): OutageError =>
  new OutageError('unreachable', 'A request to LoopGrid Core timed out, and Core may still be working on it');

/**
 * Hanging up does not take a request back: Core still has it, and a retry would pile up behind it. So an overdue request
 * stays open, and nothing more is sent until it is answered or must have been lost on the way.
 */
export class StallGuard {
  private readonly overdue = new Map<AbortController, Promise<unknown>>();
  private isWatching = false;
  private isClosed = false;
  private lossesInARow = 0;

  constructor(private readonly core: CoreClient) {}

  /** What stands in the way of a request, if one is overdue. */
  get outage(): OutageError | undefined {
    return this.overdue.size > 0 ? makeStallError() : undefined;
  }

  async send<T>(request: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.outage) throw this.outage;
    const hangUp = new AbortController();
    const answer = request(hangUp.signal);
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        this.noteOverdue(hangUp, answer);
        reject(makeStallError());
      }, ANSWER_MS);
    });
    return Promise.race([answer, timeout]).finally(() => clearTimeout(timer));
  }

  /** Core has taken a write, so it holds none of the ones that were given up. */
  forgetLosses(): void {
    this.lossesInARow = 0;
  }

  /** An open request would keep the process alive. Core may still have the ones that this drops, so they stay overdue. */
  close(): void {
    this.isClosed = true;
    this.hangUp();
  }

  private hangUp(): void {
    for (const request of this.overdue.keys()) request.abort();
  }

  private noteOverdue(request: AbortController, answer: Promise<unknown>): void {
    const ended = Promise.allSettled([answer]).then(() => {
      if (!this.isClosed) this.overdue.delete(request);
    });
    this.overdue.set(request, ended);
    if (this.isClosed) request.abort();
    else if (!this.isWatching) void this.watchOverdue();
  }

  private async watchOverdue(): Promise<void> {
    this.isWatching = true;
    for (let hungProbes = 0; this.overdue.size > 0 && !this.isClosed; ) {
      const ended = Promise.all(this.overdue.values());
      const outlast = (ms: number): Promise<boolean> =>
        Promise.race([ended.then(() => false), sleep(ms, true, { ref: false })]);
      const probe = new AbortController();
      const isReady = await Promise.race([
        this.core.ready({ signal: probe.signal }).then(Boolean, () => false),
        outlast(lengthenWait(PROBE_MS, hungProbes)).then(() => undefined),
      ]);
      probe.abort();
      if (isReady === undefined) hungProbes++;
      else if (!isReady) await outlast(PROBE_GAP_MS);
      else if (await outlast(lengthenWait(GRACE_MS, this.lossesInARow))) {
        this.lossesInARow++;
        this.hangUp();
        await ended;
      }
    }
    this.isWatching = false;
  }
}
