import { describe, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { Guard } from '../../src/guard/guard.ts';
import { connect, LimitError, RefusedError, SecretMismatchError } from '../../src/index.ts';
import { codesOf, guardedRefund } from '../support/refunds.ts';
import { about, allow, approval, block, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const scoped = () => ({ scope: unique() });
const refundWith = (options, effect) => guardedRefund(stack.decisions, options, effect);
const succeeded = [{ status: 'succeeded' }, { observer: 'billing-webhook' }];

describe('the three verdicts', () => {
  test.each([
    ['allowed', allow, []],
    ['approved', hold, ['human_approved']],
  ])('an %s refund runs once and its evidence is complete', async (_name, policy, review) => {
    const decision = await stack.start(policy);
    const tool = vi.fn(() => 'done');
    if (policy === hold) {
      expect(await decision.run({ amount: 25 }, tool)).toMatchObject({ status: 'pending' });
      await decision.review(approval);
    }
    expect(await decision.run({ amount: 25 }, tool)).toEqual({
      status: 'executed',
      output: 'done',
      decisionId: decision.id,
    });
    expect((await decision.status()).outcome).toBeUndefined();
    await decision.recordOutcome(...succeeded);
    const view = await stack.ledgerView(decision.id);
    expect(view.events.map((event) => event.event_type)).toEqual([
      'decision_created',
      'policy_evaluated',
      ...review,
      'tool_requested',
      'tool_executed',
      'outcome_observed',
    ]);
    expect(view).toMatchObject({
      summary: { lifecycle: { state: 'evidence_complete' } },
      coverage: { score: 100 },
      verification: { valid: true, failures: [] },
    });
    expect(await stack.decisions.get(decision.id).run({ amount: 25 }, tool)).toMatchObject({
      status: 'spent',
      execution: 'completed',
    });
    expect(tool).toHaveBeenCalledExactlyOnceWith(
      { amount: 25 },
      { decisionId: decision.id, idempotencyKey: decision.id },
    );
  });

  test('a blocked refund never runs, and no review overrides that', async () => {
    const refund = refundWith();
    const scope = scoped();
    const { status, decisionId } = await refund({ amount: 5000 }, scope);
    expect(status).toBe('denied');
    await expect(stack.decisions.get(decisionId).review(approval)).rejects.toThrow(/blocked/);
    expect(await refund({ amount: 5000 }, scope)).toMatchObject({
      status: 'denied',
      reason: expect.stringContaining(block.reason),
    });
    expect(refund.tool).not.toHaveBeenCalled();
  });
});

describe('exact input', () => {
  test('another amount than the approved one is denied with one incident, and the approved one still runs', async () => {
    const decision = await stack.start(hold);
    await decision.review(approval);
    const tool = vi.fn();
    for (const _ of [1, 2]) expect(await decision.run({ amount: 2500 }, tool)).toMatchObject({ status: 'denied' });
    expect(tool).not.toHaveBeenCalled();
    expect(codesOf(await decision.status())).toEqual(['input_mismatch']);
    expect(await decision.run({ amount: 25 }, tool)).toMatchObject({ status: 'executed' });
    expect(await stack.eventTypes(decision.id)).toContain('incident_flagged');
  });

  test('with an identity, a reworded request for the same order is denied, in any scope', async () => {
    const refund = refundWith({ identity: ({ order }) => `order-${order}` });
    const order = unique();
    expect(await refund({ order, amount: 25, reason: 'late' }, scoped())).toMatchObject({ status: 'executed' });
    expect(await refund({ order, amount: 25, reason: 'delayed' }, scoped())).toMatchObject({ status: 'denied' });
    expect(await refund({ reason: 'late', amount: 25, order }, scoped())).toMatchObject({ status: 'spent' });
    expect(await refund({ order, amount: 25, reason: 'late' }, { ...scoped(), key: 'again' })).toMatchObject({
      status: 'executed',
    });
    expect(refund.tool).toHaveBeenCalledTimes(2);
  });

  test('neither the caller nor the policy can change the input after it was proposed', async () => {
    const input = { amount: 25 };
    const refund = refundWith({ policy: (seen) => Object.assign(seen, { amount: 1 }) && allow });
    const running = refund(input, scoped());
    input.amount = 2500;
    await running;
    expect(refund.tool.mock.calls[0][0]).toEqual({ amount: 25 });
  });

  test('a held input comes back whole, dates and cut emoji included', async () => {
    const input = { amount: 250, at: [new Date(0)], note: 'cut \ud83d', ...JSON.parse('{"__proto__":{"a":1}}') };
    const refund = refundWith();
    const { decisionId } = await refund(input, scoped());
    await stack.decisions.get(decisionId).review(approval);
    await refund.resume(decisionId);
    expect(Object.entries(refund.tool.mock.calls[0][0])).toEqual(Object.entries(input));
  });

  test.each([
    [new Map([['amount', 1]]), /is Map/],
    [Number.NaN, /is NaN/],
    [1n, /is BigInt/],
  ])('an input that JSON would flatten is refused: %s', (amount, message) =>
    expect(refundWith()({ amount }, scoped())).rejects.toThrow(message),
  );

  test('input that does not fit the schema reaches neither policy nor reviewer', async () => {
    const policy = vi.fn(() => hold);
    const refund = refundWith({ policy, schema: z.object({ amount: z.number() }) });
    expect(await refund({ amount: 'lots' }, scoped())).toMatchObject({
      status: 'denied',
      reason: expect.stringContaining('amount'),
    });
    expect(policy).not.toHaveBeenCalled();
  });

  test('a proposal with no input gives no grant', async () => {
    const decision = await stack.start(allow, { proposedAction: { tool: 'refund.create', amount: 25 } });
    expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'denied' });
  });

  test("a guard does not resume another tool's decision", async () => {
    const decision = await stack.start(hold);
    await decision.review(approval);
    expect(await refundWith({ tool: 'account.delete' }).resume(decision.id)).toMatchObject({ status: 'denied' });
  });
});

describe('failing closed', () => {
  test.each([
    ['throws', () => Promise.reject(new Error('down')), 'unavailable'],
    ['hangs', () => new Promise(() => {}), 'unavailable'],
    ['returns nothing', () => undefined, 'unavailable'],
    ['gives an unknown verdict', () => ({ ...allow, decision: 'manual_review_required' }), 'denied'],
    ['gives a list', () => ({ ...allow, decision: ['auto_allowed'] }), 'denied'],
  ])('a policy that %s runs nothing and records nothing', async (_name, policy, status) => {
    const scope = scoped();
    const before = await stack.decisions.count();
    const broken = refundWith({ policy, policyTimeout: 100 });
    const result = await broken({ amount: 25 }, scope);
    expect(result).toMatchObject({ status, decisionId: '' });
    expect(broken.tool).not.toHaveBeenCalled();
    expect(await stack.decisions.count()).toBe(before);
    const mended = await refundWith()({ amount: 25 }, scope);
    expect(mended.status).toBe('executed');
    expect((await stack.decisions.get(mended.decisionId).status()).follows).toBeUndefined();
  });

  test('a decision with no verdict is pending until one is recorded, however it is typed', async () => {
    const decision = await stack.start(undefined);
    expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'pending' });
    await decision.recordPolicy({ ...allow, decision: ' Auto_Allowed\r\n' });
    await expect(decision.recordPolicy(block)).rejects.toThrow(/already has a verdict/);
    expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'executed' });
  });

  test('a call does not run while the policy is stricter than the verdict that its decision got', async () => {
    const scope = scoped();
    const { decisionId } = await refundWith()({ amount: 250 }, scope);
    await stack.decisions.get(decisionId).review(approval);
    const stricter = refundWith({ policy: block });
    expect(await stricter({ amount: 250 }, scope)).toMatchObject({ status: 'denied', decisionId });
    expect((await refundWith()({ amount: 250 }, scope)).status).toBe('executed');
    expect((await stricter({ amount: 250 }, scope)).status).toBe('spent');

    const check = (policy) =>
      new Guard(stack.decisions.gate, { ...about, tool: 'refund.create', policy }).check({ amount: 25 }, scope);
    const [allowed, held] = [await check(allow), await check(hold)];
    expect([allowed.status, held.status]).toEqual(['authorized', 'pending']);
    expect((await stack.decisions.get(held.decisionId).status()).follows.id).toBe(allowed.decisionId);
    for (const policy of [hold, allow]) expect(await refundWith({ policy })({ amount: 25 }, scope)).toMatchObject(held);
  });

  test('a call needs a scope', () => expect(refundWith()({ amount: 25 }, { scope: ' ' })).rejects.toThrow(/scope/));

  test('a client or worker with another secret is refused', async () => {
    const secret = 'a-different-secret-on-another-host';
    await expect(connect({ env: stack.env, secret })).rejects.toThrow(SecretMismatchError);
    await expect(stack.startWorker({ secret })).rejects.toThrow(SecretMismatchError);
    await stack.connect({ secret: `${stack.env.LOOPGRID_TEMPORAL_SECRET}\r\n` });
  });
});

describe('starting', () => {
  test('a repeat does nothing, open or closed, and another action is an error', async () => {
    for (const policy of [hold, block]) {
      const { id } = await stack.start(policy);
      await stack.decisions.get(id).flush();
      await stack.start(allow, { id });
      expect((await stack.decisions.get(id).status()).verdict).toEqual(policy);
      const proposedAction = { tool: 'refund.create', input: { amount: 26 } };
      await expect(stack.start(policy, { id, proposedAction })).rejects.toThrow(RefusedError);
    }
  });

  test('null leaves an optional field out, and stays where any value is recorded', async () => {
    const decision = await stack.start({ ...hold, review: null }, { requestedBy: null, context: { ticket: null } });
    await expect(decision.review({ ...approval, approved: null })).rejects.toThrow(/approved/);
    expect((await decision.review({ ...approval, reason: null })).state).toBe('authorized');
    expect((await decision.proposal()).context).toEqual({ ticket: null });
  });

  test('a bad field is named', () => expect(stack.start(allow, { agent: { name: 'x' } })).rejects.toThrow(/agent\.id/));

  test("a caller's own Temporal client is used and left open", async () => {
    const decisions = await connect({ client: stack.client, secret: stack.env.LOOPGRID_TEMPORAL_SECRET });
    const { id } = await decisions.start({ ...about, proposedAction: { tool: 'deploy' } });
    await decisions.close();
    expect((await stack.decisions.get(id).status()).state).toBe('open');
  });
});

describe('a tool that fails', () => {
  test('spends its grant, and a retry is one linked decision with the same idempotency key', async () => {
    const refund = refundWith();
    refund.tool.mockRejectedValueOnce(new RangeError('gateway down'));
    const scope = scoped();
    await expect(refund({ amount: 25 }, scope)).rejects.toThrow(RangeError);
    const { decisionId, ...again } = await refund({ amount: 25 }, scope);
    expect(again).toMatchObject({ status: 'spent', execution: 'failed' });
    expect(await refund.retry(decisionId, { amount: 26 })).toMatchObject({ status: 'denied' });

    const retried = await refund.retry(decisionId, { amount: 25 });
    expect(retried.status).toBe('executed');
    expect((await stack.decisions.get(retried.decisionId).status()).follows).toEqual({ kind: 'retry', id: decisionId });
    for (const id of [decisionId, retried.decisionId]) {
      expect(await refund.retry(id, { amount: 25 })).toMatchObject({ status: 'spent', execution: 'completed' });
    }
    expect(refund.tool.mock.calls.map(([, context]) => context.idempotencyKey)).toEqual([decisionId, decisionId]);
  });
});

describe('waiting', () => {
  test('a call that waits runs when the approval comes', async () => {
    const decision = await stack.start(hold);
    const running = decision.run({ amount: 25 }, () => 'done', { wait: '30s' });
    await stack.decisions.get(decision.id).review(approval);
    expect(await running).toMatchObject({ status: 'executed' });
  });

  test('an aborted wait leaves the grant unspent', async () => {
    const decision = await stack.start(hold);
    const tool = vi.fn();
    await expect(decision.run({ amount: 25 }, tool, { wait: '30s', signal: AbortSignal.timeout(200) })).rejects.toThrow(
      /timeout/,
    );
    expect(await decision.review(approval)).toMatchObject({ state: 'authorized' });
    expect(tool).not.toHaveBeenCalled();
  });
});

describe('large values', () => {
  const large = 'x'.repeat(5_000_000);

  test.each([false, true])('a 5 MB result is only committed to (captureContent: %s)', async (captureContent) => {
    const refund = guardedRefund(await stack.connect({ captureContent }), {}, () => large);
    const { output, decisionId } = await refund({ amount: 25, large }, scoped());
    expect(output).toBe(large);
    await eventually(async () =>
      expect((await stack.decisions.get(decisionId).status()).state).toBe('awaiting_outcome'),
    );
    const { events } = await stack.ledgerView(decisionId);
    expect(events.at(-1).payload.output_commitment).toMatch(/^hmac-sha256:/);
    expect(JSON.stringify(events).length).toBeLessThan(20_000);
  });

  test('a 5 MB input that needs review is refused, naming the limit', async () => {
    const refund = refundWith();
    expect(await refund({ amount: 250, large }, scoped())).toMatchObject({
      status: 'denied',
      reason: expect.stringContaining('256 KB'),
    });
    await expect(stack.start(hold, { proposedAction: { tool: 't', input: large } })).rejects.toThrow(LimitError);
  });
});
