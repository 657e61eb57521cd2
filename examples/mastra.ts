// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/mastra.ts
import { Mastra } from '@mastra/core';
import { Agent } from '@mastra/core/agent';
import { InMemoryStore } from '@mastra/core/storage';
import { guardTool, type RunOptions, recordModel, withRun } from 'loopgrid-temporal/mastra';
import { connect } from 'loopgrid-temporal/remote';
import { pay, prompt, refundGuard, refundSchema } from './refunds.ts';
import { approve } from './reviewer.ts';
import { model } from './scripted-model.ts';

process.env.MASTRA_TELEMETRY_DISABLED = '1';

const decisions = await connect();
const refund = guardTool(
  decisions,
  { ...refundGuard, pause: true },
  { id: 'refund', description: 'Refund an order', inputSchema: refundSchema, execute: pay },
);
const agent = new Agent({
  id: 'support',
  name: 'Support',
  instructions: 'Help the customer.',
  model: recordModel(model),
  tools: { refund },
});
// A paused run is kept in Mastra's storage.
new Mastra({ agents: { agent }, storage: new InMemoryStore() });

let decisionId = '';
const ticket: RunOptions = { scope: 'ticket-77', onResult: (result) => ({ decisionId } = result) };
await withRun(ticket, () => agent.generate(prompt, { runId: 'run-1' }));
await approve(decisionId);

// This only wakes the agent. The review above is what lets the refund run.
console.log((await withRun(ticket, () => agent.resumeGenerate({}, { runId: 'run-1' }))).text);
await decisions.close();
