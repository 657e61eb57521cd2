import { beforeAll, describe, expect, test, vi } from 'vitest';
import { InvalidInputError, UnknownDecisionError } from '../../src/index.ts';
import { deleteWorkflows } from '../actions/temporal-faults.ts';
import { connectThroughServer, useServer } from '../server/support.ts';
import { guardedRefund } from '../support/refunds.ts';
import { approval, eventually, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const api = useServer(stack);
const identity = ({ order }) => `order-${order}`;
const rejection = { ...approval, approved: false };

describe('a client with only Temporal', () => {
  let decisions;
  beforeAll(async () => {
    const { TEMPORAL_ADDRESS, LOOPGRID_TEMPORAL_SECRET } = stack.env;
    decisions = await stack.connect({ env: { TEMPORAL_ADDRESS, LOOPGRID_TEMPORAL_SECRET } });
  });

  test('follows an action from a block, a rejection and an edit to its one run', async () => {
    const refund = guardedRefund(decisions, { identity });
    const order = unique();
    const ask = (amount) => refund({ order, amount }, { scope: unique() });
    const blocked = await ask(5000);
    const rejected = await ask(250);
    expect([blocked.status, rejected.status]).toEqual(['denied', 'pending']);
    expect((await decisions.get(rejected.decisionId).review(rejection)).follows.id).toBe(blocked.decisionId);
    expect(await ask(250)).toMatchObject({ status: 'denied', decisionId: rejected.decisionId });

    // The policy allows this amount, and the rejection still stands.
    const smaller = await ask(50);
    expect(smaller.status).toBe('pending');
    await decisions.get(smaller.decisionId).review({ ...rejection, suggestedInput: { order, amount: 40 } });
    const edited = await refund.resume(smaller.decisionId);
    const edit = { of: smaller.decisionId, input: { order, amount: 40 } };
    expect(edited).toMatchObject({ status: 'pending', edit });
    await decisions.get(edited.decisionId).review(approval);
    expect(await refund.resume(smaller.decisionId)).toMatchObject({ status: 'executed', edit });

    expect(await ask(40)).toMatchObject({ status: 'spent', decisionId: edited.decisionId });
    expect(await ask(30)).toMatchObject({ status: 'denied', reason: expect.stringMatching(/already ran/) });
    expect(refund.tool.mock.calls.map(([input]) => input)).toEqual([edit.input]);
  });

  test('retries a failure once', async () => {
    const refund = guardedRefund(decisions, { identity });
    const input = { order: unique(), amount: 25 };
    refund.tool.mockRejectedValueOnce(new Error('Declined'));
    await expect(refund(input, { scope: 'a' })).rejects.toThrow('Declined');
    const { decisionId } = await refund(input, { scope: 'a' });
    expect((await refund.retry(decisionId, input)).status).toBe('executed');
    expect(await refund.retry(decisionId, input)).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(refund.tool).toHaveBeenCalledTimes(2);
  });

  test('reads a decision past retention, by either id, and its action stays spent', { timeout: 200_000 }, async () => {
    const refund = guardedRefund(decisions, { identity, outcome: 'none' });
    const input = { order: unique(), amount: 25 };
    const { decisionId } = await refund(input, { scope: 'a' });
    const status = await decisions.get(decisionId).flush();
    expect(status.state).toBe('complete');
    await stack.handle(decisionId).result();
    await deleteWorkflows(stack, [decisionId]);

    for (const id of [decisionId, status.coreDecisionId]) expect(await decisions.get(id).status()).toEqual(status);
    expect((await decisions.get(decisionId).proposal()).input).toEqual(input);
    await expect(decisions.get(unique()).status()).rejects.toThrow(UnknownDecisionError);
    expect(await refund(input, { scope: 'b' })).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(refund.tool).toHaveBeenCalledOnce();
  });

  test('is told which settings lists need', async () => {
    const advice = /LOOPGRID_TEMPORAL_URL and LOOPGRID_TEMPORAL_TOKEN.*LOOPGRID_TEMPORAL_DATABASE_URL/;
    await expect(decisions.list()).rejects.toThrow(advice);
    await expect(decisions.count()).rejects.toThrow(InvalidInputError);
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const looks = vi.spyOn(decisions.gate, 'listRunnable');
    const runner = guardedRefund(decisions).runApproved();
    await eventually(() => expect(looks.mock.calls.length).toBeGreaterThan(2));
    await runner.stop();
    expect(warn.mock.calls).toEqual([[expect.stringMatching(advice), 'LoopgridWarning']]);
    vi.restoreAllMocks();
  });
});

describe("a client with the server's URL and a token", () => {
  test('lists, counts, and runs what is approved or edited', async () => {
    const decisions = await connectThroughServer(stack, api);
    const tool = unique();
    const refund = guardedRefund(decisions, { tool });
    const ids = [];
    for (const amount of [200, 300, 400]) ids.push((await refund({ amount }, { scope: tool })).decisionId);
    expect((await decisions.list({ tool, order: 'oldest' })).map(({ id }) => id)).toEqual(ids);
    expect(await decisions.count({ tool, state: 'awaiting_review' })).toBe(3);

    await api.approve('reviewer', ids[0]);
    const [onResult, onError] = [vi.fn(), vi.fn()];
    const runner = refund.runApproved({ onResult, onError });
    await api.tell('reviewer', ids[1], 'reviews', { approved: false, suggestedInput: { amount: 30 } });
    await eventually(() => expect(onResult).toHaveBeenCalledTimes(2));
    await runner.stop();
    expect(refund.tool.mock.calls.map(([{ amount }]) => amount).sort()).toEqual([200, 30]);
    expect(onError).not.toHaveBeenCalled();
    expect(await decisions.count({ tool, state: 'awaiting_review' })).toBe(1);
  });

  test('is told if the server does not know its token, which the error does not repeat', async () => {
    const token = 'a-token-that-was-withdrawn';
    const error = await (await connectThroughServer(stack, api, token)).list().catch((thrown) => thrown);
    expect(error.message).toMatch(/token/i);
    expect(error.message).not.toContain(token);
  });
});
