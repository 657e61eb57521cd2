import { Connection } from '@temporalio/client';
import pLimit from 'p-limit';
import { expect, onTestFinished, test } from 'vitest';
import { run } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { approval, eventually, unique } from '../support/stack.ts';
import { useProductionStack } from './support.ts';

const stack = useProductionStack({ scale: { worker: 2 } });

async function connectWithoutRetries() {
  const connection = await Connection.connect({ address: stack.env.TEMPORAL_ADDRESS, interceptors: [] });
  onTestFinished(() => connection.close());
  return connection.workflowService;
}

test('doctor finds nothing to mend or to warn of', async () => {
  const { code, json } = await stack.command('doctor');
  expect(Object.entries(json.checks).filter(([, { status }]) => status !== 'ok')).toEqual([]);
  expect(json.checks.version.detail).toContain(stack.services.temporal[0].image.split(':')[1]);
  expect(json.checks.retention.detail).toContain('90 days');
  expect(code).toBe(0);
});

test.each(['worker', 'server'])("the %s passes the compose file's health check", async (name) => {
  const [program, ...args] = stack.services[name][0].healthCheck;
  expect(await run(program, args)).toMatchObject({ code: 0 });
});

test('Temporal runs on PostgreSQL, and throttles lists as it does by default', async () => {
  const { decisionId } = await guardedRefund(stack.decisions)({ amount: 25 }, { scope: unique() });
  const sql = `SELECT count(*) FROM executions_visibility WHERE workflow_id = 'decision/${decisionId}'`;
  const [{ postgres }] = stack.services['temporal-db'];
  await eventually(async () => expect(await postgres.query(sql, 'temporal_visibility')).toBe('1'));

  const service = await connectWithoutRetries();
  const counts = Array.from({ length: 90 }, () => service.countWorkflowExecutions({ namespace: 'default' }));
  const failures = (await Promise.allSettled(counts)).map(({ reason }) => reason?.details);
  expect(failures).toContainEqual(expect.stringContaining('rate limit'));
});

test('a backlog behind a paused Core drains, and never locks Core up', async () => {
  const refund = guardedRefund(stack.decisions);
  stack.core.pause();
  onTestFinished(() => stack.core.resume());
  const ids = await pLimit(4).map(Array.from({ length: 80 }, unique), async (scope) => {
    const result = await refund({ amount: 25 }, { scope });
    expect(result.status, result.reason).toBe('executed');
    return result.decisionId;
  });
  stack.core.resume();
  expect(stack.core.lockUps).toBe(0);

  for (const id of ids)
    expect((await stack.decisions.get(id).flush({ timeout: '120s' })).evidence).toMatchObject({ written: 4 });
  expect(stack.core.lockUps).toBe(0);
}, 400_000);

test('a second `up`, after every process was killed, keeps what was granted and what is held', async () => {
  const refund = guardedRefund(stack.decisions);
  const scope = unique();
  const call = (amount) => refund({ amount }, { scope });
  const [paid, held] = [await call(25), await call(250)];
  await stack.decisions.get(paid.decisionId).flush();

  // The services are listed in the order in which they came up.
  const containers = Object.values(stack.services).flat();
  for (const container of containers.toReversed()) await container.process?.kill();
  for (const container of containers) await (container.runJob?.() ?? container.process.start());

  await eventually(async () => expect(await call(25)).toMatchObject({ status: 'spent' }), 120_000);
  const decision = stack.decisions.get(held.decisionId);
  await eventually(() => decision.review({ ...approval, messageId: 'approval' }), 120_000);
  expect(await call(250)).toMatchObject({ status: 'executed' });
  expect(refund.tool).toHaveBeenCalledTimes(2);
  await decision.flush({ timeout: '90s' });
  expect(await stack.decisions.audit({ id: decision.id })).toMatchObject({ clean: true, events: 5 });
}, 400_000);
