// Detours and faults that must not get a call past a person's no. They stop the worker, so they run one by one.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Database } from '../../src/database/database.ts';
import { about, byAmount, eventually, hold } from '../support/stack.ts';
import { createLibraryCaller, expectAnswer, openOrder, useShop } from './shop.ts';

const shop = useShop();
const { stack } = shop;

/** Finance has rejected an order's refund, and has then edited a smaller one that the policy alone would allow. */
async function editAfterRejection() {
  const order = openOrder(shop);
  order.policy = () => ({ ...hold, review: { reviewers: ['group:finance'] } });
  await order.reject(await expectAnswer(order.library.call(250), 'pending'), 'cfo');
  order.policy = byAmount;
  const smaller = await expectAnswer(order.library.call(20), 'pending');
  await order.edit(smaller, 10, 'cfo');
  const { id } = await order.findSuccessor(smaller);
  await order.handle(id).flush();
  return { order, edit: id };
}

const askAgain = (ask) =>
  eventually(async () => {
    const answer = await ask();
    expect(answer.status).not.toBe('unavailable');
    return answer;
  });

test('a no keeps its rule when an edit is cancelled', async () => {
  const { order, edit } = await editAfterRejection();
  await order.handle(edit).cancel();
  const next = await expectAnswer(order.library.call(30), 'pending');
  expect((await order.status(next)).verdict.review).toEqual({ reviewers: ['group:finance'] });
});

test('an edit is held under a no, even if the database took it in and its answer was lost', async () => {
  const { order, edit } = await editAfterRejection();
  const { write } = Database.prototype;
  const losing = vi.spyOn(Database.prototype, 'write').mockImplementation(async function (...args) {
    const result = await write.apply(this, args);
    if (!result?.verdict) return result;
    losing.mockRestore();
    throw new Error('The database closed the connection');
  });
  onTestFinished(() => losing.mockRestore());
  await expectAnswer(order.library.resume(edit), 'unavailable');
  await expectAnswer(
    askAgain(() => order.library.resume(edit)),
    'pending',
  );
  expect((await order.status(edit)).verdict.review).toEqual({ reviewers: ['group:finance'] });
  await order.approve(edit, 'cfo');
  await expectAnswer(order.library.resume(edit), 'executed');
});

test('a workflow that was terminated before the database heard of it is followed by a held successor', async () => {
  const order = openOrder(shop);
  const hasty = createLibraryCaller(order, await stack.connect({ timeout: '3s' }));
  await stack.worker.stop();
  try {
    await stack.handle(await expectAnswer(hasty.call(50), 'unavailable')).terminate();
  } finally {
    await stack.startWorker();
  }
  await expectAnswer(
    askAgain(() => order.library.call(50)),
    'pending',
  );
});

test('a failure that was reported before the grant does not let the run be retried', async () => {
  const order = openOrder(shop);
  const id = await expectAnswer(order.library.call(250), 'pending');
  await order.approve(id);
  await order.outcome(id, 'failed');
  await expectAnswer(order.library.resume(id), 'executed');
  await expectAnswer(order.library.retry(id, 250), 'spent');
});

test("a retry on an edit's id is denied, and leaves the edit to be run", async () => {
  const order = openOrder(shop);
  const id = await expectAnswer(order.library.call(250), 'pending');
  await order.edit(id, 10);
  const edit = await order.findSuccessor(id);
  await expectAnswer(order.library.retry(edit.id, 10), 'denied');
  await expectAnswer(order.library.resume(edit.id), 'executed');
});

test('a retry that can no longer run leaves the queue', async () => {
  const order = openOrder(shop);
  const first = await expectAnswer(order.library.call(25), 'executed');
  await order.outcome(first, 'failed');
  order.policy = () => hold;
  const retry = await expectAnswer(order.library.retry(first, 25), 'pending');
  await order.outcome(first, 'succeeded');
  await order.approve(retry);
  expect((await order.library.resume(retry)).status).not.toBe('executed');
  expect(await order.status(retry)).toMatchObject({ state: 'cancelled' });
});

test('an edit onto an order that is paid gives the same answer each time', async () => {
  const guard = { ...about, tool: 'refund.moved', policy: byAmount, identity: ({ order }) => order };
  const refund = stack.decisions.guard(guard, () => 'paid');
  const paid = { order: 1, amount: 25 };
  const { decisionId } = await refund(paid, { scope: 'ticket' });
  const held = await refund({ order: 93, amount: 250 }, { scope: 'ticket' });
  await stack.decisions.get(held.decisionId).review({ reviewer: 'lead', approved: false, suggestedInput: paid });
  for (const _call of [1, 2, 3]) {
    const answer = await refund({ order: 93, amount: 250 }, { scope: 'ticket' });
    expect(answer).toMatchObject({ status: 'spent', decisionId, edit: { of: held.decisionId, input: paid } });
  }
});
