import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, run, startCli, startNode } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, approval, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack();

function scene() {
  const effects = join(stack.dataDir, unique());
  const guard = { ...about, tool: `refund.${unique()}`, policy: hold };
  return {
    agent: (job) =>
      startNode([`${ROOT}test/support/agent.mjs`, JSON.stringify({ guard, effects, ...job })], { env: stack.env }),
    effects: () => (existsSync(effects) ? readFileSync(effects, 'utf8').trim().split('\n') : []),
  };
}

test('16 callers in 4 processes resume one approval: one runs, and 15 are told that it is spent', async () => {
  const { agent, effects } = scene();
  const [{ decisionId }] = (await agent({ ask: { amount: 250 } })).ready;
  await stack.decisions.get(decisionId).review(approval);
  const job = { resume: decisionId, callers: 4, startAt: Date.now() + 4000 };
  const results = (await Promise.all([1, 2, 3, 4].map(() => agent(job)))).flatMap(({ ready }) => ready);
  expect(results.map(({ status }) => status).sort()).toEqual(['executed', ...Array(15).fill('spent')]);
  expect(effects()).toEqual(['{"amount":250}']);
});

test('agent and worker are killed during two reviews: the approved call runs once by its id, the rejected one never', async () => {
  await stack.worker.stop();
  const worker = await startCli(['worker'], { env: stack.env });
  const { agent, effects } = scene();
  const asking = await Promise.all([250, 300].map((amount) => agent({ ask: { amount }, stay: true })));
  const [approved, rejected] = asking.map(({ ready }) => ready[0].decisionId);
  await stack.decisions.get(rejected).review({ ...approval, approved: false });
  await Promise.all([worker, ...asking].map((each) => each.stop('SIGKILL')));

  await stack.startWorker();
  await eventually(async () => expect((await stack.decisions.get(approved).status()).state).toBe('awaiting_review'));
  await stack.decisions.get(approved).review(approval);
  expect((await agent({ resume: approved })).ready).toMatchObject([{ status: 'executed' }]);
  expect((await agent({ resume: approved })).ready).toMatchObject([{ status: 'spent' }]);
  expect((await agent({ resume: rejected })).ready).toMatchObject([{ status: 'denied' }]);
  expect(effects()).toEqual(['{"amount":250}']);
});

test('an agent process loads neither the worker nor the ledger', async () => {
  const script = `await import('loopgrid-temporal');
    const { createRequire } = await import('node:module');
    console.log(Object.keys(createRequire(process.cwd() + '/').cache).join('\\n'));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT });
  expect(stdout).toContain('@temporalio/client');
  expect(stdout).not.toMatch(/@temporalio\/(worker|core-bridge)|libsql/);
});

test('with Temporal down a call is unavailable and nothing runs; reports wait, and both go through afterwards', async () => {
  const observed = await stack.start(undefined);
  const decisions = await stack.connect({ timeout: '2s' });
  await stack.temporal.stop();
  decisions.get(observed.id).modelCompleted({ model: 'm' });
  const startedMeanwhile = await stack.connect({ timeout: '2s' });
  const refund = guardedRefund(startedMeanwhile);
  for (const result of [
    await refund({ amount: 25 }, { scope: 's' }),
    await refund.resume('any'),
    await decisions.get(observed.id).run({}, refund.tool),
  ]) {
    expect(result).toMatchObject({ status: 'unavailable', reason: expect.stringContaining('Temporal') });
  }
  await expect(decisions.assertHealthy()).rejects.toThrow(/not reached Temporal/);
  expect(refund.tool).not.toHaveBeenCalled();

  await stack.startTemporal();
  await eventually(() => observed.status());
  await decisions.get(observed.id).delivered(30_000);
  expect(await stack.eventTypes(observed.id)).toEqual(['decision_created', 'model_completed']);
  expect((await guardedRefund(stack.decisions)({ amount: 25 }, { scope: 's' })).status).toBe('executed');
});
