/** Fills a database from Temporal after a loss or a restore. It needs no worker, and the result grants nothing yet. */

import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import type { Keyring } from '../../content/keyring.ts';
import { countDecisions } from '../../database/lists.ts';
import { beginRebuild, LEASE_MS, readUpkeep, takeLease } from '../../database/upkeep.ts';
import { adoptDatabase } from '../../namespace/database.ts';
import { type Upkeep, write } from './context.ts';
import { advanceReadIn } from './read-in.ts';
import { Runs } from './runs.ts';

export interface RebuildOptions {
  client: Client;
  keyring: Keyring;
  url: string;
  logger: Upkeep['logger'];
  /** Told how many decisions the database has so far. */
  onProgress(decisions: number): void;
}

/** If this process ends early, a worker finishes the work, and leaves the database `held` too. */
export async function rebuildDatabase({ client, keyring, url, logger, onProgress }: RebuildOptions): Promise<void> {
  const holder = randomUUID();
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  const database = await adoptDatabase(url, { client, keyring }, (queries) => beginRebuild(queries, holder));
  const upkeep: Upkeep = { database, runs: new Runs(client, signal), holder, signal, logger };
  const renew = (): Promise<boolean> => write(upkeep, (queries) => takeLease(queries, holder));
  const renewal = setInterval(() => renew().catch(() => {}), LEASE_MS / 3);
  try {
    for (;;) {
      const { state, progress } = await database.read(readUpkeep);
      if (state !== 'importing') break;
      if (!(await renew())) {
        throw new Error('Another process has taken the rebuild over. `loopgrid-temporal database status` follows it.');
      }
      await advanceReadIn(upkeep, progress);
      onProgress(await database.read((queries) => countDecisions(queries, {})));
    }
  } finally {
    clearInterval(renewal);
    await write(upkeep, (queries) => takeLease(queries, holder, 0)).catch(() => {});
    await database.close();
  }
}
