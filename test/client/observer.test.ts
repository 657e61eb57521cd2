import { expect, test, vi } from 'vitest';
import { EvidenceError, UnknownDecisionError } from '../../src/index.ts';
import { deleteWorkflows } from '../actions/temporal-faults.ts';
import { codesOf } from '../support/refunds.ts';
import { allow, approval, block, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const webhook = { observer: 'billing-webhook' };
const tool = 'refund.create';

function observe(decision, input, call = 'call-1') {
  decision.toolRequested({ tool, input, call });
  decision.toolExecuted({ tool, output: 'done', call });
}

async function closed(policy, more) {
  const decision = await stack.start(policy, more);
  if (policy === allow) {
    await decision.run({ amount: 25 }, () => 'done');
    await decision.recordOutcome({ status: 'succeeded' }, webhook);
  }
  await stack.handle(decision.id).result();
  return decision;
}

test('calls under a proposal that only describes are ordinary events, in order', async () => {
  const decision = await stack.start(allow, { proposedAction: { tool: 'refund', amount: 25, currency: 'USD' } });
  decision.modelCompleted({
    provider: 'scripted',
    model: 'm',
    usage: { inputTokens: 3, outputTokens: 4 },
    request: 'a',
    response: 'b',
  });
  for (const call of ['a', 'b']) decision.toolRequested({ tool, input: { call }, call });
  decision.toolExecuted({ tool, error: new TypeError('no'), call: 'b' });
  decision.toolExecuted({ tool, output: 1, call: 'a' });
  expect((await decision.recordOutcome({ status: 'succeeded' }, webhook)).incidents).toEqual([]);
  const { events, coverage } = await stack.ledgerView(decision.id);
  expect(events.slice(2).map(({ event_type, payload }) => [event_type, payload.call, payload.status])).toEqual([
    ['model_completed', undefined, 'completed'],
    ['tool_requested', 'a', undefined],
    ['tool_requested', 'b', undefined],
    ['tool_executed', 'b', 'failed'],
    ['tool_executed', 'a', 'completed'],
    ['outcome_observed', undefined, 'succeeded'],
  ]);
  expect(coverage.score).toBe(100);
});

test("observing a proposal's own call spends its grant, even one that ran while it was held", async () => {
  for (const policy of [allow, hold]) {
    const decision = await stack.start(policy);
    observe(decision, { amount: 25 });
    if (policy === hold) await decision.review(approval);
    expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'spent' });
  }
});

test('an observed call that differs from the approved input is an incident', async () => {
  const decision = await stack.start(hold);
  await decision.review(approval);
  observe(decision, { amount: 2500 });
  expect(await decision.flush()).toMatchObject({
    state: 'authorized',
    incidents: [{ code: 'input_mismatch' }, { code: 'input_mismatch' }],
  });
});

test('a tool that runs under a blocked, closed decision is an incident in the same Core decision', async () => {
  const decision = await closed(block);
  observe(decision, { amount: 25 });
  const { events } = await stack.ledgerView(decision.id);
  expect(events.slice(2).map(({ payload }) => [payload.code, payload.facts.event_type])).toEqual([
    ['unauthorized_call', 'tool_requested'],
    ['unauthorized_call', 'tool_executed'],
  ]);
  expect(await decision.status()).toMatchObject({ state: 'blocked', evidence: { written: 4, pending: 0 } });
});

test('late outcomes reach Core once, also across late runs, and never reopen the decision', async () => {
  const decision = await closed(allow);
  const chargeback = () => decision.recordOutcome({ status: 'charged_back' }, { ...webhook, messageId: 'evt-1' });
  await Promise.all([chargeback(), chargeback()]);
  await stack.client.workflow.getHandle(`decision-late/${decision.id}`).result();
  await chargeback();
  await decision.recordOutcome({ status: 'won_back' }, webhook);
  const { events } = await stack.ledgerView(decision.id);
  expect(events.slice(4).map(({ payload }) => payload.status)).toEqual(['succeeded', 'charged_back', 'won_back']);
  expect((await decision.timeline()).map(({ receipt }) => receipt.eventId)).toEqual(
    events.map((event) => event.event_id),
  );
  expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'spent' });
  await expect(stack.handle(decision.id).signal('outcome_observed', {})).rejects.toThrow(/already completed/);
});

test("past retention the database knows a decision, and only Core's id finds one that is older than the database", {
  timeout: 240_000,
}, async () => {
  const [known, decision] = [await closed(allow), await closed(allow)];
  const [before, { coreDecisionId }] = [await known.status(), await decision.status()];
  expect((await stack.decisions.get(coreDecisionId).status()).id).toBe(decision.id);
  await deleteWorkflows(stack, [known.id, decision.id]);

  await known.recordOutcome({ status: 'charged_back' }, webhook);
  expect((await stack.ledgerView(known.id)).events.at(-1)).toMatchObject({
    decision_id: before.coreDecisionId,
    payload: { status: 'charged_back' },
  });
  const again = await stack.start(allow, { id: known.id });
  expect((await again.run({ amount: 25 }, vi.fn())).status).toBe('spent');
  expect(await again.flush()).toMatchObject({ coreDecisionId: before.coreDecisionId, incidents: [] });

  const columns = { events: 'decision_id', claims: 'decision_id', actions: 'key', decisions: 'id' };
  for (const [table, column] of Object.entries(columns)) {
    await stack.decisions.session.storage.read((queries) =>
      queries.deleteFrom(table).where(column, '=', decision.id).execute(),
    );
  }
  await expect(decision.status()).rejects.toThrow(UnknownDecisionError);
  await stack.decisions.get(coreDecisionId).recordOutcome({ status: 'charged_back' }, webhook);
  expect((await stack.ledgerView(coreDecisionId)).events.at(-1)).toMatchObject({
    decision_id: coreDecisionId,
    payload: { status: 'charged_back' },
  });

  const reused = await stack.start(allow, { id: decision.id });
  expect(codesOf(await reused.flush())).toEqual(['id_reused']);
  expect((await stack.ledgerView(reused.id)).events.at(-1).payload.facts).toEqual({
    earlier_decision_id: coreDecisionId,
  });
});

test.each([unique(), 'dec_0123456789abcdef01234567'])(
  'an unknown id is refused and creates nothing: %s',
  async (id) => {
    await expect(stack.decisions.get(id).recordOutcome({ status: 'succeeded' }, webhook)).rejects.toThrow(
      UnknownDecisionError,
    );
    await expect(stack.client.workflow.getHandle(`decision-late/${id}`).describe()).rejects.toThrow(/not found/);
  },
);

test('observing never throws, and flush and assertHealthy report what was not delivered', async () => {
  const decisions = await stack.connect();
  const decision = decisions.get((await stack.start(allow)).id);
  const circular = { big: 1n, map: new Map([[1, Number.NaN]]) };
  circular.self = circular;
  decision.toolRequested({ tool: 'lookup', input: circular });
  await decision.flush();
  await decisions.assertHealthy();

  decision.toolRequested({ tool: '' });
  decisions.get('missing').toolExecuted({ tool });
  await expect(decision.flush()).rejects.toThrow(EvidenceError);
  await expect(decisions.assertHealthy()).rejects.toThrow(/2 faults.*tool: must not be empty/);
});

test('close delivers what is queued', async () => {
  const decisions = await stack.connect();
  const { id } = await stack.start(allow);
  observe(decisions.get(id), { amount: 25 });
  await decisions.close();
  expect((await stack.decisions.get(id).status()).state).toBe('awaiting_outcome');
});
