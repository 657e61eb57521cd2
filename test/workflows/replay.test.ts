import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { WORKFLOW_BUNDLE } from '../../src/worker/bundle.ts';
import { startWorker } from '../../src/worker/index.ts';
import { approval, eventually, hold, useStack } from '../support/stack.ts';

const stack = useStack();

/** Why a history does not replay, and why any of its tasks failed. */
async function listReplayFaults(ids) {
  const histories = await Promise.all(
    ids.map(async (id) => ({ workflowId: `decision/${id}`, history: await stack.handle(id).fetchHistory() })),
  );
  const failed = histories.flatMap(({ history }) =>
    history.events.map((event) => event.workflowTaskFailedEventAttributes),
  );
  const faults = failed.flatMap((task) => task?.failure?.message ?? []);
  const options = { workflowBundle: { codePath: WORKFLOW_BUNDLE } };
  for await (const { error } of Worker.runReplayHistories(options, histories)) if (error) faults.push(error.message);
  return faults;
}

async function restartWorker() {
  await stack.worker.stop();
  await stack.startWorker();
}

test('an approval that is repeated during a slow write leaves a history that replays', async ({ onTestFinished }) => {
  stack.proxy.intercept = (_request, forward) => sleep(300).then(() => forward());
  onTestFinished(() => {
    stack.proxy.intercept = undefined;
  });
  const decision = await stack.start(hold);
  await decision.flush();
  for (const _copy of [1, 2]) await decision.review({ ...approval, messageId: 'one-approval' });
  await decision.flush();
  await restartWorker();
  expect(await decision.run({ amount: 25 }, () => 'paid')).toMatchObject({ status: 'executed' });
  await restartWorker();
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  expect(await decision.flush()).toMatchObject({ state: 'complete' });
  expect(await listReplayFaults([decision.id])).toEqual([]);
  expect(await stack.decisions.audit({ id: decision.id })).toMatchObject({ events: 6, findings: [] });
});

test('a history replays when a query, a signal and a grant reach a new worker together', async () => {
  const from = new Date();
  const patient = await stack.connect({ timeout: '60s' });
  const ids = await Promise.all(Array.from({ length: 15 }, async () => (await (await stack.start(hold)).flush()).id));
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

  expect(await listReplayFaults(ids)).toEqual([]);

  // A new worker rebuilds each decision from its history, and must come to the events that the ledger was given.
  await Promise.all(decisions.map((decision) => decision.flush()));
  await stack.worker.stop();
  await stack.startWorker();
  expect(await patient.audit({ from })).toMatchObject({ decisions: ids.length, findings: [] });
});

test('a decision can be read when one worker took the early query and another the task', async ({ onTestFinished }) => {
  const patient = await stack.connect({ timeout: '60s' });
  const ids = await Promise.all(Array.from({ length: 15 }, async () => (await (await stack.start(hold)).flush()).id));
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
  expect(await decision.status()).toMatchObject({ state: 'cancelled', terminated: true });
});

test('a decision that was terminated before its first task says so, and an audit goes on past it', async () => {
  const from = new Date();
  const sound = await stack.start(hold);
  await sound.flush();
  await stack.worker.stop();
  const decision = await stack.start(hold);
  await stack.handle(decision.id).terminate();
  expect(await decision.status()).toMatchObject({ state: 'cancelled', terminated: true, evidence: { stranded: 1 } });
  await stack.startWorker({ env: { ...stack.env, LOOPGRID_TEMPORAL_SWEEP_INTERVAL: '500ms' } });
  const finding = { decisionId: decision.id, kind: 'stranded', detail: expect.stringContaining('terminated') };
  expect((await stack.decisions.audit({ id: decision.id })).findings).toEqual([finding]);
  // A range has it once a worker has found it.
  await eventually(async () => {
    expect(await stack.decisions.audit({ from })).toMatchObject({ decisions: 2, events: 2, findings: [finding] });
  }, 80_000);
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
])('%s during the first write audits clean, whichever tasks a replay joins', async (_, signals, events) => {
  const withoutWrites = { tuning: { enableNonLocalActivities: false } };
  await stack.worker.stop();
  await stack.startWorker(withoutWrites);
  const decision = await stack.start(hold);
  await decision.status();
  await sleep(500);
  // This signal changes nothing, so it would give a task with no command, after which tasks are joined.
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
});
