import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { allow, eventually, useStack } from '../support/stack.ts';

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

test('a late run whose first task is done again, after it wrote the row, still writes its fact', async () => {
  const decision = await stack.start(allow, { outcome: 'none' });
  await decision.run({ amount: 25 }, () => 'paid');
  await stack.handle(decision.id).result();
  stack.proxy.intercept = () => 'drop';
  onTestFinished(() => {
    stack.proxy.intercept = undefined;
  });
  await decision.recordOutcome(chargeback.outcome, { observer: chargeback.observer });
  // A reset loses the task and keeps its commit, as the death of a worker does.
  const workflowId = `decision-late/${decision.id}`;
  const firstTask = await eventually(async () => {
    const { events } = await stack.client.workflow.getHandle(workflowId).fetchHistory();
    expect(events.some((event) => event.activityTaskScheduledEventAttributes)).toBe(true);
    return events.find((event) => event.workflowTaskCompletedEventAttributes);
  });
  await stack.client.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
    workflowTaskFinishEventId: firstTask.eventId,
    requestId: randomUUID(),
  });
  expect((await decision.status()).terminated).toBeUndefined();
  stack.proxy.intercept = undefined;
  await stack.client.workflow.result(workflowId);
  expect(await countChargebacks(decision)).toBe(1);
});
