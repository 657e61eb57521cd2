import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nextDeadline } from '../../src/decision/endings.ts';
import { planRequest } from '../../src/decision/gate.ts';
import { applyClaim, endAsAlreadyDone, flagMismatch } from '../../src/decision/grant.ts';
import { openDecision, receive, tick } from '../../src/decision/machine.ts';
import { parseSignal, parseStart } from '../../src/decision/parse.ts';
import { isFinal, STATES } from '../../src/decision/record.ts';
import { refusalFor } from '../../src/loopgrid/lifecycle.ts';

const [PROPOSED, OTHER] = ['a', 'b'].map((digit) => `hmac-sha256:${digit.repeat(64)}`);
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const pick = fc.constantFrom;

const messageId = fc.option(pick('m1', 'm2', 'm3'), { nil: undefined, freq: 2 });
const tool = pick('refund', 'refund', 'refund', 'lookup');
const call = maybe(pick('c1', 'c2'));
const input = pick(PROPOSED, PROPOSED, PROPOSED, OTHER);
const rule = pick({ approvals: 2 }, { reviewers: ['ann'], escalation: { after: '1h', to: ['bob'] } });
const verdict = fc.oneof(
  fc.record({ id: pick('p'), decision: pick('auto_allowed', 'auto_allowed', 'blocked') }),
  fc.record({ id: pick('p'), decision: pick('human_approval_required'), review: maybe(rule) }),
);
const signal = (name, fields) =>
  fc.record({ name: pick(name), message: fc.record({ messageId, ...fields }), signed: fc.boolean() });
const attestation = maybe(pick({ identifiedBy: 'oidc', signature: 's' }));
const review = signal('human_review', {
  reviewer: pick('ann', ' Ann', 'bob', 'asker'),
  approved: pick(true, true, true, false),
  attestation,
});
const ask = fc.record({ ask: fc.record({ tool, inputCommitment: input, notAfter: pick(Number.MAX_SAFE_INTEGER) }) });

const step = fc.oneof(
  signal('model_completed', {}),
  verdict.map((message) => ({ name: 'policy_evaluated', message })),
  signal('tool_requested', { tool, call, inputCommitment: maybe(input) }),
  signal('tool_executed', { tool, call, status: pick('completed', 'failed', 'unknown') }),
  { arbitrary: review, weight: 3 },
  signal('outcome_observed', {
    observer: pick('webhook'),
    outcome: pick({ status: 'succeeded' }, { status: 'failed' }),
  }),
  signal('cancel', {}),
  { arbitrary: ask, weight: 3 },
  fc.record({ pass: pick('deadline', 60_000, 3_600_000, 40 * 86_400_000), silently: fc.boolean() }),
);

const start = fc.record({
  id: pick('d'),
  type: pick('refund'),
  agent: pick({ id: 'agent' }),
  authority: pick({ scope: 'refund' }),
  model: pick({ name: 'm' }),
  context: pick({ version: 1 }),
  requestedBy: pick('asker'),
  outcome: maybe(pick('none', 'expected')),
  action: fc.record({ tool: pick('refund'), inputCommitment: maybe(pick(PROPOSED)) }),
  policy: maybe(verdict),
});

/** Judged from the evidence alone, as an auditor would. */
function hasAuthority(events) {
  const payloadOf = (type) => events.find((event) => event.type === type)?.payload;
  const policy = payloadOf('policy_evaluated');
  if (events.some(({ payload }) => ['expired', 'cancelled'].includes(payload.code))) return false;
  if (policy?.decision !== 'human_approval_required') return policy?.decision === 'auto_allowed';
  const counted = (payloadOf('human_approved')?.reviews ?? []).filter(
    (review) => !policy.review || review.identified_by === 'oidc',
  );
  const people = new Set(counted.filter((review) => review.approved).map((review) => review.reviewer.toLowerCase()));
  return !people.has('asker') && people.size >= (policy.review?.approvals ?? 1);
}

/** As the workflow answers, with a database that allows every claim, so that the state machine alone must refuse. */
function isGranted(journal, request, now) {
  tick(journal, now);
  const step = planRequest(journal, request, now);
  if (step === 'flag_mismatch') flagMismatch(journal, request);
  if (step === 'end_as_already_done') endAsAlreadyDone(journal);
  return step === 'claim' && applyClaim(journal, request, { status: 'claimed' }).status === 'granted';
}

test('any messages in any order give at most one grant, only with authority, and evidence that Core accepts', () => {
  const statesSeen = new Set();
  let totalGrants = 0;
  const property = fc.property(start, fc.array(step, { maxLength: 25, size: 'max' }), (given, steps) => {
    let now = 1_000_000;
    let grants = 0;
    let finalState;
    let attempts = 0;
    const journal = openDecision(parseStart(given), 'r', now);
    if (given.policy) receive(journal, parseSignal('policy_evaluated', given.policy), now);
    const { record, events } = journal;
    for (const { name, message, signed, ask, pass, silently } of steps) {
      if (pass) {
        now = pass === 'deadline' ? Math.max(now, nextDeadline(record) ?? now) : now + pass;
        if (!silently) tick(journal, now);
      } else if (ask) {
        const before = JSON.stringify([record, events]);
        planRequest(journal, ask, now);
        expect(JSON.stringify([record, events])).toBe(before);
        const earlier = [...events];
        if (isGranted(journal, { ...ask, attempt: `attempt-${attempts++}` }, now)) {
          grants++;
          expect(ask).toMatchObject({ tool: 'refund', inputCommitment: given.action.inputCommitment });
          expect(hasAuthority(earlier)).toBe(true);
          const calls = earlier.map(({ payload }) => payload.facts?.payload ?? payload);
          expect(
            calls.filter(
              (seen) => seen.source === 'observed' && seen.tool === 'refund' && seen.input_commitment === PROPOSED,
            ),
          ).toEqual([]);
        }
      } else {
        receive(journal, parseSignal(name, message), now, signed);
      }
      statesSeen.add(record.state);
      if (finalState) expect(record.state).toBe(finalState);
      if (isFinal(record.state)) finalState = record.state;
    }
    totalGrants += grants;
    expect(grants).toBeLessThanOrEqual(['expired', 'cancelled', 'blocked', 'rejected'].includes(record.state) ? 0 : 1);

    for (let turns = 0; turns < 4 && !isFinal(record.state); turns++)
      tick(journal, Math.max(now, nextDeadline(record)));
    expect(isFinal(record.state)).toBe(true);
    expect(record.evidence).toMatchObject({ pending: events.length, waiting: 0 });
    const outcomes = events.filter(({ type, payload }) => (payload.facts?.event_type ?? type) === 'outcome_observed');
    expect(outcomes).toHaveLength(record.memory.outcomes);
    for (const [index, event] of events.entries()) {
      if (index > 0) expect(refusalFor(events.slice(0, index), event), `${event.type} at ${index}`).toBeUndefined();
    }
  });
  fc.assert(property, { seed: Number(process.env.SEED ?? 20270102), numRuns: Number(process.env.RUNS ?? 5000) });
  expect([...statesSeen].sort()).toEqual([...STATES].sort());
  expect(totalGrants).toBeGreaterThan(200);
});
