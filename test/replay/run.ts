// Sends random messages to real workflows while workers restart and evict, then replays every history. See docs/faults.md.
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { Command } from 'commander';
import getPort from 'get-port';
import pLimit from 'p-limit';
import { withProgress } from '../../src/cli/progress.ts';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { startLedger } from '../../src/ledger/index.ts';
import { randomStream } from '../faults/plan.ts';
import { ROOT, startNode } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { playDecision } from './script.ts';

const AT_ONCE = 40;
const CACHE_SIZES = [0, 10];
const FAILED_BY_NONDETERMINISM = 24;

const { histories, seed, build, upgrade } = new Command('npm run test:replay --')
  .option('--histories <n>', 'how many decisions', Number, 150)
  .option('--seed <text>', 'fixes the messages and the restarts', '1')
  .option('--build <folder>', 'test another checkout that has been built', (folder) => resolve(folder), ROOT)
  .option('--upgrade', 'with --build: this checkout must replay what that one can, and takes over halfway')
  .parse()
  .opts();

Runtime.install({
  logger: new DefaultLogger('ERROR', () => {}),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
});
const dataDir = mkdtempSync(join(tmpdir(), 'loopgrid-replay-'));
const temporal = await startTemporalServer({ dataDir, port: await getPort() });
const ledger = await startLedger({ dataDir, port: 0 });
const proxy = await startProxy(ledger.url);
const delays = randomStream(seed, 'ledger');
// Most reviews are slow to be written, so that further messages arrive while the write is under way.
proxy.intercept = async ({ body }, forward) => {
  if (delays() < (body?.event_type === 'human_approved' ? 0.8 : 0.05)) await sleep(800);
  return forward();
};
const env = {
  TEMPORAL_ADDRESS: temporal.address,
  LOOPGRID_BASE_URL: proxy.url,
  LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-replay-test-namespace',
  LOOPGRID_TEMPORAL_DATABASE_URL: pathToFileURL(join(dataDir, 'decisions.db')).href,
};
const client = new Client({ connection: await Connection.connect({ address: temporal.address }) });
const { connect } = await import(pathToFileURL(join(build, 'dist/index.js')).href);
const decisions = await connect({ env, timeout: '20s' });

let workerBuild = build;
let starts = 0;
function startWorker(cacheSize) {
  // Notices put events of their own between the tasks, so only some workers send them.
  const notices = starts++ % 5 === 3 ? 'on' : 'off';
  return startNode([`${ROOT}test/replay/worker.mjs`, workerBuild, `${cacheSize}`, notices], { env });
}
let workers = await Promise.all(CACHE_SIZES.map(startWorker));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
process.on('exit', () => workers.map(({ child }) => child.kill('SIGKILL')));

/** A worker waits for its tasks before it stops, and those of a broken workflow need not end. */
async function stopWorker(worker, signal) {
  const timer = setTimeout(() => worker.child.kill('SIGKILL'), 10_000);
  await worker.stop(signal);
  clearTimeout(timer);
}

/** Stopping all at once makes queries, signals and updates wait for a worker together. */
async function restartWorkers(signal, which = [0, 1]) {
  await Promise.all(which.map((index) => stopWorker(workers[index], signal)));
  const restarted = workers.map((worker, index) => (which.includes(index) ? startWorker(CACHE_SIZES[index]) : worker));
  workers = await Promise.all(restarted);
}

async function replay(checkout, given) {
  const bundle = readdirSync(join(checkout, 'dist')).find((file) => file.startsWith('workflow-bundle-'));
  const options = { workflowBundle: { codePath: join(checkout, 'dist', bundle) } };
  const failures = new Map();
  for await (const { workflowId, error } of Worker.runReplayHistories(options, given)) {
    if (error) failures.set(workflowId, error.message.slice(0, 300));
  }
  return failures;
}

async function readHistories() {
  const runs = [];
  for await (const run of client.workflow.list({ query: "WorkflowType IN ('decision', 'decisionLate')" }))
    runs.push(run);
  return pLimit(8).map(runs, async ({ workflowId, runId }) => {
    const handle = client.workflow.getHandle(workflowId, runId);
    return { workflowId, handle, history: await handle.fetchHistory() };
  });
}

const faults = [];
/** Histories that the other build wrote and cannot replay itself. */
let alreadyBroken = new Map();
const onQueryFailed = (id, error) => upgrade || faults.push(`decision/${id}: a query failed: ${error.message}`);
let played = 0;
let restarts = 0;

async function restartAtRandom() {
  const random = randomStream(seed, 'restarts');
  while (played < histories) {
    await sleep(4000 + random() * 8000);
    if (upgrade && workerBuild === build && played > histories / 2) {
      await Promise.all(workers.map((worker) => stopWorker(worker, 'SIGTERM')));
      alreadyBroken = await replay(build, await readHistories());
      workerBuild = ROOT;
    }
    await restartWorkers(random() < 0.2 ? 'SIGKILL' : 'SIGTERM', [[0], [1], [0, 1], [0, 1]][Math.floor(random() * 4)]);
    restarts++;
  }
}

await withProgress('Sending messages', (advance) =>
  Promise.all([
    restartAtRandom(),
    pLimit(AT_ONCE).map(Array(histories).keys(), async (number) => {
      await playDecision({ decisions, client, onQueryFailed }, `d${number}`, randomStream(seed, number));
      advance(++played, histories);
    }),
  ]),
);
await restartWorkers('SIGTERM');

const runs = (await readHistories()).filter(({ workflowId }) => !alreadyBroken.has(workflowId));
const unreplayable = await withProgress('Replaying', () => replay(workerBuild, runs));
for (const [workflowId, reason] of unreplayable) faults.push(`${workflowId} does not replay: ${reason}`);
await pLimit(8).map(runs, async ({ workflowId, handle, history: { events } }) => {
  const failed = events.map((event) => event.workflowTaskFailedEventAttributes);
  const fault = failed.find((task) => task?.cause === FAILED_BY_NONDETERMINISM);
  if (fault && !upgrade) faults.push(`${workflowId} had a task fail: ${fault.failure?.message.slice(0, 300)}`);
  if (upgrade || unreplayable.has(workflowId) || !events.at(-1).workflowExecutionCompletedEventAttributes) return;
  // The result was computed live, and the query rebuilds it from the history: down to each time, they must agree.
  const [live, rebuilt] = [await handle.result(), await handle.query('record').catch((error) => error.message)];
  if (!isDeepStrictEqual(live, rebuilt)) faults.push(`${workflowId} replays to another record than its result`);
});

await decisions.close();
await Promise.all(workers.map((worker) => worker.stop('SIGKILL')));
proxy.close();
await Promise.all([ledger.close(), temporal.stop()]);
const events = runs.reduce((sum, { history }) => sum + history.events.length, 0);
const figures = { seed, histories: runs.length, events, restarts, unreplayable: unreplayable.size };
console.log(JSON.stringify({ ...figures, faults: faults.length, alreadyBroken: alreadyBroken.size }));
if (runs.length + alreadyBroken.size < histories) faults.push(`only ${runs.length} histories were found`);
if (faults.length > 0) console.error(`FAILED. The data is in ${dataDir}\n${faults.slice(0, 30).join('\n')}`);
else rmSync(dataDir, { recursive: true });
process.exit(faults.length > 0 ? 1 : 0);
