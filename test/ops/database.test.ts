import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startWorker } from '../../src/worker/index.ts';
import { cli } from '../support/processes.ts';
import { about, approval, byAmount, eventually, unique, useStack } from '../support/stack.ts';

const ticket = { scope: 'ticket-77' };

describe.each(['sqlite', 'postgres'])('on %s', (database) => {
  const stack = useStack({ database });
  const paid = [];
  const options = { ...about, tool: 'refund.create', policy: byAmount, identity: ({ order }) => `order-${order}` };
  const makeUrl = () => stack.postgres?.createDatabase() ?? `file:${join(stack.dataDir, `${unique()}.db`)}`;
  const withUrl = (url, more) => ({ ...stack.env, LOOPGRID_TEMPORAL_DATABASE_URL: url, ...more });
  const guard = async (env = stack.env) =>
    (await stack.connect({ env })).guard(options, ({ order }) => void paid.push(order));
  const command = async (env, ...args) => JSON.parse((await cli([...args, '--json'], { env })).stdout);
  const ids = {};
  let foreignUrl;

  test("a worker refuses an empty database, and another namespace's", async () => {
    const namespace = unique();
    const { workflowService } = stack.client;
    await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
    await eventually(() => workflowService.countWorkflowExecutions({ namespace }));
    const elsewhere = { TEMPORAL_NAMESPACE: namespace };
    await expect(startWorker({ env: { ...stack.env, ...elsewhere } })).rejects.toThrow(/belongs to another namespace/);
    foreignUrl = await makeUrl();
    await (await startWorker({ env: withUrl(foreignUrl, elsewhere) })).stop();

    await expect(startWorker({ env: withUrl(await makeUrl()) })).rejects.toThrow(/an empty database.*database rebuild/);
    await expect(startWorker({ env: withUrl(foreignUrl) })).rejects.toThrow(/names another database/);
    expect(await command(withUrl(foreignUrl), 'database', 'rebuild')).toEqual({
      error: expect.stringContaining('belongs to another namespace'),
    });
    const { checks } = await command(withUrl(foreignUrl), 'doctor');
    expect(checks.database).toEqual({ status: 'failed', detail: expect.stringContaining('another database') });
    expect((await command(stack.env, 'doctor')).checks.database.status).toBe(stack.postgres ? 'ok' : 'warning');
  });

  test('a database that is swapped under a running worker grants nothing', async () => {
    const refund = await guard();
    const decisions = await stack.connect({ env: withUrl(undefined), timeout: '3s' });
    ids.paid = (await refund({ order: 1, amount: 25 }, ticket)).decisionId;
    await stack.decisions.get(ids.paid).recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
    await stack.handle(ids.paid).result();
    ids.open = (await refund({ order: 2, amount: 25 }, ticket)).decisionId;
    ids.held = (await refund({ order: 3, amount: 250 }, ticket)).decisionId;
    await stack.decisions.get(ids.held).review(approval);
    for (const id of [ids.open, ids.held]) await stack.decisions.get(id).flush();

    const [own, foreign] = [stack.env.LOOPGRID_TEMPORAL_DATABASE_URL, foreignUrl].map((url) =>
      stack.postgres ? url.split('/').at(-1) : url.slice('file:'.length),
    );
    const rename = async (from, to) => {
      if (!stack.postgres) return renameSync(from, to);
      await stack.postgres.query(`select pg_terminate_backend(pid) from pg_stat_activity where datname = '${from}'`);
      await stack.postgres.query(`alter database "${from}" rename to "${to}"`);
    };
    await eventually(() => rename(own, `${own}_lost`));
    await eventually(() => rename(foreign, own));
    const answer = await decisions.guard(options, ({ order }) => void paid.push(order))(
      { order: 4, amount: 25 },
      ticket,
    );
    expect(answer).toMatchObject({ status: 'unavailable' });
    expect(paid).toEqual([1, 2]);
  });

  test('a rebuild needs no worker, keeps every claim, and grants nothing until it is resumed', async () => {
    await stack.worker.stop();
    stack.env = withUrl(await makeUrl(), { LOOPGRID_TEMPORAL_SWEEP_INTERVAL: '1s' });
    expect(await command(stack.env, 'database', 'rebuild')).toEqual({
      ...{ state: 'held', decisions: 3, estimated: 2, failing: 0, awaitingSignedEvents: 3 },
      notRecovered: { closedBefore: expect.any(String), failing: [] },
    });
    await stack.startWorker();
    const refund = await guard();
    expect(await refund({ order: 5, amount: 25 }, ticket)).toMatchObject({
      status: 'unavailable',
      reason: expect.stringContaining('database resume'),
    });
    await eventually(async () =>
      expect(await command(stack.env, 'database', 'status')).toMatchObject({
        ...{ state: 'held', estimated: 0, awaitingSignedEvents: 0 },
      }),
    );
    expect(await command(stack.env, 'database', 'resume')).toEqual({ state: 'ready', wasHeld: true });

    for (const id of [ids.paid, ids.open]) {
      const workflowExecution = { workflowId: `decision/${id}` };
      await stack.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
    }
    for (const id of [ids.paid, ids.open])
      await eventually(() => expect(stack.handle(id).describe()).rejects.toThrow(), 120_000);
    for (const order of [1, 2]) expect((await refund({ order, amount: 25 }, ticket)).status).toBe('spent');
    expect((await refund.resume(ids.held)).status).toBe('executed');
    expect(paid).toEqual([1, 2, 3]);
  }, 300_000);

  test('after a rebuild elsewhere, a worker that still has the earlier database stops granting', async () => {
    const decisions = await stack.connect({ env: withUrl(undefined), timeout: '20s' });
    const refund = decisions.guard(options, () => {});
    expect(await command(withUrl(await makeUrl()), 'database', 'rebuild')).toMatchObject({
      state: 'held',
      estimated: 0,
    });
    expect(await refund({ order: unique(), amount: 25 }, ticket)).toMatchObject({
      status: 'unavailable',
      reason: expect.stringContaining('another database'),
    });
  });
});
