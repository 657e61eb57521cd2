// Ways in which an action was once paid twice, paid against its guard, or barred for good.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { connect } from '../../src/index.ts';
import { serveOn } from '../server/support.ts';
import { codesOf } from '../support/refunds.ts';
import { block, byAmount, eventually, hold, unique } from '../support/stack.ts';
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
import { deleteWorkflows } from './temporal-faults.ts';

const shop = useShop();
const { stack, api } = shop;

async function openHeld() {
  const order = openOrder(shop);
  return { order, id: await expectAnswer(order.library.call(250), 'pending') };
}

async function openThrown() {
  const order = Object.assign(openOrder(shop), { effect: throwProviderDown });
  const id = await expectAnswer(order.library.call(50), 'threw');
  order.effect = () => 'paid';
  return { order, id };
}

const findCoreId = async (order, id) => (await order.handle(id).flush()).coreDecisionId;

describe.concurrent('at most once', () => {
  test('a paid order stays spent after its workflow is deleted', { timeout: 200_000 }, async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order.library.call(50), 'executed');
    await order.outcome(id, 'succeeded');
    await stack.handle(id).result();
    await deleteWorkflows(stack, [id]);
    for (const via of VIAS)
      expect(await order[via].call(50)).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(order.amounts()).toEqual([50]);
  });

  test('a runner refuses an approved decision that its guard would not have proposed, and says why', async () => {
    const order = openOrder(shop);
    await expectAnswer(order.library.call(50), 'executed');
    const { id } = await api.start({ proposedAction: { tool: order.tool, input: order.input(9000) }, policy: hold });
    await order.approve(id);
    const onError = vi.fn();
    const runner = order.library.runApproved({ onError });
    await eventually(() => expect(onError.mock.calls.length + order.runs.length).toBeGreaterThan(1)).finally(
      runner.stop,
    );
    expect(order.amounts()).toEqual([50]);
    expect(onError).toHaveBeenCalledWith(expect.objectContaining({ message: expect.stringMatching(/\w/) }), id);
  });

  test.each(VIAS)('a tool that threw is not retried over %s once its outcome is paid', async (via) => {
    const { order, id } = await openThrown();
    await order.outcome(id, 'paid');
    await expectAnswer(order[via].retry(id, 50), 'denied');
    expect(order.runs).toHaveLength(1);
  });

  test('a held retry is denied if the first run turns out to have succeeded', async () => {
    const { order, id } = await openThrown();
    order.policy = () => hold;
    const retry = await expectAnswer(order.library.retry(id, 50), 'pending');
    await order.approve(retry);
    await order.outcome(id, 'succeeded');
    await expectAnswer(order.library.resume(retry), 'denied');
    expect(order.runs).toHaveLength(1);
  });

  test.each(VIAS)('after a retry succeeded, the first call over %s is spent and completed', async (via) => {
    const { order, id } = await openThrown();
    await expectAnswer(order.library.retry(id, 50), 'executed');
    expect(await order[via].call(50)).toMatchObject({ status: 'spent', execution: 'completed' });
  });

  test("a call observed on a handle made from Core's id spends the grant", async () => {
    const { order, id } = await openHeld();
    await order.approve(id);
    await order.observe(await findCoreId(order, id), order.input(250));
    await expectAnswer(order.library.call(250), 'spent');
    expect(codesOf(await order.status(id))).toEqual([]);
  });

  test("an edit sent on a handle made from Core's id runs", async () => {
    const { order, id } = await openHeld();
    const edit = { reviewer: 'lead@example.com', approved: false, suggestedInput: order.input(50) };
    await order.handle(await findCoreId(order, id)).review(edit);
    await expectAnswer(order.library.call(250), 'executed');
    expect(order.amounts()).toEqual([50]);
  });

  test("an edit to another order, under the operator's policies, is that order's one grant", async () => {
    const server = await serveOn(stack, { policies: [byAmount] });
    try {
      const order = openOrder(shop);
      const other = { order: unique(), amount: 50 };
      const call = (more) => post(server.url, 'agent', '/v1/calls', order.request(250, { policy: undefined, ...more }));
      const id = await expectAnswer(call(), 'pending');
      await order.review(id, 'lead', { approved: false, suggestedInput: other });
      expect(await call()).toMatchObject({ status: 'unavailable', needsVerdict: { input: other } });
      const judged = { input: other, identity: other.order };
      expect(await call({ edits: [judged] })).toMatchObject({ status: 'granted', input: other });
      await expectAnswer(call(judged), 'spent');
    } finally {
      await server.close();
    }
  });

  test('an outcome of success before any grant takes the grant away, and is an incident', async () => {
    const { order, id } = await openHeld();
    await order.approve(id);
    await order.outcome(id, 'succeeded');
    for (const via of VIAS) expect(['denied', 'spent']).toContain((await order[via].call(250)).status);
    expect(codesOf(await order.status(id))).toContain('outcome_without_execution');
  });
});

describe.concurrent('an action that had no effect', () => {
  test.each([
    ['blocked', 5000, () => {}, 'executed'],
    ['rejected', 250, (order, id) => order.reject(id), 'pending'],
    ['cancelled', 250, (order, id) => order.handle(id).cancel(), 'pending'],
    ['expired', 250, (order, id) => order.reach(id, 'expired'), 'executed'],
  ])('can be paid with a smaller amount after it was %s', async (ending, amount, end, status) => {
    const order = openOrder(shop);
    const deadlines = ending === 'expired' ? { awaiting_review: '1s' } : {};
    await end(order, (await createLibraryCaller(order, stack.decisions, { deadlines }).call(amount)).decisionId);
    const next = await expectAnswer(order.library.call(50), status);
    if (status === 'pending') await order.approve(next).then(() => order.library.resume(next));
    expect(order.amounts()).toEqual([50]);
  });

  test('needs attention and can be retried, if its tool returned and its outcome is failed', async () => {
    const order = openOrder(shop);
    const id = await expectAnswer(order.library.call(50), 'executed');
    await order.outcome(id, 'failed');
    await eventually(async () => expect(await order.list({ attention: 'failed' })).toMatchObject([{ id }]), 15_000);
    await expectAnswer(order.library.retry(id, 50), 'executed');
  });

  const listPeople = (count, team) =>
    Array.from({ length: count }, (_, index) => `reviewer.number.${index}@${team}.example-company.com`);
  test.each([
    ['38 addresses', { reviewers: listPeople(38, 'finance') }],
    [
      '20 addresses and 20 more on escalation',
      { reviewers: listPeople(20, 'finance'), escalation: { after: '1s', to: listPeople(20, 'managers') } },
    ],
  ])('stays held under a rule with %s', async (_, review) => {
    const order = Object.assign(openOrder(shop), { policy: () => ({ ...hold, review }) });
    const id = await expectAnswer(order.library.call(250), 'pending');
    const reviewer = (review.escalation?.to ?? review.reviewers).at(-1);
    await eventually(async () => {
      expect((await stack.handle(id).describe()).status.name).toBe('RUNNING');
      expect(await order.list({ reviewer: { name: reviewer } })).toMatchObject([{ id, state: 'awaiting_review' }]);
    }, 15_000);
    expect((await order.review(id, 'lead', { reviewer, approved: true })).http).toBe(200);
    await expectAnswer(order.library.resume(id), 'executed');
  });
});

describe.concurrent('an approved action does not run', () => {
  test.each(
    VIAS.flatMap((via) => [
      [via, 'call'],
      [via, 'resume'],
    ]),
  )('by a %s %s once the policy wants two of finance', async (via, verb) => {
    const { order, id } = await openHeld();
    await order.approve(id);
    order.policy = () => TWO_OF_FINANCE;
    expect(['pending', 'denied']).toContain((await order[via][verb](verb === 'call' ? 250 : id)).status);
    expect(order.runs).toEqual([]);
  });

  test('if the policy turned to blocked during the wait', async () => {
    const order = openOrder(shop);
    const waiting = order.library.call(250, { wait: '60s' });
    const id = await expectAnswer(order.otherHost.call(250), 'pending');
    order.policy = () => block;
    await order.review(id, 'lead', { approved: true });
    await expectAnswer(waiting, 'denied');
    expect(order.runs).toEqual([]);
  });

  test('by a runner on another task queue', async () => {
    const { order, id } = await openHeld();
    await order.approve(id);
    await eventually(async () => expect(await order.list({ state: 'authorized' })).toHaveLength(1));
    const onError = vi.fn();
    const staging = createLibraryCaller(order, await stack.connect({ taskQueue: 'staging' })).runApproved({ onError });
    await sleep(4000);
    await staging.stop();
    expect(order.runs).toEqual([]);
    expect(onError).not.toHaveBeenCalled();
    const production = order.library.runApproved();
    await eventually(() => expect(order.runs).toMatchObject([{ decisionId: id }])).finally(production.stop);
  });

  test.each(VIAS)('as an edit, resumed over %s, once the edited decision is cancelled', async (via) => {
    const { order, id } = await openHeld();
    await order.edit(id, 50);
    await order.handle(id).cancel();
    await expectAnswer(order[via].resume(id), 'denied');
    expect((await order.findSuccessor(id)).state).toBe('cancelled');
    expect(order.runs).toEqual([]);
  });
});

describe.concurrent('what a caller gets wrong', () => {
  test('over HTTP, a repeatable call with an identity is refused, and one without is granted each time', async () => {
    const order = openOrder(shop);
    const request = order.request(50, { repeatable: true });
    const refusal = await post(api.url, 'agent', '/v1/calls', request);
    expect(refusal).toMatchObject({ http: 400, error: { message: expect.stringMatching(/identity/) } });
    const repeat = () =>
      expectAnswer(post(api.url, 'agent', '/v1/calls', { ...request, identity: undefined, key: unique() }), 'granted');
    expect(await repeat()).not.toBe(await repeat());
  });

  test('an async identity is awaited', async () => {
    const order = openOrder(shop, { identity: async (input) => input.order });
    const refund = order.guard(stack.decisions);
    const pay = (name) => refund({ order: name, amount: 50 }, { scope: unique() });
    await expectAnswer(pay('first'), 'executed');
    await expectAnswer(pay('second'), 'executed');
    await expectAnswer(pay('first'), 'spent');
  });

  test('an identity of 2^53, which the next number would share, is refused', async () => {
    const order = openOrder(shop);
    const caller = createLibraryCaller(order, stack.decisions, { identity: () => 2 ** 53 });
    await expect(caller.call(50)).rejects.toThrow(/identity/);
    const refusal = await post(api.url, 'agent', '/v1/calls', order.request(50, { identity: 2 ** 53 }));
    expect(refusal).toMatchObject({ http: 400, error: { message: expect.stringMatching(/identity/) } });
    expect(order.runs).toEqual([]);
  });

  test.each([
    ['url', async () => (await connect({ env: stack.env, url: api.url })).close()],
    ['from', async () => stack.decisions.list({ from: new Date() })],
  ])('the unknown option %s is an error that names it', async (option, use) => {
    await expect(use()).rejects.toMatchObject({
      name: 'InvalidInputError',
      message: expect.stringMatching(`\\b${option}\\b`),
    });
  });

  test('a plain name works as a reviewer in a list', async () => {
    const order = Object.assign(openOrder(shop), {
      policy: () => ({ ...hold, review: { reviewers: ['a@example.com'] } }),
    });
    const id = await expectAnswer(order.library.call(250), 'pending');
    await eventually(
      async () => expect(await order.list({ reviewer: 'a@example.com' })).toMatchObject([{ id }]),
      15_000,
    );
    expect(await order.list({ reviewer: 'b@example.com' })).toEqual([]);
  });
});
