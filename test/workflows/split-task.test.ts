import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { WORKFLOW_BUNDLE } from '../../src/worker/bundle.ts';
import { startWorker } from '../../src/worker/index.ts';
import { approval, hold, useStack } from '../support/stack.ts';

const stack = useStack();

test('a history replays when a query, a signal and a grant reach a new worker together', async () => {
  const patient = await stack.connect({ timeout: '60s' });
  const ids = await Promise.all(Array.from({ length: 40 }, async () => (await (await stack.start(hold)).flush()).id));
  const decisions = ids.map((id) => patient.get(id));
  await Promise.all(decisions.map((decision) => decision.authorize({ amount: 25 })));
  await stack.worker.stop();

  const queries = ids.flatMap((id) => [1, 2, 3].map(() => patient.get(id).status()));
  await sleep(500);
  await Promise.all(ids.map((id) => stack.handle(id).signal('human_review', approval)));
  const answers = decisions.map((decision) => decision.authorize({ amount: 25 }));
  await sleep(2500);
  await stack.startWorker();
  await Promise.all(queries);
  expect((await Promise.all(answers)).filter(({ status }) => status !== 'granted')).toEqual([]);

  const histories = await Promise.all(
    ids.map(async (id) => ({ workflowId: `decision/${id}`, history: await stack.handle(id).fetchHistory() })),
  );
  const faults = [];
  for await (const { error } of Worker.runReplayHistories(
    { workflowBundle: { codePath: WORKFLOW_BUNDLE } },
    histories,
  )) {
    if (error) faults.push(error.message);
  }
  expect(faults).toEqual([]);

  // A new worker rebuilds each decision from its history, and must come to the events that the ledger was given.
  await Promise.all(decisions.map((decision) => decision.flush()));
  await stack.worker.stop();
  await stack.startWorker();
  expect(await patient.audit({})).toMatchObject({ decisions: ids.length, findings: [] });
});

test('a decision can be read when one worker took the early query and another the task', async ({ onTestFinished }) => {
  const patient = await stack.connect({ timeout: '60s' });
  const ids = await Promise.all(Array.from({ length: 40 }, async () => (await (await stack.start(hold)).flush()).id));
  await stack.worker.stop();

  const queries = ids.flatMap((id) => [1, 2, 3].map(() => patient.get(id).status()));
  await sleep(500);
  await Promise.all(ids.map((id) => stack.handle(id).signal('human_review', { ...approval, approved: false })));
  await sleep(2500);
  const [second] = await Promise.all([startWorker({ env: stack.env }), stack.startWorker()]);
  onTestFinished(() => second.stop());
  await Promise.all(queries);
  await Promise.all(ids.map((id) => stack.handle(id).result()));

  // Either worker may be asked, so each decision is asked for more than once.
  for (const id of [...ids, ...ids, ...ids]) {
    expect((await patient.get(id).timeline()).at(-1)).toMatchObject({ type: 'human_rejected' });
  }
});

test('a decision that was terminated before it read a signal can still be read', async () => {
  const decision = await stack.start(hold);
  await decision.flush();
  await stack.worker.stop();
  await stack.handle(decision.id).signal('human_review', approval);
  await stack.handle(decision.id).terminate();
  await stack.startWorker();
  expect(await decision.status()).toMatchObject({ state: 'cancelled' });
});

const attestation = { identifiedBy: 'token', signature: 'checked in a local activity' };

test.each([
  ['a rejection', [['human_review', { ...approval, approved: false }]], 3],
  [
    'a report beside a signed review',
    [
      ['model_completed', { model: 'scripted' }],
      ['human_review', { ...approval, attestation }],
    ],
    4,
  ],
])(
  '%s during the first write audits clean, although a replay joins its task to the next',
  async (_, signals, events) => {
    const withoutWrites = { tuning: { enableNonLocalActivities: false } };
    await stack.worker.stop();
    await stack.startWorker(withoutWrites);
    const decision = await stack.start(hold);
    await decision.status();
    await sleep(500);
    // Tasks are joined only after one that gave no command.
    await stack.handle(decision.id).signal('flush');
    await decision.status();
    await stack.worker.stop();

    // A query that rides on the signal's task makes the worker end that task before its local activity.
    for (const signal of signals) await stack.handle(decision.id).signal(...signal);
    const status = decision.status();
    await sleep(500);
    await stack.startWorker(withoutWrites);
    await status;
    const { worker } = stack;
    await sleep(500);
    await stack.startWorker({ tuning: { workflowBundle: undefined } });
    await decision.flush();
    await worker.stop();
    await stack.worker.stop();
    await stack.startWorker();
    expect(await stack.decisions.audit({ id: decision.id })).toMatchObject({ events, findings: [] });
  },
);
