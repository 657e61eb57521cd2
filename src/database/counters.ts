/** What limits have counted. Each counter keeps a running total, so a grant reads only the shares that leave the window. */

import Big from 'big.js';
import { sql } from 'kysely';
import type { Keyring } from '../content/keyring.ts';
import { toMilliseconds } from '../decision/values.ts';
import type { Share } from '../rules/join.ts';
import type { Queries } from './database.ts';
import type { Tables } from './tables.ts';

type Counter = Tables['counters'];

export interface Tally {
  /** The shares that the decision has not been counted for yet, each with its counter's total. */
  totals: (Share & { key: string; total: string })[];
  /** Later than all else on these counters, whatever the clocks say. A repeated ruling keeps the time of the first. */
  at: number;
}

/** It leaves out `max` and `window`, so that changing them keeps the counts. */
export function nameCounter(keyring: Keyring, { limit, per }: Share): string {
  return keyring.name('limit', limit.id, limit.sum ? 'sum' : 'count', per);
}

export function findWindowStart({ limit: { window } }: Share, at: number): number {
  return window ? at - toMilliseconds(window) : 0;
}

const describeEmpty = (key: string): Counter => ({ key, total: '0', since: 0, used_at: 0 });

function lockCounter(queries: Queries, key: string): Promise<Counter> {
  return queries
    .insertInto('counters')
    .values(describeEmpty(key))
    .onConflict((conflict) => conflict.column('key').doUpdateSet({ key: sql`excluded.key` }))
    .returningAll()
    .executeTakeFirstOrThrow();
}

async function readCounter(queries: Queries, key: string): Promise<Counter> {
  return (
    (await queries.selectFrom('counters').selectAll().where('key', '=', key).executeTakeFirst()) ?? describeEmpty(key)
  );
}

/** The total from another start on. The start moves back when a window is made longer. */
async function slideWindow(queries: Queries, counter: Counter, since: number): Promise<string> {
  if (since === counter.since) return counter.total;
  const crossing = await queries
    .selectFrom('shares')
    .select(({ fn }) => ['amount', fn.countAll().as('count')])
    .where('counter_key', '=', counter.key)
    .where('counted_at', '>', Math.min(since, counter.since))
    .where('counted_at', '<=', Math.max(since, counter.since))
    .where('returned_at', 'is', null)
    .groupBy('amount')
    .execute();
  const sum = crossing.reduce(
    (total, { amount, count }) => total.plus(new Big(amount).times(String(count))),
    new Big(0),
  );
  return (since > counter.since ? new Big(counter.total).minus(sum) : sum.plus(counter.total)).toFixed();
}

function readShares(queries: Queries, decisionId: string): Promise<Tables['shares'][]> {
  return queries.selectFrom('shares').selectAll().where('decision_id', '=', decisionId).execute();
}

/** With `locks`, the totals hold until the transaction ends. Without, nothing is written. */
export async function readTally(
  queries: Queries,
  keyring: Keyring,
  { decisionId, shares, locks }: { decisionId?: string; shares: Share[]; locks: boolean },
): Promise<Tally> {
  const counted = decisionId && shares.length > 0 ? await readShares(queries, decisionId) : [];
  const wanted = shares
    .map((share) => ({ ...share, key: nameCounter(keyring, share), total: '0' }))
    .filter(({ key }) => !counted.some(({ counter_key }) => counter_key === key));
  const counters = new Map<string, Counter>();
  for (const key of wanted.map(({ key }) => key).sort()) {
    counters.set(key, await (locks ? lockCounter : readCounter)(queries, key));
  }
  if (wanted.length === 0) return { totals: [], at: counted[0]?.counted_at ?? Date.now() };
  const at = Math.max(Date.now(), ...[...counters.values()].map(({ used_at }) => used_at + 1));
  for (const share of wanted) {
    const since = findWindowStart(share, at);
    share.total = await slideWindow(queries, counters.get(share.key) as Counter, since);
    if (!locks) continue;
    await queries
      .updateTable('counters')
      .set({ total: share.total, since, used_at: at })
      .where('key', '=', share.key)
      .execute();
  }
  return { totals: wanted, at };
}

/** Counts a claim. The tally must have been read with its locks, in this transaction. */
export async function countShares(queries: Queries, decisionId: string, { totals, at }: Tally): Promise<void> {
  for (const { key, total, amount } of totals) {
    const share = { decision_id: decisionId, counter_key: key, amount, counted_at: at, returned_at: null };
    await queries.insertInto('shares').values(share).execute();
    await queries
      .updateTable('counters')
      .set({ total: new Big(total).plus(amount).toFixed() })
      .where('key', '=', key)
      .execute();
  }
}

/** Gives a decision's shares back, or counts them again at their first time. Its action must be locked. */
export async function setSharesReturned(queries: Queries, decisionId: string, isReturned: boolean): Promise<void> {
  const shares = (await readShares(queries, decisionId)).sort((a, b) => (a.counter_key < b.counter_key ? -1 : 1));
  for (const { counter_key: key, amount, counted_at, returned_at } of shares) {
    if (isReturned === (returned_at !== null)) continue;
    const counter = await lockCounter(queries, key);
    const at = Math.max(Date.now(), counter.used_at + 1);
    const total = new Big(counter.total)
      [isReturned ? 'minus' : 'plus'](counted_at > counter.since ? amount : 0)
      .toFixed();
    await queries.updateTable('counters').set({ total, used_at: at }).where('key', '=', key).execute();
    await queries
      .updateTable('shares')
      .set({ returned_at: isReturned ? at : null })
      .where('decision_id', '=', decisionId)
      .where('counter_key', '=', key)
      .execute();
  }
}
