// Saves what this release stores, for later releases to open: npx tsx test/upgrade/record.ts NAME
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { historyToJSON } from '@temporalio/common/proto-utils';
import getPort from 'get-port';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { ReviewSigner } from '../../src/client/review-signer.ts';
import { connect } from '../../src/index.ts';
import { startLedger } from '../../src/ledger/index.ts';
import { startWorker } from '../../src/worker/index.ts';
import { ROOT } from '../support/processes.ts';
import { jsonAnswer, startProxy } from '../support/proxy.ts';

const folder = join(ROOT, 'test/fixtures/releases', process.argv[2]);
if (existsSync(folder)) throw new Error(`${folder} exists, and a saved release is never rewritten`);

const secret = 'the-secret-of-the-saved-fixtures';
const signer = new ReviewSigner('the-review-key-of-the-saved-fixtures');
const dataDir = mkdtempSync(join(tmpdir(), 'loopgrid-record-'));
const temporal = await startTemporalServer({ dataDir, port: await getPort() });
const ledger = await startLedger({ dataDir, port: 0 });
const proxy = await startProxy(ledger.url);
const asSqlite = (request, forward) =>
  request.path.endsWith('/info') ? jsonAnswer(200, { database: { provider: 'sqlite' } }) : forward();
proxy.intercept = asSqlite;
const env = { TEMPORAL_ADDRESS: temporal.address, LOOPGRID_BASE_URL: proxy.url, LOOPGRID_TEMPORAL_SECRET: secret };
const worker = await startWorker({
  env,
  reviewPublicKeys: [signer.publicKey],
  notify: async () => {},
  tuning: { identity: 'worker' },
});
const decisions = await connect({ env });
const { client } = decisions.session.temporal;

const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent' },
  authority: { acting_for: 'Example Store' },
  model: { name: 'scripted' },
  context: { prompt_version: 'support-v1' },
};
const input = { amount: 250, at: new Date(0) };
const [allow, hold, block] = ['auto_allowed', 'human_approval_required', 'blocked'].map((decision) => ({
  id: 'refund-policy',
  decision,
}));
const quorum = { ...hold, review: { approvals: 2, escalation: { after: 1, to: ['cfo@example.com'] } } };
const review = (decision, reviewer, more) =>
  decision.review({ reviewer, approved: true, ...more }, { signer, identifiedBy: 'oidc' });
const run = (decision) => decision.run(input, () => 'done');
const outcome = (decision) => decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
const approve = (decision) => review(decision, 'lead@example.com');
const observe = (decision) => {
  decision.modelCompleted({ model: 'scripted', request: 'a', response: 'b' });
  decision.toolRequested({ tool: 'refund.create', input });
  decision.toolExecuted({ tool: 'refund.create', error: new Error('failed') });
};
const pause = () => sleep(2500);

const PATHS = {
  open: [undefined],
  'awaiting-review': [hold],
  'half-approved': [quorum, approve, pause],
  authorized: [hold, approve, (decision) => decision.run({ amount: 1 }, () => {})],
  executing: [allow, (decision) => decision.authorize(input), outcome],
  uncertain: [{ policy: allow, deadlines: { executing: 1000 } }, (decision) => decision.authorize(input), pause],
  'awaiting-outcome': [undefined, (decision) => decision.recordPolicy(allow), observe],
  allowed: [allow, run, outcome, pause, outcome],
  approved: [quorum, approve, (decision) => review(decision, 'cfo@example.com'), run, outcome],
  edited: [
    hold,
    (decision) => review(decision, 'lead@example.com', { approved: false, suggestedInput: { amount: 70 } }),
  ],
  blocked: [block, pause, observe],
  expired: [{ policy: hold, deadlines: { awaiting_review: 1 } }],
  unconfirmed: [{ policy: allow, deadlines: { awaiting_outcome: 1 } }, run],
  cancelled: [
    hold,
    ({ id }) => client.workflow.getHandle(`decision/${id}`).signal('cancel', 7),
    ({ id }) => client.workflow.getHandle(`decision/${id}`).cancel(),
  ],
};

async function take(id, [start, ...steps]) {
  const options = start?.deadlines ? start : { policy: start };
  const decision = await decisions.start({
    ...about,
    ...options,
    id,
    proposedAction: { tool: 'refund.create', input },
  });
  for (const step of steps) await step(decision);
}

await Promise.all(Object.entries(PATHS).map(([id, path]) => take(id, path)));
const guarded = await decisions.guard({ ...about, tool: 'refund.create', policy: hold }, () => {})(input, {
  scope: 'ticket-77',
});
await sleep(14_000);
const bundle = await decisions.get('approved').exportBundle();
proxy.intercept = () => 'drop';
await take('in-an-outage', [allow, run, outcome, pause]);

const histories = {};
for await (const { workflowId, type } of client.workflow.list()) {
  if (type === 'loopgridConfig') continue;
  const history = historyToJSON(await client.workflow.getHandle(workflowId).fetchHistory());
  histories[workflowId] = JSON.parse(history, (key, value) =>
    key === 'identity' || key === 'stackTrace' ? '' : value,
  );
  for (const { workflowTaskScheduledEventAttributes: task } of histories[workflowId].events)
    if (task) task.taskQueue.name = 'loopgrid';
}
const { action } = await client.workflow.getHandle(`decision/${guarded.decisionId}`).query('proposal');
const { memo } = await client.workflow.getHandle('loopgrid/config').describe();
const { coreDecisionId } = await decisions.get('approved').status();
const closedRecord = await client.workflow.getHandle('decision/approved').result();
await decisions.close();
await worker.stop();
proxy.close();
await ledger.close();
await temporal.stop();

mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, 'histories.json.gz'), gzipSync(JSON.stringify(histories)));
writeFileSync(join(folder, 'bundle.zip'), bundle);
copyFileSync(join(dataDir, 'ledger.db'), join(folder, 'ledger.db'));
const facts = {
  secret,
  pin: memo,
  about,
  guarded: { id: guarded.decisionId, ...action },
  coreDecisionId,
  closedRecord,
};
writeFileSync(join(folder, 'facts.json'), `${JSON.stringify(facts, null, 2)}\n`);
rmSync(dataDir, { recursive: true });
