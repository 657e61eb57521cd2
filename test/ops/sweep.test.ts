import { expect, test } from 'vitest';
import { readBundle } from '../../src/worker/bundle.ts';
import { prepareWorker } from '../../src/worker/index.ts';
import { startCli } from '../support/processes.ts';
import { allow, approval, eventually, hold, useStack } from '../support/stack.ts';

const stack = useStack();
const often = () => ({ ...stack.env, LOOPGRID_TEMPORAL_SWEEP_INTERVAL: '500ms' });
const findRow = async (id) => (await stack.decisions.list()).find((row) => row.id === id);
const readLease = () =>
  stack.decisions.session.storage.read((queries) => queries.selectFrom('upkeep').selectAll().executeTakeFirst());

async function restartWorker(options) {
  await stack.worker.stop();
  await stack.startWorker({ env: often(), ...options });
}

test('one process has the lease, a worker of your own too, and hands it back at release()', async () => {
  await eventually(async () => expect((await readLease()).holder).not.toBe(''));
  const first = await readLease();
  const own = await prepareWorker({ env: often() });
  expect((await readLease()).holder).toBe(first.holder);
  const decision = await stack.start(hold);
  await decision.flush();
  await stack.worker.stop();
  await stack.handle(decision.id).terminate();
  await eventually(async () => expect((await findRow(decision.id)).state).toBe('terminated'));

  await own.release();
  expect(await readLease()).toMatchObject({ holder: expect.not.stringMatching(first.holder), lease_until: 0 });
  await own.connection.close();
  await stack.startWorker({ env: often() });
});

test('a sweep interval with no unit is refused', async () => {
  const env = { ...stack.env, LOOPGRID_TEMPORAL_SWEEP_INTERVAL: '30' };
  await expect(prepareWorker({ env })).rejects.toThrow(/SWEEP_INTERVAL must be a duration/);
});

test('the rows of terminated and deleted workflows are corrected, and no other', async () => {
  const [running, deleted, untouched] = await Promise.all([allow, hold, hold].map((policy) => stack.start(policy)));
  await running.authorize({ amount: 25 });
  for (const decision of [running, deleted, untouched]) await decision.flush();
  await stack.handle(running.id).terminate();
  const workflowExecution = { workflowId: `decision/${deleted.id}` };
  await stack.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
  await eventually(async () =>
    expect(await Promise.all([running, deleted, untouched].map(({ id }) => findRow(id)))).toMatchObject([
      { state: 'terminated', attention: ['uncertain', 'stuck'] },
      { state: 'terminated', attention: ['stuck'] },
      { state: 'awaiting_review', attention: [] },
    ]),
  );
});

test('a history that does not replay is logged, counted and listed, fails no audit, and is cleared once it does', async () => {
  const from = new Date();
  // This code gives a command that the real one does not.
  const code = (await readBundle()).replaceAll('loopgridWriteEvidence', 'anotherActivity');
  await restartWorker({ tuning: { workflowBundle: { code } } });
  const broken = await stack.start(hold);
  await eventually(async () =>
    expect((await stack.handle(broken.id).describe()).raw.pendingActivities).toHaveLength(1),
  );
  await stack.worker.stop();

  const worker = await startCli(['worker', '--port', '0'], { env: often() });
  try {
    const sound = await stack.start(hold);
    await sound.flush();
    const audit = async () =>
      expect(await stack.decisions.audit({ from })).toMatchObject({
        decisions: 2,
        findings: [{ decisionId: broken.id, kind: 'unreadable' }],
      });
    await audit();
    await stack.handle(broken.id).signal('human_review', approval);
    await audit();
    await eventually(async () => expect((await findRow(broken.id)).attention).toEqual(['stuck']), 90_000);
    await audit();
    expect((await findRow(sound.id)).attention).toEqual([]);
    await eventually(async () =>
      expect(await (await fetch(`${worker.ready.url}/metrics`)).text()).toContain('\nloopgrid_decisions_failing 1\n'),
    );
    // The SDK holds log lines back for a moment, to put them in order.
    await eventually(() => {
      const logged = worker.stderr.split('\n').filter((line) => line.includes('keeps failing'));
      expect(logged).toEqual([expect.stringContaining(`decision/${broken.id}`)]);
    }, 15_000);
  } finally {
    await worker.stop();
  }

  await stack.startWorker({ env: often(), tuning: { workflowBundle: { code } } });
  await eventually(
    async () => expect(await findRow(broken.id)).toMatchObject({ state: 'authorized', attention: [] }),
    90_000,
  );
}, 300_000);
