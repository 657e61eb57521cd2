import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startLedger } from '../../src/ledger/index.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { approval, hold, useStack } from '../support/stack.ts';

/** Drops the mode from each batch, as it is absent for a decision that 0.1.0 opened. */
let isModeForgotten = false;
const forgetMode = () => ({
  inbound: {
    execute: (input, next) =>
      next(
        isModeForgotten && input.args[0]?.events
          ? { ...input, args: [{ ...input.args[0], privacyMode: undefined }] }
          : input,
      ),
  },
});
const stack = useStack({ workerOptions: { tuning: { interceptors: { activity: [forgetMode] } } } });

/** The worker meets no outage, so whatever it has learned of the workspace is now stale. */
async function switchWorkspace(privacyMode) {
  const apiKey = stack.env.LOOPGRID_API_KEY;
  await stack.ledger.close();
  stack.ledger = await startLedger({ dataDir: join(stack.dataDir, 'ledger'), port: 0, apiKey, privacyMode });
  stack.core = new CoreClient({ baseUrl: stack.ledger.url, apiKey });
  stack.proxy.target = stack.ledger.url;
}

async function restartWorker() {
  await stack.worker.stop();
  await stack.startWorker();
}

async function expectApprovalWritten(decision, mode) {
  await decision.review(approval);
  const { events } = await stack.ledgerView(decision.id);
  expect(events.map((event) => [event.event_type, event.privacy_mode])).toEqual([
    ['decision_created', mode],
    ['policy_evaluated', mode === 'proof_only' ? 'redacted' : mode],
    ['human_approved', mode],
  ]);
  expect(events[1].payload.reason).toBe(mode === 'proof_only' ? undefined : hold.reason);
}

describe.each([
  ['full', 'proof_only'],
  ['proof_only', 'full'],
])('when the workspace changes from %s to %s', (before, after) => {
  test('a running worker writes the approvals of decisions held before and after', async () => {
    await switchWorkspace(before);
    await restartWorker();
    const earlier = await stack.start(hold);
    await earlier.flush();
    await switchWorkspace(after);
    await expectApprovalWritten(earlier, before);
    await expectApprovalWritten(await stack.start(hold), after);
  });

  test.each([
    ['this release', false],
    ['0.1.0', true],
  ])('a decision that %s opened before keeps its mode for a later verdict', async (_release, isForgotten) => {
    await switchWorkspace(before);
    const decision = await stack.start(undefined);
    await decision.flush();
    await switchWorkspace(after);
    await restartWorker();
    const { events: eventsBefore } = await stack.core.ready();
    isModeForgotten = isForgotten;
    await decision.recordPolicy(hold);
    await expectApprovalWritten(decision, before);
    isModeForgotten = false;
    expect(await stack.core.ready()).toMatchObject({ events: eventsBefore + 2 });
  });
});
