// An agent process. It takes jobs from its parent, and writes what it did and what it was promised to a shared file.
import { setTimeout as sleep } from 'node:timers/promises';
import { skewClock } from './clock.mjs';
import { insist, ProviderError } from './refund.mjs';

const { way, clockLeadMs } = JSON.parse(process.argv[2]);
skewClock(clockLeadMs);
process.on('disconnect', () => process.exit());
const gate = await (await import(`./${way}.mjs`)).openGate();

async function work(job) {
  const { order, path } = job;
  for (;;) {
    const result = await gate.call(job).catch((error) => {
      if (!(error instanceof ProviderError)) throw error;
    });
    // Asking again after a failure must give `spent`.
    if (!result) continue;
    const { decisionId, status } = result;
    const recordOutcome = (word) => insist(order, word, (messageId) => gate.recordOutcome(decisionId, word, messageId));
    if (status === 'unavailable') {
      await sleep(200);
    } else if (status === 'pending') {
      const approved = path === 'approved';
      await insist(order, 'review', (messageId) => gate.review(decisionId, { approved, messageId }));
    } else {
      if (status === 'executed') await recordOutcome('succeeded');
      if (status === 'executed' && path === 'disputed') await sleep(1500).then(() => recordOutcome('charged_back'));
      return { decisionId, status };
    }
  }
}

process.on('message', async (job) => {
  const answer = await work(job).catch((error) => ({ error: error.stack }));
  process.send({ order: job.order, way, ...answer });
});
process.send('ready');
