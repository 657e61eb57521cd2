import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { ReviewSigner } from '../../src/client/review-signer.ts';
import { guardedRefund } from '../support/refunds.ts';
import { approval, eventually, hold, REVIEW_KEY, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const signedIn = { signer: new ReviewSigner(REVIEW_KEY), identifiedBy: 'oidc' };
const held = (review, more) => stack.start({ ...hold, review }, more);
const approve = (decision, reviewer, more) =>
  decision.review({ reviewer, approved: true, reason: `OK by ${reviewer}` }, { ...signedIn, ...more });
const edit = (id, suggestedInput) => stack.decisions.get(id).review({ ...approval, approved: false, suggestedInput });
const amountsRun = (refund) => refund.tool.mock.calls.map(([input]) => input.amount);

describe('rules', () => {
  test('a quorum counts distinct people, never the requester, and the signed event lists them all', async () => {
    const decision = await held({ approvals: 2 }, { requestedBy: 'asker@example.com' });
    await approve(decision, 'Lead@Example.com');
    await expect(approve(decision, 'lead@example.com ')).rejects.toThrow(/already approved/);
    await expect(approve(decision, 'Asker@example.com')).rejects.toThrow(/asked for this action/);
    expect((await decision.status()).state).toBe('awaiting_review');
    expect((await approve(decision, 'cfo@example.com')).state).toBe('authorized');
    const { reviews } = (await stack.ledgerView(decision.id)).events.at(-1).payload;
    expect(reviews).toMatchObject(
      ['Lead@Example.com', 'cfo@example.com'].map((reviewer) => ({
        reviewer,
        reason: `OK by ${reviewer}`,
        identified_by: 'oidc',
        at: expect.any(String),
      })),
    );
  });

  test('one rejection is final, whoever has approved', async () => {
    const decision = await held({ approvals: 2 });
    await approve(decision, 'lead@example.com');
    expect((await decision.review({ reviewer: 'cfo@example.com', approved: false }, signedIn)).state).toBe('rejected');
    await expect(approve(decision, 'ceo@example.com')).rejects.toThrow(/already rejected/);
  });

  test('only named people and groups may review, and others after escalation', async () => {
    const rule = {
      reviewers: ['lead@example.com', 'group:Finance'],
      approvals: 2,
      escalation: { after: '3s', to: ['cfo@example.com'] },
    };
    const decision = await held(rule);
    for (const name of ['cfo@example.com', 'group:finance'])
      await expect(approve(decision, name)).rejects.toThrow(/not among/);
    await approve(decision, 'clerk@example.com', { groups: ['finance'] });
    await eventually(async () => expect((await decision.status()).escalated).toBe(true));
    expect((await approve(decision, 'cfo@example.com')).state).toBe('authorized');
  });

  test.each([{ approvals: 2 }, { reviewers: ['lead@example.com'] }])(
    'an unsigned or wrongly signed review does not count toward %j',
    async (rule) => {
      const decision = await held(rule);
      await expect(decision.review(approval)).rejects.toThrow(/only asserted/);
      const signer = new ReviewSigner(stack.env.LOOPGRID_TEMPORAL_SECRET);
      await expect(approve(decision, 'lead@example.com', { signer })).rejects.toThrow(/only asserted/);
      expect(await decision.status()).toMatchObject({ state: 'awaiting_review', reviews: [], refusedCount: 2 });
    },
  );

  test("a signature from another decision leaves a review the application's assertion", async () => {
    const { reviews } = await approve(await held(), 'lead@example.com');
    const other = await held();
    const attestation = { identifiedBy: 'oidc', signature: reviews[0].proof.signature };
    await stack.handle(other.id).signal('human_review', { ...reviews[0], attestation });
    await eventually(async () => expect((await other.status()).state).toBe('authorized'));
    expect((await stack.ledgerView(other.id)).events.at(-1).payload.identified_by).toBe('application');
  });
});

describe.each([
  ['with an identity', { identity: ({ order }) => order }],
  ['without an identity', {}],
])('edits, %s', (_name, options) => {
  async function heldRefund(more) {
    const refund = guardedRefund(stack.decisions, { ...options, ...more });
    const [order, scope] = [unique(), unique()];
    const ask = (amount) => refund({ order, amount }, { scope });
    return { refund, ask, order, id: (await ask(250)).decisionId };
  }

  test('250 edited to 70 runs 70 once, however it is asked for again', async () => {
    const { refund, ask, order, id } = await heldRefund();
    await edit(id, { order, amount: 70 });
    const result = await ask(250);
    expect(result).toMatchObject({ status: 'executed', edit: { of: id, input: { amount: 70 } } });
    expect(await stack.decisions.get(result.decisionId).status()).toMatchObject({
      follows: { kind: 'edit', id },
      verdict: { decision: 'auto_allowed' },
    });
    for (const again of [await ask(250), await ask(70), await refund.resume(id)]) expect(again.status).toBe('spent');
    expect(amountsRun(refund)).toEqual([70]);
  });

  test('an edit goes through policy and review afresh, and can be edited again', async () => {
    const { refund, ask, order, id } = await heldRefund();
    await edit(id, { order, amount: 200 });
    const second = await refund.resume(id);
    expect(second.status).toBe('pending');
    await edit(second.decisionId, { order, amount: 150 });
    const third = await ask(250);
    await stack.decisions.get(third.decisionId).review(approval);
    expect((await ask(150)).status).toBe('executed');
    expect((await ask(200)).status).toBe('spent');
    expect(amountsRun(refund)).toEqual([150]);
  });

  test('an edit is not converted a second time by a schema that turns dollars into cents', async () => {
    const schema = z.object({ order: z.string(), amount: z.number().transform((dollars) => dollars * 100) });
    const { refund, order, id } = await heldRefund({ schema, policy: hold });
    await edit(id, { order, amount: 7000 });
    expect(await refund.resume(id)).toMatchObject({ status: 'denied', reason: expect.stringContaining('convert') });
  });

  test('an edit that the policy blocks or the schema refuses never runs', async () => {
    for (const amount of [5000, 'seventy']) {
      const { refund, order, id } = await heldRefund({ schema: z.object({ order: z.string(), amount: z.number() }) });
      await edit(id, { order, amount });
      expect((await refund.resume(id)).status).toBe('denied');
      expect(refund.tool).not.toHaveBeenCalled();
    }
  });
});

test('runApproved runs what was approved or edited, before it began or after, once each', async () => {
  const tool = `refund.${unique()}`;
  const refund = guardedRefund(stack.decisions, { tool });
  const ids = [];
  for (const amount of [201, 202, 203, 204]) ids.push((await refund({ amount }, { scope: 's' })).decisionId);
  await stack.decisions.get(ids[0]).review(approval);
  await edit(ids[1], { amount: 70 });
  const runners = [1, 2].map(() => refund.runApproved({ interval: 100 }));
  await stack.decisions.get(ids[2]).review(approval);
  await eventually(() => expect(refund.tool).toHaveBeenCalledTimes(3));
  await Promise.all(runners.map((runner) => runner.stop()));
  expect(amountsRun(refund).sort()).toEqual([201, 203, 70]);
});
