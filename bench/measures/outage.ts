import { setTimeout as sleep } from 'node:timers/promises';
import { hang, jsonAnswer } from '../../test/support/proxy.ts';
import { ourDecision } from '../decisions.ts';
import { inParallel, withStack } from '../stack.ts';
import { interleaved, median, repeated, row } from '../stats.ts';

const EVENTS_EACH = 6;

/** Calls come one by one with a pause, in which a healthy stack finishes the last one's writes. */
async function gateOf(stack) {
  const gates = await repeated(30, async () => {
    await sleep(30);
    return (await ourDecision(stack, { flush: false })).gate;
  });
  return median(gates);
}

/** Core's limit: so many writes in any sliding minute, and a Retry-After in whole seconds. */
function limitedTo(perMinute, accepted) {
  return (request, forward) => {
    if (!request.isWrite) return forward();
    const wait = (accepted.at(-perMinute) ?? 0) + 60_000 - Date.now();
    if (wait > 0)
      return jsonAnswer(429, { detail: 'Rate limit exceeded' }, { 'retry-after': `${Math.ceil(wait / 1000)}` });
    accepted.push(Date.now());
    return forward();
  };
}

/** The gate while Core hangs and behind a backlog, beside a healthy stack, and the draining of that backlog. */
export const outage = (scale) =>
  withStack({ proxied: true }, (healthy) =>
    withStack({ proxied: true }, async (troubled) => {
      for (const stack of [healthy, troubled]) await inParallel(200, 16, () => ourDecision(stack));
      const beside = async (measure) => {
        const { ours, reference } = await interleaved(5, {
          ours: () => gateOf(troubled),
          reference: () => gateOf(healthy),
        });
        return row(measure, 'ms', ours, { against: 'healthy', reference, target: { atMost: 1.5 } });
      };
      troubled.proxy.intercept = hang;
      const hanging = await beside('Gate while Core hangs');

      await inParallel(Math.ceil((5000 * scale) / EVENTS_EACH), 16, () => ourDecision(troubled, { flush: false }));
      const backlog = await beside(`Gate with a backlog of over ${5000 * scale} events`);

      // From the middle of one burst to the middle of the next but one.
      const accepted = [];
      troubled.proxy.intercept = limitedTo(600, accepted);
      for (const giveUpAt = Date.now() + 300_000; accepted.length <= 1500 && Date.now() < giveUpAt; ) await sleep(500);
      const share = (100 * 120_000) / (accepted[1500] - accepted[300]);
      return [
        hanging,
        backlog,
        row('Draining into 600 writes a minute', '% of it', [share], { target: { atLeast: 95 } }),
      ];
    }),
  );
