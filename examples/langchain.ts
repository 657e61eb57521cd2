// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/langchain.ts
import { fakeModel } from '@langchain/core/testing';
import { Command, MemorySaver } from '@langchain/langgraph';
import { AIMessage, createAgent, tool } from 'langchain';
import { guardTool, type RunOptions, recordModel, withRun } from 'loopgrid-temporal/langchain';
import { connect } from 'loopgrid-temporal/remote';
import { pay, prompt, refundGuard, refundSchema, request } from './refunds.ts';
import { approve } from './reviewer.ts';

const model = fakeModel()
  .respondWithTools([{ name: 'refund', args: request }])
  .respond(new AIMessage('Done.'));

const decisions = await connect();
const refund = guardTool(
  decisions,
  { ...refundGuard, pause: true },
  tool(pay, { name: 'refund', schema: refundSchema }),
);
const agent = createAgent({ model, tools: [refund], middleware: [recordModel()], checkpointer: new MemorySaver() });

let decisionId = '';
const ticket: RunOptions = { scope: 'ticket-77', onResult: (result) => ({ decisionId } = result) };
const thread = { configurable: { thread_id: 'ticket-77' } };
await withRun(ticket, () => agent.invoke({ messages: [{ role: 'user', content: prompt }] }, thread));
await approve(decisionId);

// This only wakes the agent. The review above is what lets the refund run.
const { messages } = await withRun(ticket, () => agent.invoke(new Command({ resume: true }), thread));
console.log(messages.at(-1)?.text);
await decisions.close();
