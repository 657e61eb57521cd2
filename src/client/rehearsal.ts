/** Tries a signal on a copy of its decision first. Even a refused signal takes room in a history, which Temporal limits. */

import { LRUCache } from 'lru-cache';
import { RefusedError, UnavailableError } from '../decision/errors.ts';
import { Journal } from '../decision/journal.ts';
import { receive } from '../decision/machine.ts';
import type { Signal } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { byteSize } from '../decision/values.ts';
import { Turnstile } from '../guard/turnstile.ts';
import type { Records } from './records.ts';

/** What a decision is sent unrehearsed. Ordinary use stays inside it, and so needs no worker and no further request. */
const ALLOWANCE = { messages: 200, bytes: 128 * 1024 };
/** A decision that has refused or dropped this many messages gets no further allowance. */
const MOST_WASTED = 20;
const REMEMBERED_DECISIONS = 100_000;

/** Whether the decision has taken the message. Throws if it refused it. */
export function wasTaken({ id, memory, refused }: DecisionRecord, messageId: string | undefined): boolean {
  if (messageId === undefined || memory.messageIds.includes(messageId)) return true;
  const refusal = refused.findLast((entry) => entry.messageId === messageId);
  if (refusal) throw new RefusedError(id, refusal.reason);
  return false;
}

/** What would become of the decision. Throws if it would refuse the signal. */
export function rehearse(record: DecisionRecord, signal: Signal): Journal {
  const copy = new Journal(structuredClone(record));
  receive(copy, signal, Date.now(), true);
  wasTaken(copy.record, signal.message.messageId);
  return copy;
}

/** Past its allowance, a decision is sent only what it would take, one signal at a time. */
export class HistoryBudget {
  private readonly left = new LRUCache<string, typeof ALLOWANCE>({
    max: REMEMBERED_DECISIONS,
    memoMethod: () => ({ ...ALLOWANCE }),
  });
  private readonly turnstile = new Turnstile();

  constructor(private readonly records: Records) {}

  spend(id: string, signal: Signal, send: (signal: Signal) => Promise<void>): Promise<void> {
    const left = this.left.memo(id);
    left.bytes -= byteSize(signal.message);
    if (--left.messages >= 0 && left.bytes >= 0) return send(signal);
    return this.turnstile.pass(id, async () => {
      const { record } = await this.records.read(id);
      if (record.backlog?.waitsForDatabase) throw new UnavailableError(record.evidence.error);
      const { memory, refusedCount } = rehearse(record, signal).record;
      if (memory.repeats > record.memory.repeats) return;
      // A return is always taken, but not content that is past the decision's limit.
      const losesContent = refusedCount > record.refusedCount;
      await send(losesContent ? ({ ...signal, message: { ...signal.message, content: undefined } } as Signal) : signal);
      if (refusedCount + memory.repeats < MOST_WASTED) this.left.delete(id);
    });
  }
}
