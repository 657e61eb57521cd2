import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { openContext, sealScope } from '../content/sealed-call.ts';
import type { Asker } from '../decision/ownership.ts';
import { LONG_POLL_MS, type Settlements } from '../decision/settlements.ts';
import type { Session } from './session.ts';
import type { Storage } from './storage.ts';

const LOOK_PAUSE_MS = 200;

/** Looks at the database until it finds something, the time is up, or the signal aborts. */
export async function lookUntilFound<Item>(
  look: () => Promise<Item[]>,
  waitMs: number,
  signal: AbortSignal,
): Promise<Item[]> {
  for (const until = Date.now() + waitMs; !signal.aborted; ) {
    const found = await look();
    if (found.length > 0 || Date.now() >= until) return found;
    await sleep(Math.min(LOOK_PAUSE_MS, until - Date.now()), undefined, { signal }).catch(() => {});
  }
  return [];
}

/** Settlements, for a process that has the database. */
export class StoredSettlements {
  /** By consumer: the time before which it has been told everything. */
  private readonly toldUpTo = new LRUCache<string, number>({ max: 10_000 });

  constructor(private readonly storage: Storage) {}

  openAs({ caller, reach }: Asker): Settlements {
    const { storage, toldUpTo } = this;
    return {
      take(name, most, signal) {
        const key = JSON.stringify([caller, reach, name]);
        const look = () =>
          storage.read(async (queries, { takeDeliveries }, keyring) => {
            const range = { from: toldUpTo.get(key) ?? 0, most };
            const { deliveries, nextFrom } = await takeDeliveries(queries, keyring, { caller, reach, name }, range);
            toldUpTo.set(key, nextFrom);
            return deliveries;
          });
        return lookUntilFound(look, LONG_POLL_MS, signal);
      },
      mark: (name, delivery, deferMs) =>
        storage.write((queries, { markDelivery }) => markDelivery(queries, { caller, name }, delivery, deferMs)),
    };
  }
}

/** Notes that a scope waits on a held decision, which another scope may have started. The history does not grow. */
export async function noteWaitingScope(session: Session, decisionId: string, scope: string): Promise<void> {
  const { temporal, storage, records, caller, notedScopes } = session;
  const sealed = sealScope(temporal.keyring, scope, caller);
  const name = `${sealed.key}/${decisionId}`;
  if (notedScopes.has(name)) return;
  // Without the database a note takes a workflow, and the scope in the start needs none.
  const isFirst =
    !storage.hasDatabase && openContext(temporal.keyring, await records.proposal(decisionId)).scope === scope;
  if (!isFirst) await storage.lookUp({ waitingOn: decisionId, scope: sealed });
  notedScopes.set(name, true);
}
