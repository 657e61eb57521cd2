import { describe, expect, test } from 'vitest';
import { verdictSchema } from '../../src/decision/verdict.ts';
import { strictest } from '../../src/rules/strictest.ts';

const says = (id, decision, more?) => () => ({ id, version: '1', decision, ...more });
const allow = says('allow', 'auto_allowed');
const block = says('block', 'blocked', { reason: 'Never' });
const hold = (review?) => says('hold', 'human_approval_required', { review });
const fail = () => {
  throw new Error('card 4242');
};
const ask = (...policies) => strictest(...policies)({}, { tool: 'refund', signal: new AbortController().signal });

test.each([
  ['allow', [allow, allow]],
  ['hold', [allow, hold()]],
  ['block', [allow, hold(), block]],
  ['block', [fail, block]],
])('%s wins in either order', async (id, policies) => {
  expect((await ask(...policies)).id).toBe(id);
  expect((await ask(...policies.toReversed())).id).toBe(id);
});

test('a failure fails the whole when nothing blocks', async () => {
  await expect(ask(allow, hold(), fail)).rejects.toThrow('card 4242');
  await expect(ask(allow, () => Promise.reject(undefined))).rejects.toBeUndefined();
});

test.each([undefined, true, { id: 'x', decision: 'maybe' }])('%j is no verdict', async (verdict) => {
  await expect(ask(allow, () => verdict)).rejects.toThrow('Policy 2 in strictest() gave no valid verdict');
});

test('a decision is understood as people type it', async () => {
  expect((await ask(allow, says('typed', ' BLOCK '))).decision).toBe('blocked');
});

test('a block stops a policy that hangs, and the verdict lists all that were asked', async () => {
  let signal: AbortSignal | undefined;
  const hang = (_input, context) => {
    signal = context.signal;
    return new Promise(() => {});
  };
  const verdict = await ask(hang, fail, block, allow);
  expect(signal?.aborted).toBe(true);
  expect(verdictSchema.parse(verdict)).toEqual({
    ...block(),
    details: { policies: [{ no_verdict: 'stopped' }, { no_verdict: 'failed' }, block(), allow()] },
  });
});

test("members get the input, the tool and the caller's abort", async () => {
  const caller = new AbortController();
  const member = (input, { tool, signal }) =>
    new Promise((_, reject) => signal.addEventListener('abort', () => reject(new Error(`${tool} ${input}`))));
  const asked = strictest(member)(25, { tool: 'refund', signal: caller.signal });
  caller.abort();
  await expect(asked).rejects.toThrow('refund 25');
});

test('it needs policies', () => {
  expect(() => strictest()).toThrow('one or more policies');
  expect(() => strictest([allow])).toThrow('separate arguments');
});

describe('review rules', () => {
  const merged = async (...rules) => verdictSchema.parse(await ask(...rules.map(hold))).review;

  test('a hold without a rule leaves the other rule whole', async () => {
    const rule = { reviewers: ['ana'], escalation: { after: '1h', to: ['cy'] } };
    expect(await merged(undefined, rule)).toEqual(rule);
  });

  test('take the common reviewers, the most approvals and the earliest deadline', async () => {
    expect(
      await merged(
        { reviewers: ['ana', 'bo', 'group:finance'], deadline: '2h' },
        { reviewers: ['ANA', 'cy', 'group:finance'], approvals: 3, deadline: '90m' },
        { deadline: '1 day' },
      ),
    ).toEqual({ reviewers: ['ana', 'group:finance'], approvals: 3, deadline: '90m' });
  });

  test('an escalation lets in nobody whom another rule excludes, and nobody early', async () => {
    const first = { reviewers: ['ana'], escalation: { after: '1h', to: ['bo', 'cy'] } };
    const second = { reviewers: ['ana'], escalation: { after: '3h', to: ['cy', 'di'] } };
    expect((await merged(first, second)).escalation).toEqual({ after: '3h', to: ['cy'] });
    expect((await merged(first, { reviewers: ['ana'] })).escalation).toBeUndefined();
  });

  test.each([
    [{ reviewers: ['ana'] }, { reviewers: ['bo'] }],
    [{ reviewers: ['group:finance'] }, { reviewers: ['group:security'] }],
    [{ reviewers: ['ana', 'ANA'] }, { approvals: 2 }],
  ])('%j and %j cannot be merged, and become stages', async (first, second) => {
    expect(await merged(first, second)).toEqual({ stages: [first, second] });
    expect(await ask(hold(first), hold(second), block)).not.toHaveProperty('review');
  });
});
