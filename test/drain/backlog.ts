import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { about, allow, hold } from '../../bench/decisions.ts';

const refund = { ...about, tool: 'refund.create' };

/** The kinds of call that a backlog can be made of, with the events that each gives. */
export const CALLS = {
  allowed: { verdict: allow, status: 'executed', events: 5 },
  held: { verdict: hold, status: 'pending', events: 2 },
};

/** Makes calls without waiting for their evidence, reports the outcomes of those that ran, and gives their decisions. */
export function makeBacklog(decisions, count, { verdict, status } = CALLS.allowed) {
  const guarded = decisions.guard({ ...refund, policy: () => verdict }, () => ({ refunded: true }));
  return pLimit(8).map(Array(count).keys(), async () => {
    const result = await guarded({ amount: 25 }, { scope: randomUUID() });
    if (result.status !== status) throw new Error(`A call behind the backlog was ${result.status}`);
    const decision = decisions.get(result.decisionId);
    if (status === 'executed') await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
    return decision;
  });
}

/** Asks Core's `/ready` for its number of events until it has `total`. Throws if it hangs, or stops growing. */
export async function watchDrain(coreUrl, total) {
  let [written, grewAt] = [0, Date.now()];
  while (written < total) {
    await sleep(250);
    const { events } = await (await fetch(`${coreUrl}/ready`, { signal: AbortSignal.timeout(20_000) })).json();
    if (events > written) [written, grewAt] = [events, Date.now()];
    if (Date.now() - grewAt > 120_000) throw new Error(`The drain stopped at ${written} of ${total} events`);
  }
}
