import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestStack } from '../../src/testing/index.ts';
import { ROOT, run } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { hold } from '../support/stack.ts';

let stack;
beforeAll(async () => {
  stack = await startTestStack();
});
afterAll(() => stack.stop());

test("the guide's sample passes, and its process ends", async () => {
  const [, sample] = readFileSync(`${ROOT}docs/testing.md`, 'utf8').match(/```js\n([\s\S]*?)```/);
  const args = ['--test-reporter=tap', '--input-type=module', '--eval', sample];
  const { code, stdout, stderr } = await run(process.execPath, args, { cwd: ROOT });
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain('# pass 2');
});

test('sandboxes side by side share nothing', async () => {
  const [one, other] = await Promise.all([stack.open(), stack.open()]);
  const pay = ({ decisions }) =>
    guardedRefund(decisions, { identity: () => 'order-1' })({ amount: 25 }, { scope: 'a' });
  expect([await pay(one), await pay(one)]).toMatchObject([{ status: 'executed' }, { status: 'spent' }]);
  expect(await other.decisions.count()).toBe(0);
  expect(await pay(other)).toMatchObject({ status: 'executed' });
  await Promise.all([one.close(), other.close()]);
});

test('reviews meet the real rules: a quorum, the requester and a rejection', async () => {
  const { decisions, as } = await stack.open();
  const refund = guardedRefund(decisions, {
    policy: { ...hold, review: { reviewers: ['group:finance'], approvals: 2 } },
  });
  const held = await refund({ amount: 250 }, { scope: 'a', requestedBy: 'cy@example.com' });
  await expect(as('cy@example.com', ['finance']).approve(held)).rejects.toThrow('cannot review');
  await as('ana@example.com', ['finance']).approve(held);
  expect(await refund.resume(held.decisionId)).toMatchObject({ status: 'pending' });
  await as('bo@example.com', ['finance']).reject(held.decisionId, 'Already repaid');
  expect(await refund.resume(held.decisionId)).toMatchObject({ status: 'denied' });
  await expect(as('bo@example.com').approve({})).rejects.toThrow('decisionId');
});
