import { expect, test } from 'vitest';
import { about, allow, block, hold, unique, useStack } from '../support/stack.ts';
import { useServer } from './support.ts';

const finance = { ...hold, id: 'operator', review: { reviewers: ['group:finance'] } };
const limits = ({ amount }) => {
  if (amount === 13) throw new Error('unlucky 13');
  return amount > 1000 ? block : amount > 100 ? finance : allow;
};

const stack = useStack();
const api = useServer(stack, { policies: [limits] });

const refund = (amount) => ({ tool: 'refund.create', input: { amount } });
const authorize = (id, amount) => api.tell('agent', id, 'authorize', { input: { amount } });

/** Each way in which an agent that says "allowed" can come to ask for a grant. */
const PATHS = {
  'a call': (amount) => api.call({ scope: unique(), input: { amount }, policy: allow }),
  'a call with no verdict': (amount) => api.call({ scope: unique(), input: { amount } }),
  'a call under another type and agent': (amount) =>
    api.call({ scope: unique(), input: { amount }, policy: allow, type: 'lookup', agent: { id: 'other' } }),
  'start, then authorize': async (amount) =>
    authorize((await api.start({ proposedAction: refund(amount), policy: allow })).id, amount),
  'a later verdict': async (amount) => {
    const { id } = await api.start({ proposedAction: refund(amount) });
    await api.tell('agent', id, 'verdict', { policy: allow });
    return authorize(id, amount);
  },
};

test.each(Object.keys(PATHS))("%s gets the operator's verdict", async (name) => {
  expect((await PATHS[name](25)).status).toBe('granted');
  expect((await PATHS[name](5000)).status).toBe('denied');
  const held = await PATHS[name](250);
  expect(held.status).toBe('pending');
  expect((await api.approve('reviewer', held.decisionId)).http).toBe(409);
  await api.approve('finance', held.decisionId);
  expect((await api.tell('agent', held.decisionId, 'resume')).status).toBe('granted');
});

test("the agent's verdict stands where it is the stricter one", async () => {
  expect((await api.call({ scope: unique(), input: { amount: 25 }, policy: block })).status).toBe('denied');
});

test("an agent cannot widen the operator's reviewers", async () => {
  const review = {
    reviewers: ['lead@example.com', 'group:finance'],
    escalation: { after: 1, to: ['lead@example.com'] },
  };
  const { decisionId } = await api.call({ scope: unique(), input: { amount: 250 }, policy: { ...hold, review } });
  expect((await api.approve('reviewer', decisionId)).http).toBe(409);
});

test.each([
  [250, /now asks for a review/, 'pending', 'cancelled'],
  [5000, /now blocks/, 'denied', 'authorized'],
])('a decision for %d that was allowed elsewhere gives no grant', async (amount, reason, resumed, state) => {
  const { id } = await stack.start(allow, { proposedAction: refund(amount) });
  expect(await authorize(id, amount)).toMatchObject({ status: 'denied', reason: expect.stringMatching(reason) });
  const later = await stack.start(undefined, { proposedAction: refund(amount) });
  await later.recordPolicy(allow);
  expect((await api.tell('agent', later.id, 'resume')).status).toBe(resumed);
  expect((await later.status()).state).toBe(state);
});

async function holdUnderLaxerRule() {
  const call = { scope: unique(), input: { amount: 250 }, policy: allow };
  const library = stack.decisions.guard({ ...about, tool: 'refund.create', policy: hold }, () => {});
  return { call, ...(await library(call.input, { scope: call.scope })) };
}

test.each([
  ['an asserted review', (id) => stack.decisions.get(id).review({ reviewer: 'cfo@example.com', approved: true })],
  ['another reviewer', (id) => api.approve('reviewer', id)],
])(
  "a call held elsewhere under a laxer rule and approved by %s is held again, under the operator's",
  async (_name, approve) => {
    const { call, decisionId } = await holdUnderLaxerRule();
    await approve(decisionId);
    const held = await api.call(call);
    expect(held.status).toBe('pending');
    expect((await stack.decisions.get(held.decisionId).status()).follows.id).toBe(decisionId);
    expect((await api.approve('reviewer', held.decisionId)).http).toBe(409);
    await api.approve('finance', held.decisionId);
    expect(await api.call(call)).toMatchObject({ status: 'granted', decisionId: held.decisionId });
  },
);

test("a call held elsewhere under a laxer rule and approved by the operator's reviewer is granted", async () => {
  const { call, decisionId } = await holdUnderLaxerRule();
  await api.approve('finance', decisionId);
  expect(await api.call(call)).toMatchObject({ status: 'granted', decisionId });
});

test("an edit goes through the operator's policy", async () => {
  for (const [amount, status] of [
    [70, 'granted'],
    [5000, 'denied'],
  ]) {
    const call = { scope: unique(), input: { amount: 250 } };
    const { decisionId } = await api.call(call);
    await api.tell('finance', decisionId, 'reviews', { approved: false, suggestedInput: { amount } });
    expect(await api.call(call)).toMatchObject({ status, edit: { input: { amount } } });
  }
});

test('a policy that throws gives no grant, and its text stays private', async () => {
  const { id } = await stack.start(allow, { proposedAction: refund(13) });
  const answers = [
    await PATHS['a call'](13),
    await authorize(id, 13),
    await api.start({ proposedAction: refund(13), policy: allow }),
  ];
  expect(answers.map((answer) => answer.status ?? answer.error.code)).toEqual(Array(3).fill('unavailable'));
  expect(JSON.stringify(answers)).not.toContain('unlucky');
});
