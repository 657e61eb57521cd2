import { expect, test, vi } from 'vitest';
import { codesOf } from '../support/refunds.ts';
import { allow, approval, eventually, hold, useStack } from '../support/stack.ts';

const stack = useStack();
const webhook = { observer: 'billing-webhook' };
const reaches = (decision, state) => eventually(async () => expect((await decision.status()).state).toBe(state));

test('an approval that nobody uses expires, and the ledger says so', async () => {
  const decision = await stack.start(hold, { deadlines: { authorized: '2s' } });
  expect((await decision.review(approval)).state).toBe('authorized');
  await reaches(decision, 'expired');
  expect((await stack.ledgerView(decision.id)).events.at(-1).payload).toMatchObject({
    code: 'expired',
    facts: { state: 'authorized' },
  });
  expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'denied' });
});

test('a review deadline passes: no reviewer, no rejection, and a late answer is told why it is refused', async () => {
  const decision = await stack.start({ ...hold, review: { deadline: 300 } });
  await reaches(decision, 'expired');
  const { events } = await stack.ledgerView(decision.id);
  expect(events.map((event) => event.event_type)).toEqual(['decision_created', 'policy_evaluated', 'incident_flagged']);
  expect(JSON.stringify(events.at(-1).payload)).not.toMatch(/reviewer|reject/);
  await expect(decision.review(approval)).rejects.toThrow(/has expired/);
});

test('a review of a settled decision is refused, naming who settled it', async () => {
  const decision = await stack.start(hold);
  await decision.review(approval);
  await expect(decision.review({ reviewer: 'late@example.com', approved: false })).rejects.toThrow(
    /already approved by lead@example.com/,
  );
});

test('a decision with no verdict expires', async () => {
  await reaches(await stack.start(undefined, { deadlines: { open: 200 } }), 'expired');
});

test('a grant with no return is uncertain and never rerun, and an outcome settles it', async () => {
  const decision = await stack.start(allow, { deadlines: { executing: 200 } });
  await decision.authorize({ amount: 25 });
  await reaches(decision, 'uncertain');
  expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'spent', execution: 'unknown' });
  await expect(decision.cancel()).rejects.toThrow(/already started/);
  expect((await decision.recordOutcome({ status: 'succeeded' }, webhook)).state).toBe('complete');
  const { events } = await stack.ledgerView(decision.id);
  expect(events.slice(-3).map(({ event_type, payload }) => [event_type, payload.code ?? payload.status])).toEqual([
    ['incident_flagged', 'execution_uncertain'],
    ['tool_result', 'unknown'],
    ['outcome_observed', 'succeeded'],
  ]);
});

test('a late return settles an uncertain execution, and with no outcome it ends unconfirmed', async () => {
  const decision = await stack.start(allow, { deadlines: { executing: 200, awaiting_outcome: 300 } });
  const grant = await decision.authorize({ amount: 25 });
  await reaches(decision, 'uncertain');
  await grant.report({ output: 'done' });
  await reaches(decision, 'unconfirmed');
  const status = await decision.flush();
  expect(status.execution.status).toBe('completed');
  expect(codesOf(status)).toEqual(['execution_uncertain', 'outcome_overdue']);
});

test('an outcome that overtakes the return is kept, and written after it', async () => {
  const decision = await stack.start(allow);
  await decision.run({ amount: 25 }, async () => {
    const status = await stack.decisions.get(decision.id).recordOutcome({ status: 'succeeded' }, webhook);
    expect(status).toMatchObject({ state: 'executing', evidence: { waiting: 1 } });
    await expect(decision.flush({ timeout: 1500 })).rejects.toThrow(/not in Core/);
  });
  expect((await stack.eventTypes(decision.id)).slice(-2)).toEqual(['tool_executed', 'outcome_observed']);
});

test('with no outcome expected, a decision closes on return', async () => {
  const decision = await stack.start(allow, { outcome: 'none' });
  await decision.run({ amount: 25 }, () => 'done');
  expect((await stack.eventTypes(decision.id)).at(-1)).toBe('tool_executed');
  expect((await decision.status()).state).toBe('complete');
});

test('a cancelled decision gives no grant', async () => {
  const decision = await stack.start(allow);
  expect((await decision.cancel({ by: 'ops', reason: 'Customer withdrew' })).state).toBe('cancelled');
  expect(await decision.run({ amount: 25 }, vi.fn())).toMatchObject({ status: 'denied' });
  expect((await stack.ledgerView(decision.id)).events.at(-1).payload).toMatchObject({
    code: 'cancelled',
    facts: { by: 'ops' },
  });
});

test('a duration with no unit is refused, not guessed', () =>
  expect(stack.start(allow, { deadlines: { open: '30' } })).rejects.toThrow(/deadlines\.open.*unit/));
