/** Keeps the database in step with Temporal. Every worker starts it, and the one that holds a lease does the work. */

import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { startChangeDecisions } from '../../client/change-decisions.ts';
import { readStanding } from '../../database/changes.ts';
import type { Database } from '../../database/database.ts';
import { LEASE_MS, readUpkeep, saveProgress, takeLease } from '../../database/upkeep.ts';
import { CoreClient } from '../../loopgrid/client.ts';
import type { CoreSettings } from '../../loopgrid/settings.ts';
import { backfillNext } from './backfill.ts';
import { type Upkeep, write } from './context.ts';
import { advanceReadIn } from './read-in.ts';
import { Runs } from './runs.ts';
import { sweep } from './sweep.ts';

const POLL_MS = 2000;
/** The backfill rests this many times as long as it has worked, so it takes a fifth of one of Core's threads at most. */
const BACKFILL_REST = 4;
/** A database that is down must not keep a worker from stopping. The lease then runs out by itself. */
const HAND_BACK_MS = 2000;

export interface UpkeepOptions {
  client: Client;
  taskQueue: string;
  database: Database;
  core: CoreSettings;
  sweepMs: number;
  logger: Upkeep['logger'];
}

/** Takes a step again and again, after the pause that it gives. A fault is logged once, and slows the steps down. */
async function repeat({ signal, logger }: Upkeep, job: string, step: () => Promise<number>): Promise<void> {
  let logged: string | undefined;
  while (!signal.aborted) {
    let pauseMs = POLL_MS;
    try {
      pauseMs = await step();
      logged = undefined;
    } catch (error) {
      const reason = (error as Error).message;
      if (!signal.aborted && reason !== logged) logger.warn(`The worker could not ${job}, and tries again`, { reason });
      logged = reason;
    }
    await sleep(pauseMs, undefined, { signal, ref: false }).catch(() => {});
  }
}

/** Says whether this process holds the lease. It writes only when the lease is free, or is its own and a third gone. */
async function holdLease(upkeep: Upkeep): Promise<boolean> {
  const { holder, leaseUntil } = await upkeep.database.read(readUpkeep);
  const isOwn = holder === upkeep.holder;
  if (leaseUntil - Date.now() > (isOwn ? (LEASE_MS * 2) / 3 : 0)) return isOwn;
  return write(upkeep, (queries) => takeLease(queries, upkeep.holder));
}

async function readInOrSweep(upkeep: Upkeep, sweepMs: number): Promise<number> {
  const { state, progress } = await upkeep.database.read(readUpkeep);
  if (state === 'importing') return advanceReadIn(upkeep, progress).then(() => 0);
  if (!progress.sweep)
    await write(upkeep, (queries) => saveProgress(queries, upkeep.holder, { sweep: { at: Date.now() } }));
  else if (Date.now() - progress.sweep.at >= sweepMs) await sweep(upkeep, progress.sweep);
  return Math.min(sweepMs, POLL_MS);
}

/** Gives the function that ends it. */
export function startUpkeep({
  client,
  taskQueue,
  database,
  core,
  sweepMs,
  logger,
}: UpkeepOptions): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const upkeep: Upkeep = { database, runs: new Runs(client, signal), holder: randomUUID(), signal, logger };
  const coreClient = new CoreClient(core);
  const asHolder = (step: () => Promise<number>) => async () => ((await holdLease(upkeep)) ? step() : POLL_MS);
  const backfill = async (): Promise<number> => {
    const startedAt = Date.now();
    const { state } = await database.read(readUpkeep);
    const hasWorked = state !== 'importing' && (await backfillNext(upkeep, coreClient));
    return hasWorked ? (Date.now() - startedAt) * BACKFILL_REST : POLL_MS;
  };
  const followRules = async (): Promise<number> => {
    // Compiles new rules here, where no ruling holds a lock meanwhile.
    await database.read((queries) => readStanding(queries, database.keyring));
    await startChangeDecisions(database, client, taskQueue);
    return POLL_MS;
  };
  const jobs = Promise.all([
    // A step of the other jobs can take longer than the lease lasts.
    repeat(upkeep, "renew the upkeep's lease", () => holdLease(upkeep).then(() => POLL_MS)),
    repeat(upkeep, "follow changes to the company's rules", followRules),
    repeat(
      upkeep,
      'bring the database in step with Temporal',
      asHolder(() => readInOrSweep(upkeep, sweepMs)),
    ),
    repeat(upkeep, "fetch earlier decisions' signed events from Core", asHolder(backfill)),
  ]);

  let stopped: Promise<void> | undefined;
  return () => {
    stopping.abort();
    const handBack = (): Promise<unknown> => write(upkeep, (queries) => takeLease(queries, upkeep.holder, 0));
    stopped ??= Promise.race([jobs.then(handBack), sleep(HAND_BACK_MS, undefined, { ref: false })]).then(
      () => {},
      () => {},
    );
    return stopped;
  };
}
