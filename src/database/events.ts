/** Each whole event that Core has signed. They are only ever added. */

import type { Keyring } from '../content/keyring.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { canonicalJson } from '../loopgrid/canonical.ts';
import { parseJson } from '../loopgrid/parse-json.ts';
import type { Receipt } from '../loopgrid/wire.ts';
import type { Queries } from './database.ts';

export interface StoredEvent {
  /** Core's answer, with its signature. */
  receipt: Receipt;
  /** What the workflow accepted. An event that only stands in for a refused one has none. */
  entry?: TimelineEntry;
}

/** Keeps a statement inside the number of parameters that either database takes. */
const ROWS_AT_ONCE = 500;

export async function addEvents(
  queries: Queries,
  keyring: Keyring,
  decisionId: string,
  events: StoredEvent[],
): Promise<void> {
  const keys = keyring.for(decisionId);
  const rows = events.map(({ receipt, entry }) => ({
    event_id: receipt.event_id,
    decision_id: decisionId,
    seq: Number(receipt.seq),
    occurred_at: Date.parse(receipt.occurred_at),
    // Canonical text, because `JSON.stringify` would change numbers that have been signed.
    sealed: keys.sealJson('event', { receipt: canonicalJson(receipt), entry }),
  }));
  for (let first = 0; first < rows.length; first += ROWS_AT_ONCE) {
    const some = rows.slice(first, first + ROWS_AT_ONCE);
    await queries
      .insertInto('events')
      .values(some)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** In the ledger's order. */
export async function readEvents(queries: Queries, keyring: Keyring, decisionId: string): Promise<StoredEvent[]> {
  const keys = keyring.for(decisionId);
  const rows = await queries
    .selectFrom('events')
    .select('sealed')
    .where('decision_id', '=', decisionId)
    .orderBy('seq')
    .execute();
  return rows.map(({ sealed }) => {
    const { receipt, entry } = keys.openJson<{ receipt: string; entry?: TimelineEntry }>('event', sealed);
    return { receipt: parseJson(receipt) as Receipt, entry };
  });
}
