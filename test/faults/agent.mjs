// An agent process. It takes jobs from its parent, and writes what it did and what it was promised to a shared file.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, UnavailableError } from 'loopgrid-temporal';

const note = (fact) => appendFileSync(process.argv[2], `${JSON.stringify(fact)}\n`);
const VERDICTS = { approved: 'human_approval_required', rejected: 'human_approval_required', blocked: 'blocked' };

class ProviderError extends Error {}

const decisions = await connect();
const refund = decisions.guard(
  {
    type: 'customer_refund',
    tool: 'refund.create',
    agent: { id: 'support-agent', version: '1' },
    authority: { acting_for: 'Example Store', scope: ['refund:create'] },
    model: { provider: 'scripted', name: 'test-model' },
    context: { prompt_version: 'support-v1' },
    identity: ({ order }) => order,
    policy: ({ path }) => ({ id: 'refund-policy', version: '1', decision: VERDICTS[path] ?? 'auto_allowed' }),
    deadlines: { executing: '10s' },
  },
  async ({ order, path, toolMs }, { decisionId }) => {
    note({ order, decisionId, fact: 'effect' });
    await sleep(toolMs);
    if (path === 'throws') throw new ProviderError();
    return { refunded: true };
  },
);

/** Sends a message until Temporal confirms it. From then on it must never be lost. */
async function insist(order, fact, send) {
  for (; ; await sleep(200)) {
    try {
      await send(`${fact}-${order}`);
      return note({ order, fact });
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
    }
  }
}

async function work(job) {
  const { order, path } = job;
  for (;;) {
    const result = await refund(job, { scope: 'ticket' }).catch((error) => {
      if (!(error instanceof ProviderError)) throw error;
    });
    // Asking again after a failure must give `spent`.
    if (!result) continue;
    const decision = decisions.get(result.decisionId);
    const outcome = (status) =>
      insist(order, status, (messageId) => decision.recordOutcome({ status }, { observer: 'billing', messageId }));
    if (result.status === 'unavailable') {
      await sleep(200);
    } else if (result.status === 'pending') {
      const review = { reviewer: 'lead@example.com', approved: path === 'approved' };
      await insist(order, 'review', (messageId) => decision.review({ ...review, messageId }));
    } else {
      if (result.status === 'executed') await outcome('succeeded');
      if (result.status === 'executed' && path === 'disputed') await sleep(1500).then(() => outcome('charged_back'));
      return { decisionId: result.decisionId, status: result.status };
    }
  }
}

process.on('disconnect', () => process.exit());
process.on('message', async (job) => {
  const answer = await work(job).catch((error) => ({ error: error.stack }));
  process.send({ order: job.order, ...answer });
});
process.send('ready');
