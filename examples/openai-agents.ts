// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/openai-agents.ts
import { Agent, run, setTracingDisabled } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { guardTool, type RunOptions, recordModel, withRun } from 'loopgrid-temporal/openai-agents';
import { connect } from 'loopgrid-temporal/remote';
import { pay, prompt, refundGuard, refundSchema, request } from './refunds.ts';
import { approve } from './reviewer.ts';

setTracingDisabled(true);
const model = new ScriptedModel([[functionCall('refund', request, { callId: 'call-1' })], [assistantMessage('Done.')]]);

const decisions = await connect();
const refund = guardTool(
  decisions,
  { ...refundGuard, pause: true },
  { name: 'refund', description: 'Refund an order', parameters: refundSchema, execute: pay },
);
const agent = new Agent({
  name: 'support',
  model: recordModel(model, { provider: 'scripted', model: 'support-script' }),
  tools: [refund],
});

let decisionId = '';
const ticket: RunOptions = { scope: 'ticket-77', onResult: (result) => ({ decisionId } = result) };
const { state, interruptions } = await withRun(ticket, () => run(agent, prompt));
await approve(decisionId);

// This only wakes the agent. The review above is what lets the refund run.
for (const interruption of interruptions) state.approve(interruption);
console.log((await withRun(ticket, () => run(agent, state))).finalOutput);
await decisions.close();
