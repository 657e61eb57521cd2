/** What the upkeep remembers: which process does it, how far it has got, and what is still to do for each decision. */

import type { Queries } from './database.ts';
import { type ChoreKind, type DatabaseState, type Tables, toFlag } from './tables.ts';

export const LEASE_MS = 15_000;

export interface Progress {
  /** The read-in's last finished page. */
  readIn?: { startedAt: number; pass: number; pageToken?: string };
  /** The read-in follows a loss, so it leaves the database `held`. */
  isRebuild?: boolean;
  /** `after` is the last open decision that the sweep has looked at in its present round. */
  sweep?: { at: number; after?: string };
}

export async function readUpkeep(
  queries: Queries,
): Promise<{ state: DatabaseState; holder: string; leaseUntil: number; progress: Progress }> {
  const { state, holder, lease_until, progress } = await queries
    .selectFrom(['installation', 'upkeep'])
    .select(['state', 'holder', 'lease_until', 'progress'])
    .executeTakeFirstOrThrow();
  return { state, holder, leaseUntil: lease_until, progress: JSON.parse(progress) };
}

/** Takes the lease if it is free, or renews it. With `until` at 0 it gives it up. */
export async function takeLease(queries: Queries, holder: string, until = Date.now() + LEASE_MS): Promise<boolean> {
  const { numUpdatedRows } = await queries
    .updateTable('upkeep')
    .set({ holder, lease_until: until })
    .where(({ or, eb }) => or([eb('holder', '=', holder), eb('lease_until', '<', Date.now())]))
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

/** Gives false, and changes nothing, if another process has taken the lease. */
export async function saveProgress(queries: Queries, holder: string, progress: Progress): Promise<boolean> {
  const { numUpdatedRows } = await queries
    .updateTable('upkeep')
    .set({ progress: JSON.stringify(progress) })
    .where('holder', '=', holder)
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

/** Takes the lease from whoever has it, and begins the read-in anew. */
export async function beginRebuild(queries: Queries, holder: string): Promise<void> {
  const progress = JSON.stringify({ isRebuild: true } satisfies Progress);
  await queries
    .updateTable('upkeep')
    .set({ holder, lease_until: Date.now() + LEASE_MS, progress })
    .execute();
}

/** A chore that is noted again goes to the end of its queue. */
export async function noteChore(queries: Queries, kind: ChoreKind, id: string, revision = 0): Promise<void> {
  const changing = { revision, noted_at: Date.now() };
  await queries
    .insertInto('chores')
    .values({ kind, decision_id: id, ...changing })
    .onConflict((conflict) => conflict.columns(['kind', 'decision_id']).doUpdateSet(changing))
    .execute();
}

/** Gives the chore, if there was one. */
export function dropChore(queries: Queries, kind: ChoreKind, id: string): Promise<Tables['chores'] | undefined> {
  return queries
    .deleteFrom('chores')
    .where('kind', '=', kind)
    .where('decision_id', '=', id)
    .returningAll()
    .executeTakeFirst();
}

/** Those that have waited longest. */
export function listChores(queries: Queries, kind: ChoreKind, limit: number): Promise<Tables['chores'][]> {
  return queries.selectFrom('chores').selectAll().where('kind', '=', kind).orderBy('noted_at').limit(limit).execute();
}

export type RowFacts = Pick<Tables['decisions'], 'id' | 'revision' | 'task_queue' | 'is_open'> & { is_failing: number };

const ROW_FACTS = ['id', 'revision', 'task_queue', 'is_open', 'is_failing'] as const;

export function readRowFacts(queries: Queries, id: string): Promise<RowFacts | undefined> {
  return queries.selectFrom('decisions').select(ROW_FACTS).where('id', '=', id).executeTakeFirst();
}

/** The ids of open or of failing decisions, in their order. */
export async function listIds(
  queries: Queries,
  flag: 'is_open' | 'is_failing',
  { after = '', limit }: { after?: string; limit: number },
): Promise<string[]> {
  const rows = await queries
    .selectFrom('decisions')
    .select('id')
    .where((eb) => eb(flag, '=', eb.lit(1)))
    .where('id', '>', after)
    .orderBy('id')
    .limit(limit)
    .execute();
  return rows.map(({ id }) => id);
}

export async function markFailing(queries: Queries, id: string, isFailing: boolean): Promise<void> {
  await queries
    .updateTable('decisions')
    .set({ is_failing: toFlag(isFailing) })
    .where('id', '=', id)
    .execute();
}

export async function countFailing(queries: Queries): Promise<number> {
  const { count } = await queries
    .selectFrom('decisions')
    .select(({ fn }) => fn.countAll().as('count'))
    .where((eb) => eb('is_failing', '=', eb.lit(1)))
    .executeTakeFirstOrThrow();
  return Number(count);
}

export async function countChores(queries: Queries, kind: ChoreKind): Promise<number> {
  const { count } = await queries
    .selectFrom('chores')
    .select(({ fn }) => fn.countAll().as('count'))
    .where('kind', '=', kind)
    .executeTakeFirstOrThrow();
  return Number(count);
}
