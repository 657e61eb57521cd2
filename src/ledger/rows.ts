import { isJsonObject } from '../loopgrid/canonical.ts';
import { parseJson } from '../loopgrid/parse-json.ts';
import { isSignedEvent } from '../loopgrid/proof.ts';
import type { OpenedEvent } from '../loopgrid/summary.ts';
import type { Receipt } from '../loopgrid/wire.ts';
import type { EventRow } from './store.ts';

/** The event in a row, or nothing if the row has been damaged beyond reading. */
export function eventIn(row: EventRow): OpenedEvent | undefined {
  try {
    const event = { ...(parseJson(row.content) as object), seq: row.seq, proof: JSON.parse(row.proof) };
    if (!isSignedEvent(event)) return undefined;
    if (row.disclosure === null) return event;
    const disclosed = parseJson(row.disclosure);
    return isJsonObject(disclosed) ? { ...event, disclosed } : undefined;
  } catch {
    return undefined;
  }
}

export function receiptOf({ disclosed, ...event }: OpenedEvent): Receipt {
  return disclosed ? { ...event, payload: disclosed, signed_payload: event.payload, payload_available: true } : event;
}
