import { setImmediate } from 'node:timers/promises';
import { CHAIN_START, eventFault, type Signer } from '../loopgrid/proof.ts';
import type { OpenedEvent } from '../loopgrid/summary.ts';
import type { Payload, Proof, Verification } from '../loopgrid/wire.ts';
import { eventIn } from './rows.ts';
import type { EventRow, Store } from './store.ts';

const PAGE = 100;
const MAX_FAILURES = 100;

function proofIn(json: string | undefined): Partial<Proof> | undefined {
  try {
    return JSON.parse(json ?? '');
  } catch {
    return undefined;
  }
}

function reasonAgainst(row: EventRow, event: OpenedEvent, store: Store, signer: Signer): string | undefined {
  const fault = eventFault(event, signer, event.disclosed);
  if (fault) return `${fault}_mismatch`;
  if (event.decision_id !== row.decision_id || event.event_type !== row.event_type) return 'index_mismatch';
  if (event.privacy_mode === 'full' && !event.disclosed) return 'payload_missing';
  const previous = row.seq === 1 ? CHAIN_START : proofIn(store.proofAt(row.seq - 1))?.chain_hash;
  return previous === event.proof.previous_chain_hash ? undefined : 'previous_chain_hash_mismatch';
}

/** Checks each row, and its link to the row before it. Gives the events that can be read, sound or not. */
function checkRows(rows: EventRow[], store: Store, signer: Signer, failures: Payload[]): OpenedEvent[] {
  return rows.flatMap((row) => {
    const event = eventIn(row);
    const reason = event ? reasonAgainst(row, event, store, signer) : 'unreadable';
    if (reason && failures.length < MAX_FAILURES) failures.push({ seq: row.seq, event_id: event?.event_id, reason });
    return event ?? [];
  });
}

function verdict(store: Store, signer: Signer, failures: Payload[], found: number, written: number): Verification {
  if (found !== written) failures.push({ reason: 'event_count_mismatch', found, written });
  return {
    valid: failures.length === 0,
    failures,
    checked_events: found,
    total_ledger_events: store.head()?.seq ?? 0,
    key_id: signer.keyId,
    signature_algorithm: signer.algorithm,
    workspace_id: store.workspaceId,
  };
}

/** Reads and checks one decision's events only, so the cost does not grow with the ledger. */
export function checkDecision(
  store: Store,
  signer: Signer,
  id: string,
): { events: OpenedEvent[]; verification: Verification } {
  return store.read(() => {
    const rows = store.eventsOf(id);
    const failures: Payload[] = [];
    const events = checkRows(rows, store, signer, failures);
    return {
      events,
      verification: verdict(store, signer, failures, rows.length, store.decision(id)?.event_count ?? 0),
    };
  });
}

/** Checks the whole chain as it stands now, a page at a time so that writes carry on. */
export async function checkWorkspace(store: Store, signer: Signer, signal: AbortSignal): Promise<Verification> {
  const [last, written] = store.read(() => [store.head()?.seq ?? 0, store.countedEvents()] as const);
  const failures: Payload[] = [];
  let found = 0;
  // A sound ledger has no gaps, so a row numbered past the count is a failure that the count itself reports.
  const end = Math.min(last, written);
  for (let first = 1; first <= end; first += PAGE) {
    const rows = store.eventsBetween(first, Math.min(first + PAGE - 1, end));
    checkRows(rows, store, signer, failures);
    found += rows.length;
    await setImmediate(undefined, { signal });
  }
  return verdict(store, signer, failures, found, Math.max(last, written));
}
