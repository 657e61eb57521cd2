/** How an application hears that a held call has been settled. The library, the HTTP API and the database share it. */

import { type DecisionRecord, isFinal, type State } from './record.ts';
import { isSuperseded } from './successors.ts';

export const SETTLED_AS = ['approved', 'edited', 'rejected', 'cancelled', 'expired'] as const;

export interface Settlement {
  decisionId: string;
  /** The scope of a call that was told `pending`. */
  scope: string;
  /** The state that the decision entered: `authorized` once approved, and `rejected` once edited. */
  state: State;
  settledAs: (typeof SETTLED_AS)[number];
  tool: string;
}

/** A settlement that one process has taken for a while, so that no other of the same consumer is told it. */
export interface Delivery extends Settlement {
  scopeKey: string;
}

export type DeliveryName = Pick<Delivery, 'decisionId' | 'scopeKey'>;

/** How long a delivery stays with a process that does not renew it. */
export const LEASE_MS = 9000;
/** Short enough for any proxy to let an idle request live. */
export const LONG_POLL_MS = 20_000;

export interface Settlements {
  /** Takes up to `most` deliveries. If there are none, it waits a while for the first. */
  take(consumer: string, most: number, signal: AbortSignal): Promise<Delivery[]>;
  /** Keeps a delivery from being made again for `deferMs` or, without that, for good. */
  mark(consumer: string, delivery: DeliveryName, deferMs?: number): Promise<void>;
}

/** Undefined while a held decision waits, and for one whose wait goes on in a successor. */
export function findSettlement(record: DecisionRecord): Pick<Settlement, 'state' | 'settledAs'> | undefined {
  const { state, reviewResult, edited } = record;
  if (reviewResult === 'approved') return { state: 'authorized', settledAs: 'approved' };
  if (!isFinal(state) || isSuperseded(record)) return undefined;
  if (state === 'rejected') return { state, settledAs: edited ? 'edited' : 'rejected' };
  return { state, settledAs: state === 'expired' ? 'expired' : 'cancelled' };
}
