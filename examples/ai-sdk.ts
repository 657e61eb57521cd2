// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/ai-sdk.ts
import { generateText, type ModelMessage, stepCountIs, tool } from 'ai';
import { guardTool, type RunOptions, recordModel, withRun } from 'loopgrid-temporal/ai-sdk';
import { connect } from 'loopgrid-temporal/remote';
import { pay, prompt, refundGuard, refundSchema } from './refunds.ts';
import { approve } from './reviewer.ts';
import { model } from './scripted-model.ts';

const decisions = await connect();
const refund = guardTool(decisions, { ...refundGuard, pause: true }, tool({ inputSchema: refundSchema, execute: pay }));

let decisionId = '';
const ticket: RunOptions = { scope: 'ticket-77', onResult: (result) => ({ decisionId } = result) };
const messages: ModelMessage[] = [{ role: 'user', content: prompt }];
const run = () =>
  withRun(ticket, () =>
    generateText({ model: recordModel(model), tools: { refund }, messages, stopWhen: stepCountIs(5) }),
  );

const paused = await run();
await approve(decisionId);

// This answer only wakes the agent. The review above is what lets the refund run.
const wakeUp = paused.content
  .filter((part) => part.type === 'tool-approval-request')
  .map(({ approvalId }) => ({ type: 'tool-approval-response' as const, approvalId, approved: true }));
messages.push(...paused.response.messages, { role: 'tool', content: wakeUp });
console.log((await run()).text);
await decisions.close();
