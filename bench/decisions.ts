// One allowed decision of six events, in each design. Each gives the time from the call to the start of the tool.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { WithStartWorkflowOperation } from '@temporalio/client';
import { digestJson } from '../dist/loopgrid/canonical.js';

export const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'bench-model' },
  context: { prompt_version: 'support-v1' },
};
export const allow = { id: 'refund-policy', version: '1', decision: 'auto_allowed' };
export const hold = { ...allow, decision: 'human_approval_required' };
const modelTurn = {
  provider: 'scripted',
  model: 'bench-model',
  request: 'Refund the order',
  response: 'refund.create',
};

/** `between` runs between its messages, and without `flush` it does not wait for the ledger. */
export async function ourDecision({ decisions }, { between, flush = true, input } = {}) {
  const refund = decisions.guard({ ...about, tool: 'refund.create', policy: () => allow }, async () => {
    gate = performance.now() - start;
    await between?.();
    return { refunded: true };
  });
  let gate;
  const start = performance.now();
  const { status, decisionId } = await refund(input ?? { amount: 25 }, { scope: randomUUID(), modelTurn });
  assert.equal(status, 'executed');
  await between?.();
  const decision = decisions.get(decisionId);
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
  if (flush) assert.equal((await decision.flush()).evidence.written, 6);
  return { gate, workflowId: `decision/${decisionId}` };
}

/** `ask` starts the workflow and takes its grant. */
async function baselineDecision(ask, { between, isLocal } = {}) {
  const start = performance.now();
  const turn = {
    model: modelTurn.model,
    request: digestJson(modelTurn.request),
    response: digestJson(modelTurn.response),
  };
  const args = [{ about, modelTurn: turn, verdict: { policy_id: allow.id, decision: allow.decision }, isLocal }];
  const request = { tool: 'refund.create', input: digestJson({ amount: 25 }) };
  const handle = await ask({ taskQueue: 'baseline', workflowId: randomUUID(), args }, { args: [request] });
  const gate = performance.now() - start;
  await between?.();
  await handle.signal('tool_executed', { tool: 'refund.create', output: digestJson({ refunded: true }) });
  await between?.();
  await handle.signal('outcome_observed', { status: 'succeeded' });
  await handle.result();
  return { gate, workflowId: handle.workflowId };
}

export const plainDecision = ({ client }, options) =>
  baselineDecision(async (start, update) => {
    const handle = await client.workflow.start('plainDecision', start);
    assert.ok(await handle.executeUpdate('authorize', update));
    return handle;
  }, options);

export const bareDecision = ({ client }, options) =>
  baselineDecision(async (start, update) => {
    const startWorkflowOperation = new WithStartWorkflowOperation('bareDecision', {
      ...start,
      workflowIdConflictPolicy: 'USE_EXISTING',
    });
    assert.ok(await client.workflow.executeUpdateWithStart('authorize', { ...update, startWorkflowOperation }));
    return startWorkflowOperation.workflowHandle();
  }, options);
