import { afterEach, expect, test } from 'vitest';
import { jsonAnswer } from '../support/proxy.ts';
import { allow, approval, block, eventually, hold, useStack } from '../support/stack.ts';

const stack = useStack();
const findingsOf = async (id) =>
  (await stack.decisions.audit({ id })).findings.map(({ kind, eventType }) => [kind, eventType]);

afterEach(() => {
  stack.proxy.intercept = undefined;
});

async function completed() {
  const decision = await stack.start(hold);
  await decision.review(approval);
  await decision.run({ amount: 25 }, () => 'done');
  await decision.recordOutcome({ status: 'succeeded', amount: 25.5 }, { observer: 'billing-webhook' });
  await decision.flush();
  return decision;
}

test('a range of open, closed and late decisions is clean, at one read of Core each', async () => {
  const from = new Date();
  const [done, held, blocked] = [await completed(), await stack.start(hold), await stack.start(block)];
  await done.recordOutcome({ status: 'charged_back' }, { observer: 'bank' });
  await Promise.all([done, held, blocked].map((decision) => decision.flush()));
  await eventually(async () => expect(await stack.decisions.count({ startedFrom: from })).toBe(3));
  const reads = [];
  const progress = [];
  stack.proxy.intercept = (request, forward) => reads.push(request.path) && forward();
  const report = await stack.decisions.audit({ from, onProgress: (...counts) => progress.push(counts) });
  expect(report).toEqual({ clean: true, decisions: 3, events: 11, pending: 0, findings: [] });
  expect(reads.filter((path) => path.includes('/decisions/'))).toHaveLength(3);
  expect(progress.at(-1)).toEqual([3, 3]);
  expect((await stack.decisions.audit({ to: from })).decisions).toBe(0);
});

test('an approval made directly in Core is extra, and grants nothing', async () => {
  const decision = await stack.start(hold);
  const { coreDecisionId } = await decision.flush();
  await stack.core.appendEvent(coreDecisionId, {
    event_type: 'human_approved',
    actor_type: 'human',
    actor_id: 'someone',
    payload: {},
  });
  expect(await findingsOf(coreDecisionId)).toEqual([['extra', 'human_approved']]);
  expect((await decision.run({ amount: 25 }, () => {})).status).toBe('pending');
});

test.each([
  ['missing', 'human_approved', ({ events }) => events.splice(2, 1)],
  ['altered', 'outcome_observed', ({ events }) => Object.assign(events[5].payload, { status: 'failed' })],
  ['altered', 'human_approved', ({ events }) => Object.assign(events[2].actor, { id: 'someone' })],
  [
    'altered',
    'tool_requested',
    ({ events }) => Object.assign(events[3], { occurred_at: '2020-01-01T00:00:00.000001+00:00' }),
  ],
  ['out_of_order', 'tool_requested', ({ events }) => events.splice(2, 2, events[3], events[2])],
  ['broken_chain', undefined, ({ verification }) => Object.assign(verification, { valid: false })],
])('a changed ledger is found: %s %s', async (kind, eventType, change) => {
  const { id } = await completed();
  stack.proxy.intercept = async (request, forward) => {
    if (!request.path.includes('/decisions/')) return forward();
    const view = JSON.parse((await forward()).body);
    change(view);
    return jsonAnswer(200, view);
  };
  expect(await findingsOf(id)).toEqual([[kind, eventType]]);
});

test('a decision that Core has lost is missing whole', async () => {
  const { id } = await completed();
  stack.proxy.intercept = (request, forward) =>
    request.path.includes('/decisions/') ? jsonAnswer(404, { detail: 'gone' }) : forward();
  expect((await findingsOf(id)).map(([kind]) => kind)).toEqual(Array(6).fill('missing'));
});

test('evidence on its way is pending, and stranded once its workflow is terminated', async () => {
  stack.proxy.intercept = (request, forward) => (request.isWrite ? 'drop' : forward());
  const { id } = await stack.start(allow);
  expect(await stack.decisions.audit({ id })).toMatchObject({ clean: true, pending: 2 });
  await stack.handle(id).terminate();
  expect(await findingsOf(id)).toEqual([
    ['stranded', 'decision_created'],
    ['stranded', 'policy_evaluated'],
  ]);
});
