// What a call finds, by the state of its action's latest decision, and what may follow that decision.
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { codesOf } from '../support/refunds.ts';
import { allow, block, byAmount, eventually, hold } from '../support/stack.ts';
import {
  createLibraryCaller,
  expectAnswer,
  openOrder,
  post,
  TWO_OF_FINANCE,
  throwProviderDown,
  useShop,
  VIAS,
} from './shop.ts';
import { resetWorkflow } from './temporal-faults.ts';

const shop = useShop();
const { stack } = shop;

async function expectSuccessor(order, asking, status, follows) {
  const id = await expectAnswer(asking, status);
  expect(id).not.toBe(follows.id);
  expect((await order.status(id)).follows).toEqual({ kind: 'successor', ...follows });
  return id;
}

async function expire(order, amount) {
  const hasty = createLibraryCaller(order, stack.decisions, { deadlines: { awaiting_review: '1s' } });
  const { decisionId } = await hasty.call(amount);
  await order.reach(decisionId, 'expired');
  return decisionId;
}

const NOES = { rejection: (order, id) => order.reject(id, 'cfo'), cancel: (order, id) => order.handle(id).cancel() };
const ENDINGS = {
  cancelled: NOES.cancel,
  async terminated(order, id) {
    await order.handle(id).flush();
    await stack.handle(id).terminate();
    await eventually(async () => expect((await order.status(id)).terminated).toBe(true), 10_000);
  },
  reset: (_order, id) => resetWorkflow(stack, id),
};
const ANOTHER_WAITS = { status: 'denied', reason: expect.stringMatching(/another proposal/i) };

describe.concurrent.each(VIAS)('over %s', (via) => {
  /** An order whose refund of 250 is held. */
  async function holdOrder(policy = byAmount) {
    const order = Object.assign(openOrder(shop), { policy });
    return { order, caller: order[via], id: await expectAnswer(order[via].call(250), 'pending') };
  }

  test('the same input finds the held decision, and then the approved one', async () => {
    const { order, caller, id } = await holdOrder();
    expect(await caller.call(250)).toMatchObject({ status: 'pending', decisionId: id });
    await order.approve(id);
    expect(await caller.call(250)).toMatchObject({ status: 'executed', decisionId: id });
  });

  test.each(['held', 'approved', 'outgrown'])(
    'other input is told that another proposal waits, which is %s',
    async (state) => {
      const { order, caller, id } = await holdOrder();
      if (state !== 'held') await order.approve(id);
      if (state === 'outgrown') order.policy = () => TWO_OF_FINANCE;
      expect(await caller.call(50)).toMatchObject(ANOTHER_WAITS);
      expect((await order.status(id)).state).toBe(state === 'held' ? 'awaiting_review' : 'authorized');
      expect(order.runs).toEqual([]);
    },
  );

  test('an approved call is denied only while the policy blocks it', async () => {
    const { order, caller, id } = await holdOrder();
    await order.approve(id);
    order.policy = () => block;
    await expectAnswer(caller.call(250), 'denied');
    order.policy = byAmount;
    expect(await caller.call(250)).toMatchObject({ status: 'executed', decisionId: id });
  });

  test('a decision whose approvals fall short closes, and its successor is held under the new rule', async () => {
    const { order, caller, id } = await holdOrder();
    await order.approve(id);
    order.policy = () => TWO_OF_FINANCE;
    const next = await expectSuccessor(order, caller.call(250), 'pending', { id });
    await order.reach(id, 'cancelled');
    expect(codesOf(await order.status(id))).toContain('superseded');
    expect((await order.review(next, 'lead', { approved: true })).http).toBe(409);
    await order.approve(next, 'cfo');
    await expectAnswer(caller.call(250), 'pending');
    await order.approve(next, 'controller');
    expect(await caller.call(250)).toMatchObject({ status: 'executed', decisionId: next });
  });

  test.each([
    ['the same', 250, 'pending'],
    ['other', 50, 'executed'],
  ])('after an expiry, %s input opens a successor', async (_, amount, status) => {
    const order = openOrder(shop);
    const id = await expire(order, 250);
    await expectSuccessor(order, order[via].call(amount), status, { id });
  });

  test('a blocked input is denied while it is blocked, and then opens a successor', async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order[via].call(5000), 'denied');
    expect(await order[via].call(5000)).toMatchObject({ status: 'denied', decisionId: id });
    order.policy = () => allow;
    await expectSuccessor(order, order[via].call(5000), 'executed', { id });
  });

  test('after a block, other input opens a successor', async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order[via].call(5000), 'denied');
    await expectSuccessor(order, order[via].call(50), 'executed', { id });
    expect(order.amounts()).toEqual([50]);
  });

  test('a rejected input is denied, even once the policy allows it', async () => {
    const { order, caller, id } = await holdOrder();
    await order.reject(id);
    order.policy = () => allow;
    expect(await caller.call(250)).toMatchObject({ status: 'denied', decisionId: id });
  });

  test.each([
    ['rejected', 50],
    ...Object.keys(ENDINGS).flatMap((ending) => [
      [ending, 250],
      [ending, 50],
    ]),
  ])(
    'after 250 was %s, a call for %i opens a successor that is held although the policy allows it',
    async (ending, amount) => {
      const { order, caller, id } = await holdOrder();
      await (ENDINGS[ending] ?? NOES.rejection)(order, id);
      order.policy = () => allow;
      const next = await expectSuccessor(order, caller.call(amount), 'pending', { id });
      await order.approve(next);
      await expectAnswer(caller.call(amount), 'executed');
      expect(order.amounts()).toEqual([amount]);
    },
  );

  test.each(['completed', 'failed', 'running'])(
    'a claimed action is spent, and says that its run is %s',
    async (execution) => {
      const order = openOrder(shop);
      if (execution === 'failed') order.effect = throwProviderDown;
      if (execution === 'running')
        await expectAnswer(post(shop.api.url, 'agent', '/v1/calls', order.request(50)), 'granted');
      else await order[via].call(50);
      expect(await order[via].call(50)).toMatchObject({ status: 'spent', execution });
    },
  );

  test('other input for a claimed action is told that it already ran', async () => {
    const order = openOrder(shop);
    await expectAnswer(order[via].call(50), 'executed');
    expect(await order[via].call(20)).toMatchObject({
      status: 'denied',
      reason: expect.stringMatching(/already ran/i),
    });
    expect(order.amounts()).toEqual([50]);
  });

  test('racing callers reach the same successor', async () => {
    const order = openOrder(shop);
    const id = await expire(order, 250);
    const asks = [via, via, 'otherHost', 'http', 'library'].map((name) =>
      expectSuccessor(order, order[name].call(250), 'pending', { id }),
    );
    expect(new Set(await Promise.all(asks)).size).toBe(1);
  });

  test.each(Object.keys(NOES))('a %s stands, under its rule, through an expiry, a block and an edit', async (no) => {
    const { order, caller, id } = await holdOrder(() => ({ ...hold, review: { reviewers: ['group:finance'] } }));
    await NOES[no](order, id);
    order.policy = byAmount;
    const hasty = createLibraryCaller(order, stack.decisions, { deadlines: { awaiting_review: '1s' } });
    const lapsing = await hasty.call(50);
    expect(lapsing.decisionId, lapsing.reason).not.toBe(id);
    await order.reach(lapsing.decisionId, 'expired');
    await expectAnswer(caller.call(5000), 'denied');
    const smaller = await expectAnswer(caller.call(20), 'pending');
    await order.edit(smaller, 10, 'cfo');
    const edit = await expectAnswer(caller.resume(smaller), 'pending');
    expect((await order.review(edit, 'lead', { approved: true })).http).toBe(409);
    await order.approve(edit, 'cfo');
    await expectAnswer(caller.resume(edit), 'executed');
    expect(order.amounts()).toEqual([10]);
  });

  test('being superseded is not a no', async () => {
    const { order, caller, id } = await holdOrder();
    await order.approve(id);
    order.policy = () => ({ ...TWO_OF_FINANCE, review: { ...TWO_OF_FINANCE.review, deadline: '1s' } });
    const { decisionId } = await caller.call(250);
    expect(decisionId).not.toBe(id);
    await order.reach(decisionId, 'expired');
    order.policy = byAmount;
    await expectAnswer(caller.call(50), 'executed');
  });

  test('a caller who waits on a decision that ends is denied, and opens no successor', async () => {
    const order = openOrder(shop, { deadlines: { awaiting_review: '5s' } });
    const id = await expectAnswer(order[via].call(250, { wait: '50s' }), 'denied');
    expect((await order.status(id)).state).toBe('expired');
    await expectSuccessor(order, order[via].call(50), 'executed', { id });
  });

  test('resuming a decision that ended is denied, and only a new call opens its successor', async () => {
    const { order, caller, id } = await holdOrder();
    await order.handle(id).cancel();
    expect(await caller.resume(id)).toMatchObject({ status: 'denied', decisionId: id });
    await expectSuccessor(order, caller.call(250), 'pending', { id });
  });

  test.each([
    ['threw', [], true],
    ['threw', ['failed'], true],
    ['executed', ['failed'], false],
    ['executed', ['succeeded', 'failed'], false],
  ])('a call that %s, with outcomes %j, is retried; keeping its key: %s', async (how, outcomes, keepsKey) => {
    const order = openOrder(shop);
    if (how === 'threw') order.effect = throwProviderDown;
    const id = await expectAnswer(order[via].call(50), how);
    for (const status of outcomes) await order.outcome(id, status);
    order.effect = () => 'paid';
    await expectSuccessor(order, order[via].retry(id, 50), 'executed', { kind: 'retry', id });
    await expectAnswer(order[via].retry(id, 50), 'spent');
    expect(order.runs).toHaveLength(2);
    expect(order.runs[0].idempotencyKey === order.runs[1].idempotencyKey).toBe(keepsKey);
  });

  test.each([
    ['executed', []],
    ['executed', ['failed', 'succeeded']],
    ['threw', ['pending']],
  ])('a call that %s, with outcomes %j, is not retried', async (how, outcomes) => {
    const order = openOrder(shop);
    if (how === 'threw') order.effect = throwProviderDown;
    const id = await expectAnswer(order[via].call(50), how);
    for (const status of outcomes) await order.outcome(id, status);
    expect(['denied', 'spent']).toContain((await order[via].retry(id, 50)).status);
    expect(order.runs).toHaveLength(1);
  });

  test('an uncertain run is retried only once its outcome is failed, and with a new key', async () => {
    const order = openOrder(shop);
    const grant = await post(shop.api.url, 'agent', '/v1/calls', order.request(50, { deadlines: { executing: '1s' } }));
    await order.reach(grant.decisionId, 'uncertain');
    expect(['denied', 'spent']).toContain((await order[via].retry(grant.decisionId, 50)).status);
    await order.outcome(grant.decisionId, 'failed');
    await expectAnswer(order[via].retry(grant.decisionId, 50), 'executed');
    expect(order.runs[0].idempotencyKey).not.toBe(grant.idempotencyKey);
  });

  test('an edit opens its successor at once, which waits for the caller to judge it and is not held as after a no', async () => {
    const { order, caller, id } = await holdOrder();
    await order.edit(id, 50);
    const edit = await order.findSuccessor(id);
    expect(edit).toMatchObject({ state: 'open', follows: { kind: 'edit', id } });
    expect(await caller.call(20)).toMatchObject(ANOTHER_WAITS);
    expect(await caller.resume(id)).toMatchObject({ status: 'executed', decisionId: edit.id });
    expect(order.amounts()).toEqual([50]);
  });

  test('the same input as an open edit finds that decision', async () => {
    const { order, caller, id } = await holdOrder();
    await order.edit(id, 50);
    const edit = await order.findSuccessor(id);
    expect(await caller.call(50)).toMatchObject({ status: 'executed', decisionId: edit.id });
  });

  test('an edit that the policy blocks does not run, and the action can be proposed again', async () => {
    const { order, caller, id } = await holdOrder();
    await order.edit(id, 5000);
    await expectAnswer(caller.resume(id), 'denied');
    expect(await order.findSuccessor(id)).toMatchObject({ state: 'blocked', verdict: { reason: block.reason } });
    await expectAnswer(caller.call(50), 'executed');
    expect(order.amounts()).toEqual([50]);
  });
});

describe.concurrent('a guard', () => {
  test('declines an edit that does not fit its schema, and the action can be proposed again', async () => {
    const order = Object.assign(openOrder(shop), { maxAmount: 300 });
    const id = await expectAnswer(order.library.call(250), 'pending');
    await order.edit(id, 400);
    await expectAnswer(order.library.resume(id), 'denied');
    const edit = await order.findSuccessor(id);
    await order.reach(edit.id, 'cancelled');
    const { incidents } = await order.status(edit.id);
    expect(incidents).toContainEqual(
      expect.objectContaining({ code: 'edit_declined', reason: expect.stringMatching(/schema/) }),
    );
    await expectAnswer(order.library.call(50), 'executed');
  });

  test('does not run an edit that was cancelled by its own id', async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order.library.call(250), 'pending');
    await order.edit(id, 50);
    await order.handle((await order.findSuccessor(id)).id).cancel();
    await expectAnswer(order.library.resume(id), 'denied');
    expect(order.runs).toEqual([]);
  });

  test('takes an outcome of success on an edit that no caller has judged for the run of its action', async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order.library.call(250), 'pending');
    await order.edit(id, 50);
    await order.outcome((await order.findSuccessor(id)).id, 'succeeded');
    await expectAnswer(order.library.call(50), 'spent');
    await expectAnswer(order.library.call(30), 'denied');
    expect(order.runs).toEqual([]);
  });

  test("records which field of an edit does not fit the schema, but none of that field's keys", async () => {
    const order = openOrder(shop, { schema: z.looseObject({ payees: z.record(z.string(), z.number()).optional() }) });
    const id = await expectAnswer(order.library.call(250), 'pending');
    const suggestedInput = { ...order.input(50), payees: { 'ann@example.com': 'all' } };
    await order.review(id, 'lead', { approved: false, suggestedInput });
    const { incidents } = await order.status(await expectAnswer(order.library.resume(id), 'denied'));
    expect(incidents).toMatchObject([{ reason: expect.stringMatching(/schema \(payees\)$/) }]);
  });

  test.each(['cut', 'aborted'])('takes a run that was %s for uncertain, and does not retry it', async (how) => {
    const order = openOrder(shop);
    const stopping = new AbortController();
    if (how === 'cut') {
      order.effect = async function* () {
        yield* ['first', 'second'];
      };
      for await (const _chunk of (await order.library.call(50)).output) break;
    } else {
      order.effect = () => {
        stopping.abort();
        stopping.signal.throwIfAborted();
      };
      await expect(order.library.call(50, { signal: stopping.signal })).rejects.toThrow();
    }
    const [{ decisionId }] = order.runs;
    await eventually(async () => expect((await order.status(decisionId)).state).toBe('uncertain'), 10_000);
    expect(['denied', 'spent']).toContain((await order.library.retry(decisionId, 50)).status);
    expect(order.runs).toHaveLength(1);
  });
});
