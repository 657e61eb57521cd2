import type { Logger } from '@temporalio/common';
import pLimit from 'p-limit';
import type { Database, Queries } from '../../database/database.ts';
import type { Runs } from './runs.ts';

/** What each part of the upkeep works with. */
export interface Upkeep {
  database: Database;
  runs: Runs;
  /** This process's name in the lease. */
  holder: string;
  signal: AbortSignal;
  logger: Pick<Logger, 'info' | 'warn' | 'error'>;
}

const AT_ONCE = 4;

/** The upkeep is what makes a database ready, so it does not wait for that. */
export function write<Result>({ database }: Upkeep, work: (queries: Queries) => Promise<Result>): Promise<Result> {
  return database.write(work, { mustBeReady: false });
}

/** A few at a time. One that fails does not hold up the others, and its error is thrown once they have all ended. */
export async function visitAll<Item>(items: Item[], visit: (item: Item) => Promise<unknown>): Promise<void> {
  const limit = pLimit(AT_ONCE);
  const results = await Promise.allSettled(items.map((item) => limit(visit, item)));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}
