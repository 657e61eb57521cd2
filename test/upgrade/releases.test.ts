import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Worker } from '@temporalio/worker';
import { describe, expect, test } from 'vitest';
import { Keyring } from '../../src/content/keyring.ts';
import { startLedger } from '../../src/ledger/index.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { verifyBundle } from '../../src/verify/index.ts';
import { WORKFLOW_BUNDLE } from '../../src/worker/bundle.ts';
import { ROOT } from '../support/processes.ts';
import { hold, useStack } from '../support/stack.ts';

const RELEASES = join(ROOT, 'test/fixtures/releases');

async function replayFailures(histories) {
  const failures = [];
  const given = Object.entries(histories).map(([workflowId, history]) => ({ workflowId, history }));
  for await (const { workflowId, error } of Worker.runReplayHistories(
    { workflowBundle: { codePath: WORKFLOW_BUNDLE } },
    given,
  )) {
    if (error) failures.push(`${workflowId}: ${error.message}`);
  }
  return failures;
}

describe.each(readdirSync(RELEASES))('what release %s stored', (release) => {
  const file = (name) => join(RELEASES, release, name);
  const histories = () => JSON.parse(gunzipSync(readFileSync(file('histories.json.gz'))));
  const { secret, pin, about, guarded, coreDecisionId, closedRecord } = JSON.parse(readFileSync(file('facts.json')));
  const input = { amount: 250, at: new Date(0) };
  const stack = useStack({ secret });

  test('its histories replay, open and closed', async () => {
    const endings = Object.values(histories()).map(({ events }) =>
      Boolean(events.at(-1).workflowExecutionCompletedEventAttributes),
    );
    expect(new Set(endings)).toEqual(new Set([true, false]));
    expect(await replayFailures(histories())).toEqual([]);
  });

  test('a history that the workflow would not produce fails to replay', async () => {
    const changed = JSON.stringify(histories()['decision/approved']).replaceAll('loopgridWriteEvidence', 'other');
    expect(await replayFailures({ 'decision/approved': JSON.parse(changed) })).toHaveLength(1);
  });

  test('its sealed input opens, for that decision alone', () => {
    const open = (id) => new Keyring(secret).for(id).open(guarded.sealedInput, guarded.inputCommitment).value();
    expect(open(guarded.id)).toEqual(input);
    expect(() => open('another')).toThrow(/does not open/);
  });

  test('its secret has the same fingerprint, and a guarded call the same id', async () => {
    expect((await stack.client.workflow.getHandle('loopgrid/config').describe()).memo).toEqual(pin);
    const refund = stack.decisions.guard({ ...about, tool: 'refund.create', policy: hold }, () => {});
    expect((await refund(input, { scope: 'ticket-77' })).decisionId).toBe(guarded.id);
  });

  test("its ledger opens, verifies, and takes a late fact from a closed decision's result", async () => {
    copyFileSync(file('ledger.db'), join(stack.dataDir, 'ledger.db'));
    const ledger = await startLedger({ dataDir: stack.dataDir, port: 0 });
    stack.proxy.target = ledger.url;
    await stack.worker.stop();
    await stack.startWorker();
    await stack.client.workflow.signalWithStart('decisionLate', {
      workflowId: 'decision-late/approved',
      taskQueue: 'loopgrid',
      args: [closedRecord],
      signal: 'outcome_observed',
      signalArgs: [{ observer: 'bank', outcome: { status: 'charged_back' } }],
    });
    await stack.decisions.get('approved').flush();
    const core = new CoreClient({ baseUrl: ledger.url });
    const { events, coverage } = await core.getDecision(coreDecisionId);
    expect([events.length, events.at(-1).payload.status, coverage.score]).toEqual([7, 'charged_back', 100]);
    expect(await core.verifyWorkspace('default')).toMatchObject({ valid: true });
    await ledger.close();
  });

  test('its bundle verifies', async () => {
    expect(await verifyBundle(file('bundle.zip'))).toMatchObject({ valid: true, state: 'evidence_complete' });
  });
});
