/** Two ways to wait for a review without asking the decision again and again. */

import { setTimeout as sleep } from 'node:timers/promises';
import { workflowIdOf } from '../decision/names.ts';
import type { Records } from './records.ts';
import type { Storage } from './storage.ts';
import type { TemporalConnection } from './temporal.ts';

const ROW_POLL_MS = 25;
const IDS_AT_ONCE = 1000;
const RETRY_PAUSE_MS = 1000;
/** Temporal ends a long poll by itself after 20 seconds. */
const LONG_POLL_MS = 60_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Any number of callers may wait on one decision, and they share the cost. */
export abstract class PendingWatch {
  /** Whether it learns of changes from the database, and not from Temporal. */
  abstract readonly readsRows: boolean;
  protected readonly waiters = new Map<string, Set<() => void>>();

  waitWhilePending(id: string, until: number, signal?: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const waiters = this.waiters.get(id) ?? new Set();
      const end = (hasMoved: boolean): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', giveUp);
        waiters.delete(wake);
        if (waiters.size === 0) this.forget(id);
        resolve(hasMoved);
      };
      const wake = (): void => end(true);
      // A timer cannot be set for weeks ahead, so a caller that has time left asks again.
      const giveUp = (): void => end(!signal?.aborted && Date.now() < until - 1000);
      const timer = setTimeout(giveUp, Math.min(until - Date.now(), LONGEST_TIMER_MS));
      signal?.addEventListener('abort', giveUp);
      this.waiters.set(id, waiters.add(wake));
      if (waiters.size === 1) this.watch(id);
    });
  }

  /** Wakes everyone, whose next request then meets the closed connection. */
  close(): void {
    for (const id of [...this.waiters.keys()]) this.wake(id);
  }

  protected wake(id: string): void {
    for (const wake of [...(this.waiters.get(id) ?? [])]) wake();
  }

  protected forget(id: string): void {
    this.waiters.delete(id);
  }

  protected abstract watch(id: string): void;
}

/** One long poll on each decision's history. The decision is read only when that has grown. */
export class HistoryWatch extends PendingWatch {
  readonly readsRows = false;
  private readonly polls = new Map<string, AbortController>();

  constructor(
    private readonly temporal: TemporalConnection,
    private readonly records: Records,
  ) {
    super();
  }

  protected watch(id: string): void {
    const poll = new AbortController();
    this.polls.set(id, poll);
    void (async () => {
      while (!poll.signal.aborted) {
        await this.follow(id, poll.signal).catch(() => sleep(RETRY_PAUSE_MS, undefined, poll).catch(() => {}));
      }
    })();
  }

  protected override forget(id: string): void {
    super.forget(id);
    this.polls.get(id)?.abort();
    this.polls.delete(id);
  }

  private async follow(id: string, signal: AbortSignal): Promise<void> {
    const { client } = this.temporal;
    const request = {
      namespace: client.options.namespace,
      execution: { workflowId: workflowIdOf(id) },
      waitNewEvent: true,
    };
    const poll = (nextPageToken?: Uint8Array) =>
      client.withAbortSignal(signal, () =>
        client.withDeadline(Date.now() + LONG_POLL_MS, () =>
          client.workflowService.getWorkflowExecutionHistory({ ...request, nextPageToken }),
        ),
      );
    for (let token: Uint8Array | undefined; !signal.aborted; ) {
      // A workflow that has been deleted has no history, and reading the decision says what became of it.
      const page = await poll(token).catch(() => undefined);
      if (signal.aborted) return;
      if (!page || page.history?.events?.length) {
        const { state } = await this.records.get(id);
        if (state !== 'open' && state !== 'awaiting_review' && !signal.aborted) return this.wake(id);
      }
      if (!page?.nextPageToken.length) throw new Error('The history has ended');
      token = page.nextPageToken;
    }
  }
}

/** One query on the database for all decisions, which costs Temporal nothing. */
export class RowWatch extends PendingWatch {
  readonly readsRows = true;
  private isPolling = false;

  constructor(private readonly storage: Storage) {
    super();
  }

  protected watch(): void {
    if (this.isPolling) return;
    this.isPolling = true;
    void (async () => {
      while (this.waiters.size > 0) {
        const startedAt = Date.now();
        await this.wakeSettled().catch(() => sleep(RETRY_PAUSE_MS));
        // With many waiting, the polls take at most a tenth of the database's time.
        await sleep(Math.min(Math.max(ROW_POLL_MS, 10 * (Date.now() - startedAt)), RETRY_PAUSE_MS));
      }
      this.isPolling = false;
    })();
  }

  private async wakeSettled(): Promise<void> {
    const ids = [...this.waiters.keys()];
    for (let first = 0; first < ids.length; first += IDS_AT_ONCE) {
      const some = ids.slice(first, first + IDS_AT_ONCE);
      for (const id of await this.storage.read((queries, { findSettled }) => findSettled(queries, some))) this.wake(id);
    }
  }
}
