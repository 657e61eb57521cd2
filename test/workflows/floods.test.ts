// No token can fill a decision's history, or make its record too large to read.
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { allow, approval, hold, useStack } from '../support/stack.ts';

const stack = useStack();
const api = useServer(stack);
const large = { status: 'failed', note: 'x'.repeat(250_000) };

async function postOutcome({ id }, body) {
  const headers = { authorization: `Bearer ${HOLDERS.outcome.token}` };
  const request = { method: 'POST', headers, body: JSON.stringify(body) };
  const response = await fetch(`${api.url}/v1/decisions/${id}/outcomes`, request);
  return { status: response.status, message: (await response.json()).error?.message };
}

const flood = (decision, count, body) => pLimit(6).map(Array(count).keys(), () => postOutcome(decision, body));

async function expectToFinish(decision) {
  expect((await stack.handle(decision.id).describe()).historySize).toBeLessThan(3 * 1024 ** 2);
  expect(await decision.run({ amount: 25 }, () => 'paid')).toMatchObject({ status: 'executed' });
  expect((await decision.flush()).execution.status).toBe('completed');
}

test('large outcomes that would wait for a return are refused, naming the limit', async () => {
  const decision = await stack.start(hold);
  await decision.review(approval);
  const refused = (await flood(decision, 9, { outcome: large })).filter(({ status }) => status !== 200);
  expect(refused).toEqual(Array(8).fill({ status: 409, message: expect.stringContaining('limit of 256 KB') }));
  await expectToFinish(decision);
});

test('the same limit holds for plain signals', async () => {
  const decision = await stack.start(allow);
  for (let sent = 0; sent < 9; sent++) {
    await stack.handle(decision.id).signal('outcome_observed', { observer: 'billing', outcome: large });
  }
  expect(await decision.status()).toMatchObject({ refusedCount: 8, evidence: { waiting: 1 } });
});

test('more outcomes than a history can hold leave a held decision as it was', async () => {
  const decision = await stack.start(hold);
  const answers = await flood(decision, 210, { outcome: large });
  expect(answers).toEqual(Array(210).fill({ status: 409, message: expect.stringContaining('awaiting review') }));
  await decision.review(approval);
  await expectToFinish(decision);
}, 240_000);

test('repeats stop reaching the history', async () => {
  const decision = await stack.start(allow);
  const repeats = await flood(decision, 260, { outcome: { status: 'failed' }, messageId: 'the-same' });
  expect(new Set(repeats.map(({ status }) => status))).toEqual(new Set([200]));
  const { events } = await stack.handle(decision.id).fetchHistory();
  expect(events.filter((event) => event.workflowExecutionSignaledEventAttributes)).toHaveLength(200);
  await expectToFinish(decision);
}, 240_000);
