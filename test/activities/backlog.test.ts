import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from '@temporalio/worker';
import { expect, onTestFinished, test } from 'vitest';
import { Backlog } from '../../src/activities/backlog.ts';
import { OutageError } from '../../src/activities/outage.ts';
import { ANSWER_MS } from '../../src/activities/stall-guard.ts';
import { prepareWorker } from '../../src/worker/index.ts';
import { CALLS, makeBacklog, watchDrain } from '../drain/backlog.ts';
import { ROOT } from '../support/processes.ts';
import { eventually, unique, useStack } from '../support/stack.ts';
import { startStallingCore } from '../support/stalling-core.ts';

const stack = useStack();

/** Workers of a user's own, on a task queue of their own, before a Core that can stall. */
async function startOwnWorkers(count, ownOptions = {}) {
  const core = await startStallingCore(stack.ledger.url, { writeMs: 5 });
  onTestFinished(core.close);
  const taskQueue = unique();
  const env = { ...stack.env, LOOPGRID_BASE_URL: core.url };
  for (let started = 0; started < count; started++) {
    const { activities, release, dataConverter, ...options } = await prepareWorker({ env, taskQueue });
    // Only the first runs workflows, which spares the others a bundle each.
    const workflows = started === 0 && { dataConverter, workflowsPath: `${ROOT}test/support/own-workflows.ts` };
    const own = { ...activities, refundOrder: async () => 'refunded' };
    const worker = await Worker.create({ ...options, ...workflows, activities: own, ...ownOptions });
    const stopped = worker.run();
    onTestFinished(async () => {
      core.resume();
      await release();
      worker.shutdown();
      await stopped;
      await options.connection.close();
    }, 60_000);
  }
  return { core, taskQueue, decisions: await stack.connect({ taskQueue }) };
}

const countEvents = async () => (await stack.core.ready()).events;

test('eight workers pile nothing up in a paused Core, and the backlog drains without filling histories', async () => {
  const { core, decisions } = await startOwnWorkers(8);
  await Promise.all((await makeBacklog(decisions, 16)).map((decision) => decision.flush({ timeout: '60s' })));
  const before = await countEvents();
  core.pause();
  const backlog = await makeBacklog(decisions, 60);
  for (const decision of backlog)
    await eventually(async () => expect((await decision.status()).evidence.error).toMatch(/timed out/));

  const measureHistories = () =>
    Promise.all(backlog.map(async ({ id }) => (await stack.handle(id).describe()).historyLength));
  await sleep(ANSWER_MS / 2);
  const [held, histories] = [core.inFlight, await measureHistories()];
  await sleep(1.5 * ANSWER_MS);
  expect(core.inFlight).toBe(held);
  expect(await measureHistories()).toEqual(histories);

  core.resume();
  await watchDrain(core.url, before + backlog.length * CALLS.allowed.events);
  for (const decision of backlog) expect((await decision.flush()).evidence.written).toBe(CALLS.allowed.events);
  expect(core.peak).toBeLessThanOrEqual(32);
  expect(core.lockUps).toBe(0);
}, 300_000);

test("a slow Core gets one write at a time, and its backlog leaves a user's activities their slots", async () => {
  const { core, decisions, taskQueue } = await startOwnWorkers(1, { maxConcurrentActivityTaskExecutions: 5 });
  core.writeMs = 8000;
  const backlog = await makeBacklog(decisions, 30);
  const before = await countEvents();
  expect(await stack.client.workflow.execute('order', { taskQueue, workflowId: unique(), args: [{}] })).toBe(
    'refunded',
  );
  // It did not wait for any decision's evidence.
  expect((await countEvents()) - before).toBeLessThan(CALLS.allowed.events);
  expect(core.peak).toBe(1);
  core.writeMs = 5;
  for (const decision of backlog) await decision.flush({ timeout: '90s' });
}, 300_000);

/** Passes waiting batches among workers at random for three simulated minutes, and gives the last minute's delays. */
function simulateOutage(decisionCount, workerCount) {
  let now = 1;
  // Not a spy, which would record millions of calls.
  const realClock = performance.now;
  performance.now = () => now;
  const outage = new OutageError('unreachable', 'Core is away');
  const workers = Array.from({ length: workerCount }, () => new Backlog());
  const batches = Array.from({ length: decisionCount }, (_, id) => ({ decisionId: `${id}`, number: 0, dueAt: 0 }));
  const delays = [];
  for (; now < 180_000; now += 100) {
    for (const batch of batches.filter(({ dueAt }) => dueAt <= now)) {
      const worker = workers[Math.floor(Math.random() * workerCount)];
      const delay = worker.deferForOutage({ ...batch, number: ++batch.number, waitedMs: now }, outage);
      batch.dueAt = now + delay;
      if (now > 120_000) delays.push(delay);
    }
  }
  performance.now = realClock;
  return delays;
}

test.each([1, 8])(
  'in an outage, the retries of %i workers keep a steady rate, and a small backlog stays near',
  (workers) => {
    const perSecond = simulateOutage(400, workers).length / 60;
    expect(perSecond).toBeGreaterThan(40);
    expect(perSecond).toBeLessThan(90);
    expect(Math.max(...simulateOutage(10, workers))).toBeLessThanOrEqual(10_000);
  },
);
