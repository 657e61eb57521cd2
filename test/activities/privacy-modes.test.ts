import { describe, expect, test } from 'vitest';
import { approval, hold, useStack } from '../support/stack.ts';

describe.each(['redacted', 'proof_only'])('in a %s workspace', (privacyMode) => {
  const stack = useStack({ privacyMode });

  test('an approved refund is accepted whole', async () => {
    const decision = await stack.start(hold);
    await decision.review(approval);
    await decision.run({ amount: 25 }, () => 'done');
    await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
    const { events, summary, verification } = await stack.ledgerView(decision.id);
    expect([events.length, summary.lifecycle.state, verification.valid]).toEqual([6, 'evidence_complete', true]);
    expect(events[1].payload.reason).toBe(privacyMode === 'redacted' ? hold.reason : undefined);
    expect(events.filter((event) => event.privacy_mode === 'proof_only')).toHaveLength(
      privacyMode === 'redacted' ? 0 : 5,
    );
  });
});
