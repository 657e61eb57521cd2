// Saves the data folder of a release's own `dev`, and the programs in its manual, for later releases to open and run:
// npx tsx test/upgrade/record-dev.ts NAME BUILT_CHECKOUT
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, constants } from 'node:zlib';
import { Client, Connection } from '@temporalio/client';
import getPort from 'get-port';
import Sqlite from 'libsql';
import { ROOT, startNode } from '../support/processes.ts';
import { about, allow, block, hold, refundOptions, ticket, YEARS } from './orders.ts';

const [name, checkout] = [process.argv[2], resolve(process.argv[3])];
const folder = join(ROOT, 'test/fixtures/dev-folders', name);
if (existsSync(folder)) throw new Error(`${folder} exists, and a saved release is never rewritten`);
const load = (file) => import(join(checkout, 'dist', file));

const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-record-'));
const data = join(cwd, 'data');
const secrets = ['secret', 'ledgerKey', 'reviewKey'].map((key) => [key, `the-${key}-of-the-saved-dev-folder`]);
mkdirSync(data);
writeFileSync(join(data, 'secrets.json'), JSON.stringify({ format: 1, ...Object.fromEntries(secrets) }));

const dev = await startNode([join(checkout, 'dist/cli/main.js'), 'dev', '--data', data, '--port', '0', '--json'], {
  cwd,
});
process.on('exit', () => dev.child.kill());
const { connect } = await load('index.js');
const decisions = await connect({ env: dev.ready.env, timeout: '60s' });
const client = new Client({ connection: await Connection.connect({ address: dev.ready.env.TEMPORAL_ADDRESS }) });
// A workflow's deletion is scheduled as it closes, so the server's caches must have this by then.
const config = { workflowExecutionRetentionTtl: { seconds: 100 * 365 * 86_400 } };
await client.workflowService.updateNamespace({ namespace: 'default', config });
await sleep(12_000);

const input = { amount: 250 };
const start = (on, id, policy, deadlines) =>
  on.start({ ...about, id, policy, deadlines: { ...YEARS, ...deadlines }, proposedAction: { tool: 'credit', input } });
const approve = (decision) => decision.review({ reviewer: 'lead@example.com', approved: true });
const settle = (decision, status) => decision.recordOutcome({ status }, { observer: 'billing' });
const ids = {};

await start(decisions, 'open');
await start(decisions, 'awaiting_review', hold);
await approve(await start(decisions, 'authorized', hold));
await (await start(decisions, 'executing', allow)).authorize(input);
await (await start(decisions, 'uncertain', allow, { executing: 1000 })).authorize(input);
await (await start(decisions, 'awaiting_outcome', allow)).run(input, () => 'done');
await start(decisions, 'blocked', block);

const refund = decisions.guard(refundOptions, () => 'paid');
const failingRefund = decisions.guard(refundOptions, () => Promise.reject(new Error('declined')));
const call = async (label, order, amount) => {
  ids[label] = (await refund({ order, amount }, ticket)).decisionId;
  return decisions.get(ids[label]);
};
const edit = (decision, order) =>
  decision.review({ reviewer: 'lead@example.com', approved: false, suggestedInput: { order, amount: 70 } });

await settle(await call('paid', 1, 25), 'succeeded');
await settle(await call('chargedBack', 2, 25), 'succeeded');
await edit(await call('edited', 3, 250), 3);
await edit(await call('editedAndPaid', 4, 250), 4);
ids.paidEdit = (await refund.resume(ids.editedAndPaid)).decisionId;
await (await call('terminated', 5, 25)).flush();
await client.workflow.getHandle(`decision/${ids.terminated}`).terminate();
await failingRefund({ order: 6, amount: 25 }, ticket).catch(() => {});
await call('failed', 6, 25);
ids.retry = (await refund.retry(ids.failed, { order: 6, amount: 25 })).decisionId;
const stale = await decisions.guard({ ...refundOptions, deadlines: { ...YEARS, authorized: 1000 } }, () => {})(
  {
    order: 7,
    amount: 250,
  },
  ticket,
);
ids.staleEdit = stale.decisionId;
await edit(decisions.get(ids.staleEdit), 7);
await client.workflow.getHandle(`decision/${ids.chargedBack}`).result();
await settle(decisions.get(ids.chargedBack), 'charged_back');

// The verdict comes after the tool has run.
const lateVerdict = await start(decisions, 'late_verdict');
lateVerdict.toolExecuted({ tool: 'credit' });
await lateVerdict.recordPolicy(hold);
const bundle = await lateVerdict.exportBundle();
await client.workflow.getHandle(`decision-late/${ids.chargedBack}`).result();
await Promise.all([decisions.close(), client.connection.close()]);
await dev.stop();

// Other code than the release's writes one more history, which therefore cannot be replayed.
const { startTemporalServer } = await load('cli/stack/temporal-server.js');
const temporal = await startTemporalServer({ dataDir: data, port: await getPort() });
const env = { ...dev.ready.env, TEMPORAL_ADDRESS: temporal.address };
const code = (await (await load('worker/bundle.js')).readBundle()).replaceAll(
  'loopgridWriteEvidence',
  'anotherActivity',
);
const worker = await (await load('worker/index.js')).startWorker({ env, tuning: { workflowBundle: { code } } });
const again = await connect({ env, timeout: '60s' });
ids.broken = (await again.guard(refundOptions, () => 'paid')({ order: 8, amount: 25 }, ticket)).decisionId;
await sleep(4000);
await again.close();
await worker.stop();
await temporal.stop();

/** Text of the same length takes the place of this machine's name and paths, so that no stored length changes. */
function readAnonymously(file) {
  if (file.endsWith('.db')) {
    const db = new Sqlite(file);
    db.exec('pragma wal_checkpoint(truncate)');
    db.close();
  }
  const blank = (text, word) => text.replaceAll(word, 'x'.repeat(word.length));
  return [checkout, cwd, `@${hostname()}`, `${hostname()}:`].reduce(blank, readFileSync(file, 'latin1'));
}

const files = readdirSync(data, { recursive: true })
  .filter((file) => statSync(join(data, file)).isFile() && !/(\.log|-wal|-shm)$/.test(file))
  .map((file) => [file, readAnonymously(join(data, file))]);
const programs = ['README.md', 'docs/library.md'].flatMap((page) =>
  [...readFileSync(join(checkout, page), 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(([, text]) => text),
);

mkdirSync(folder, { recursive: true });
const params = { [constants.BROTLI_PARAM_QUALITY]: 9 };
writeFileSync(join(folder, 'data.json.br'), brotliCompressSync(JSON.stringify(Object.fromEntries(files)), { params }));
writeFileSync(join(folder, 'late-verdict.zip'), bundle);
writeFileSync(join(folder, 'facts.json'), `${JSON.stringify({ ids, programs }, null, 2)}\n`);
rmSync(cwd, { recursive: true });
