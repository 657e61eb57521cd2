import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { LIMITS, LimitError } from '../../src/index.ts';
import { allow, approval, hold, useStack } from '../support/stack.ts';

const stack = useStack();

/** Temporal starts to warn at these, a fifth of what it allows. */
async function expectModestHistory(id) {
  const { historyLength, historySize } = await stack.handle(id).describe();
  expect(historyLength).toBeLessThan(10_240);
  expect(historySize).toBeLessThan(10 * 1024 ** 2);
}

test.each([
  ['events', 1010, undefined],
  ['bytes', 14, 'x'.repeat(100_000)],
])(
  'a decision filled with %s during an outage refuses the rest, and keeps room for its ending',
  async (_name, count, request) => {
    stack.proxy.intercept = () => 'drop';
    const decisions = await stack.connect({ captureContent: true });
    const decision = decisions.get((await stack.start(hold)).id);
    for (let turn = 0; turn < count; turn++) decision.modelCompleted({ model: `turn-${turn}`, request });
    await decision.delivered(150_000);
    const { refused, refusedCount } = await decision.review(approval);
    expect(refused[0].reason).toMatch(/limit of 1000 events or 1 MB/);
    expect((await decision.run({ amount: 25 }, () => request)).status).toBe('executed');
    await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });

    stack.proxy.intercept = undefined;
    await expect(decision.flush({ timeout: '120s' })).rejects.toThrow(/model_completed was refused/);
    const { events, coverage } = await stack.ledgerView(decision.id);
    const turns = events.filter((event) => event.event_type === 'model_completed').map((event) => event.payload.model);
    expect(turns).toEqual(Array.from({ length: count - refusedCount }, (_, turn) => `turn-${turn}`));
    expect(coverage.score).toBe(100);
    expect(await decision.timeline()).toHaveLength(events.length);
    await expectModestHistory(decision.id);
  },
  300_000,
);

test('a thousand bad signals harm nothing', async () => {
  const decision = await stack.start(hold);
  await pLimit(8).map(Array(1000).keys(), (bad) => stack.handle(decision.id).signal('human_review', { bad }));
  const { state, refused, refusedCount } = await decision.review(approval);
  expect([state, refused.length, refusedCount]).toEqual(['authorized', LIMITS.listedRefusals, 1000]);
  await expectModestHistory(decision.id);
}, 300_000);

test('a message past the size or nesting limit is refused by the library and by the workflow', async () => {
  const decision = await stack.start(allow);
  const deep = Array.from({ length: 40 }).reduce((inner) => ({ inner }), {});
  for (const extra of ['x'.repeat(300_000), deep]) {
    const outcome = { status: 'succeeded', extra };
    await expect(decision.recordOutcome(outcome, { observer: 'o' })).rejects.toThrow(LimitError);
    await stack.handle(decision.id).signal('outcome_observed', { observer: 'o', outcome });
  }
  expect((await decision.status()).refused.map(({ reason }) => reason)).toEqual([
    expect.stringContaining('256 KB'),
    expect.stringContaining('32 levels'),
  ]);
});
