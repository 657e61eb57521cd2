import { describe, expect, onTestFinished, test } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { ROOT, run, startCli } from '../support/processes.ts';
import { about, allow, eventually, useStack } from '../support/stack.ts';
import { apply, guardByRules, openRules, toText } from './support.ts';

describe.each(['sqlite', 'postgres'])('on %s', (database) => {
  const stack = useStack({ database });
  const api = useServer(stack);

  if (database === 'postgres')
    test('a verdict that is signalled in an outage waits, and then meets the rules', async () => {
      const decision = await stack.start(undefined);
      await decision.flush();
      await apply(stack, { default: 'review' });
      await stack.postgres.kill();
      await stack.handle(decision.id).signal('policy_evaluated', allow);
      await eventually(async () =>
        expect(await decision.status()).toMatchObject({ state: 'open', evidence: { error: expect.any(String) } }),
      );
      await stack.postgres.start();
      await eventually(async () => expect((await decision.status()).state).toBe('awaiting_review'));
    });

  test('200 calls of 100 from four processes, over both transports and two workers, give five grants', async () => {
    const since = new Date();
    const rules = { limits: [{ id: 'day', per: 'input.customer', sum: 'input.amount', max: 500, window: '24h' }] };
    await apply(stack, rules);
    const worker = await startCli(['worker'], { env: stack.env });
    onTestFinished(() => worker.stop());
    const env = { ...stack.env, LOOPGRID_TEMPORAL_URL: api.url, LOOPGRID_TEMPORAL_TOKEN: HOLDERS.agent.token };
    const spend = async (way, position) => {
      const customer = [1042, '1042', ' 1042', 1042][position];
      const job = JSON.stringify({ about: { ...about, tool: 'refund.create' }, way, calls: 50, customer });
      const { stdout, stderr } = await run(process.execPath, [`${ROOT}test/rules/spender.mjs`, job], { env });
      expect(stdout, stderr).not.toBe('');
      return JSON.parse(stdout);
    };
    const answers = (await Promise.all(['library', 'http', 'library', 'http'].map(spend))).flat();
    expect(answers.sort()).toEqual([...Array(195).fill('denied'), ...Array(5).fill('granted')]);
    expect(await openRules(stack).try(toText(rules), since)).toEqual({ calls: 200, differences: [] });
  }, 300_000);

  test('three of 0.10 fit a limit of 0.30', async () => {
    await apply(stack, { limits: [{ id: 'cents', sum: 'input.amount', max: '0.30' }] });
    const refund = guardByRules(await stack.connect({ timeout: '60s' }));
    const results = await Promise.all([1, 2, 3, 4].map(() => refund({ amount: 0.1 })));
    expect(results.map(({ status }) => status).sort()).toEqual(['denied', 'executed', 'executed', 'executed']);
  });

  test('no claim is made once a freeze has returned, while calls keep coming', async () => {
    await apply(stack, {});
    const refund = guardByRules(await stack.connect({ timeout: '60s' }));
    const countClaims = async () =>
      (await stack.decisions.session.storage.read((queries) => queries.selectFrom('claims').selectAll().execute()))
        .length;
    const callUntilFrozen = async () => {
      while (!(await refund({ amount: 1 })).reason?.includes('frozen'));
    };
    const callers = Promise.all(Array.from({ length: 8 }, callUntilFrozen));
    await expect.poll(() => refund.tool.mock.calls.length, { timeout: 60_000 }).toBeGreaterThan(8);
    await openRules(stack).freeze({ all: true });
    const claims = await countClaims();
    await callers;
    expect(await countClaims()).toBe(claims);
  });
});
