import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { CoreClient } from '../../dist/loopgrid/client.js';
import { about, hold, ourDecision } from '../decisions.ts';
import { inParallel, withStack } from '../stack.ts';
import { interleaved, median, repeated, row, timed } from '../stats.ts';
import { openInbox } from './inbox.ts';

/** Leaves so many decisions awaiting review, with their evidence written. */
function fill({ decisions }, count) {
  return inParallel(count, 32, async (order) => {
    const proposedAction = { tool: 'refund.create', input: { order, amount: 250 }, summary: `Refund order ${order}` };
    const review = { deadline: 3_600_000 + ((order * 7919) % 10_000) * 60_000 };
    await (await decisions.start({ ...about, proposedAction, policy: { ...hold, review } })).flush({ timeout: '2m' });
  });
}

function peakMegabytes({ child }) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]) / 1000;
}

/** The same work on a stack with 100 decisions awaiting review and on one with 100 times as many. */
export const growth = (scale) =>
  withStack({}, (few) =>
    withStack({}, async (many) => {
      const count = 10_000 * scale;
      await fill(few, 100);
      await fill(many, count);
      assert.ok((await many.decisions.count({ state: 'awaiting_review' })) > count * 0.99);
      const memory = row(`Worker's peak memory, ${count} awaiting review`, 'MB', [peakMegabytes(many.worker)], {
        target: { atMost: 500 },
      });

      const beside = async (measure, samples, prepare) => {
        const [onFew, onMany] = [await prepare(few), await prepare(many)];
        const roundOf = (sample) => async () => median(await repeated(samples, sample));
        const { ours, reference } = await interleaved(5, { ours: roundOf(onMany), reference: roundOf(onFew) });
        return row(`${measure}, ${count} stored`, 'ms', ours, {
          against: '100 stored',
          reference,
          target: { atMost: 1.5 },
        });
      };
      const inboxes = new Map([
        [few, await openInbox(few)],
        [many, await openInbox(many)],
      ]);
      const pages = [];
      for (const kind of Object.keys(inboxes.get(few))) {
        pages.push(await beside(`Inbox queue, ${kind}`, 3, (stack) => inboxes.get(stack)[kind]));
      }
      return [
        memory,
        ...pages,
        await beside('Ledger write', 100, ({ ledgerUrl }) => {
          const core = new CoreClient({ baseUrl: ledgerUrl });
          return () =>
            timed(() => core.createDecision({ decision_type: 'refund', service_name: 'bench', agent: about.agent }));
        }),
        await beside('Gate', 30, (stack) => async () => (await ourDecision(stack)).gate),
      ];
    }),
  );
