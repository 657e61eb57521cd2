import { expect, test } from 'vitest';
import { allow, useStack } from '../support/stack.ts';

const stack = useStack();
const chargeback = { messageId: 'chargeback-1', observer: 'bank', outcome: { status: 'charged_back' } };

/** Closes a decision, and then sends it a late fact. Gives its record from before that fact. */
async function closeAndChargeBack() {
  const decision = await stack.start(allow);
  await decision.run({ amount: 25 }, () => 'paid');
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  const outdated = await stack.handle(decision.id).result();
  await decision.recordOutcome(chargeback.outcome, { observer: chargeback.observer, messageId: chargeback.messageId });
  const latest = await stack.client.workflow.result(`decision-late/${decision.id}`);
  return { decision, outdated, latest };
}

/** The request of a client that read the record, and was then held up until the late run before it had closed. */
async function startLateRun(record) {
  const run = await stack.client.workflow.signalWithStart('decisionLate', {
    workflowId: `decision-late/${record.id}`,
    taskQueue: 'loopgrid',
    args: [record],
    signal: 'outcome_observed',
    signalArgs: [chargeback],
  });
  await run.result();
}

async function countChargebacks({ id }) {
  return (await stack.ledgerView(id)).events.filter(({ payload }) => payload.status === 'charged_back').length;
}

test('a late run that starts from an outdated record does not write a repeated message again', async () => {
  const { decision, outdated } = await closeAndChargeBack();
  await startLateRun(outdated);
  expect(await countChargebacks(decision)).toBe(1);
  expect(await stack.decisions.audit({ id: decision.id })).toMatchObject({ events: 6, findings: [] });
});

test('the audit finds a message that two late runs have both written', async () => {
  const { decision, outdated, latest } = await closeAndChargeBack();
  // A record that passes for the newest, though it lacks the last run's message.
  const { revision, lateRuns } = latest.memory;
  await startLateRun({ ...outdated, memory: { ...outdated.memory, revision, lateRuns } });
  expect(await countChargebacks(decision)).toBe(2);
  const { findings } = await stack.decisions.audit({ id: decision.id });
  expect(findings).toMatchObject([{ kind: 'repeated', eventType: 'outcome_observed' }]);
});
