import { expect, test } from 'vitest';
import { UnavailableError } from '../../src/index.ts';
import { useServer } from '../server/support.ts';
import { guardedRefund } from '../support/refunds.ts';
import { allow, approval, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack({ database: 'postgres' });
const api = useServer(stack);
const input = { amount: 25 };
const turn = { model: 'test-model' };
const outcome = { observer: 'billing', outcome: { status: 'succeeded' } };

test('with the database down nothing is granted and no signal is lost, and afterwards every row is right', {
  timeout: 240_000,
}, async () => {
  const { decisions } = stack;
  const refund = guardedRefund(decisions, { identity: ({ order }) => order });
  const call = (order, amount) => refund({ order, amount }, { scope: unique() });
  const signal = ({ id }, name, message) => stack.handle(id).signal(name, message);

  const [allowed, running] = [await stack.start(allow), await stack.start(allow)];
  const grant = await running.authorize(input);
  const [approved, edited, cancelled] = [await call('a', 200), await call('b', 300), await call('c', 400)].map(
    ({ decisionId }) => decisions.get(decisionId),
  );
  await allowed.flush();

  await stack.postgres.kill();

  // Decisions from before the outage.
  await approved.review(approval);
  await edited.review({ ...approval, approved: false, suggestedInput: { order: 'b', amount: 30 } });
  await cancelled.cancel();
  await grant.report({ output: 'Refunded' });
  await running.recordOutcome(outcome.outcome, { observer: outcome.observer });

  // Decisions that begin in it, told by the library and by plain signals.
  const [lateHeld, lateOpen, lateRejected] = [await stack.start(hold), await stack.start(), await stack.start(hold)];
  lateHeld.modelCompleted(turn);
  await lateHeld.delivered();
  await signal(lateHeld, 'human_review', approval);
  await signal(lateOpen, 'policy_evaluated', allow);
  await signal(lateRejected, 'human_review', { ...approval, approved: false });

  const answers = await Promise.all([
    call('d', 25),
    refund.resume(approved.id),
    refund.resume(edited.id),
    ...[allowed, lateHeld, lateOpen].map((decision) => decision.run(input, refund.tool)),
    api.call({ input, scope: 'http', policy: allow }),
  ]);
  expect(answers.map(({ status }) => status)).toEqual(answers.map(() => 'unavailable'));
  expect(answers[0].reason).toMatch(/database/i);
  expect(refund.tool).not.toHaveBeenCalled();
  await expect(decisions.list()).rejects.toThrow(UnavailableError);
  expect((await api.get('operator', '/v1/count')).http).toBe(503);

  await stack.postgres.start();

  // No caller asks again here, so the rows catch up by themselves.
  const readRows = async () => Object.fromEntries((await decisions.list()).map(({ id, state }) => [id, state]));
  await eventually(async () => {
    const rows = await readRows();
    expect(rows).toMatchObject({
      [allowed.id]: 'authorized',
      [running.id]: 'complete',
      [approved.id]: 'authorized',
      [edited.id]: 'rejected',
      [cancelled.id]: 'cancelled',
      [lateHeld.id]: 'authorized',
      [lateOpen.id]: 'authorized',
      [lateRejected.id]: 'rejected',
      [answers[0].decisionId]: 'authorized',
      [answers.at(-1).decisionId]: 'authorized',
    });
    expect(await decisions.list({ follows: edited.id })).toMatchObject([{ state: 'open' }]);
    expect(Object.keys(rows)).toHaveLength(11);
  }, 90_000);

  // The outage used nothing up.
  for (const ask of [
    () => call('d', 25),
    () => refund.resume(approved.id),
    () => refund.resume(edited.id),
    ...[allowed, lateHeld, lateOpen].map((decision) => () => decision.run(input, refund.tool)),
  ]) {
    await eventually(async () => expect((await ask()).status).toBe('executed'));
    expect((await ask()).status).toBe('spent');
  }
  expect(refund.tool).toHaveBeenCalledTimes(6);
  expect((await api.call({ input, scope: 'http', policy: allow })).status).toBe('granted');

  expect((await stack.eventTypes(running.id)).slice(-2)).toEqual(['tool_executed', 'outcome_observed']);
  expect(await stack.eventTypes(lateHeld.id)).toEqual([
    'decision_created',
    'policy_evaluated',
    'model_completed',
    'human_approved',
    'tool_requested',
    'tool_executed',
  ]);
  const statuses = await Promise.all(Object.keys(await readRows()).map((id) => decisions.get(id).flush()));
  expect(statuses.flatMap(({ refused, incidents }) => [...refused, ...incidents])).toMatchObject([
    { code: 'cancelled' },
  ]);
  await eventually(async () =>
    expect(await readRows()).toEqual(Object.fromEntries(statuses.map(({ id, state }) => [id, state]))),
  );
  expect(await decisions.audit({ from: new Date(0) })).toMatchObject({ clean: true, decisions: 11 });
});
