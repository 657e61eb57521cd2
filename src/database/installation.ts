/** The database's own id and state. */

import { randomUUID } from 'node:crypto';
import type { Queries } from './database.ts';
import { migrate } from './migrations.ts';
import type { DatabaseState, Tables } from './tables.ts';

export type Installation = Pick<Tables['installation'], 'id' | 'owner' | 'state'>;

/** Undefined for an empty database. */
export async function readInstallation(queries: Queries): Promise<Installation | undefined> {
  return queries
    .selectFrom('installation')
    .select(['id', 'owner', 'state'])
    .executeTakeFirst()
    .catch((error) =>
      error.code === '42P01' || /no such table/.test(error.message) ? undefined : Promise.reject(error),
    );
}

/** Brings the tables up to date, and gives an empty database its id. `owner` stands for the namespace that it serves. */
export async function install(queries: Queries, owner: string, state: DatabaseState): Promise<Installation> {
  await migrate(queries);
  await queries.transaction().execute((transaction) =>
    transaction
      .insertInto('installation')
      .values({ slot: 1, id: randomUUID(), owner, state, checked_at: Date.now() })
      .onConflict((conflict) => conflict.doNothing())
      .execute(),
  );
  return (await readInstallation(queries)) as Installation;
}

/** Gives false, and changes nothing, if the state was not `from`. */
export async function changeState(queries: Queries, from: DatabaseState, to: DatabaseState): Promise<boolean> {
  const { numUpdatedRows } = await queries
    .updateTable('installation')
    .set({ state: to })
    .where('state', '=', from)
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

/** Stops all grants, and gives the database a new id, so that no other copy of it passes for it. */
export async function reinstall(queries: Queries): Promise<string> {
  const id = randomUUID();
  await queries.updateTable('installation').set({ id, state: 'importing' }).execute();
  return id;
}

/** A write that changes nothing of note. It fails on a database that answers reads only, such as one with a full disk. */
export async function tryWriting(queries: Queries): Promise<void> {
  await queries.updateTable('installation').set({ checked_at: Date.now() }).execute();
}
