// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/support-chat/serve.ts
import { stepCountIs, streamText, tool } from 'ai';
import { Hono } from 'hono';
import { streamText as streamBody } from 'hono/streaming';
import { catchUp, guardTool, recordModel, withRun } from 'loopgrid-temporal/ai-sdk';
import { connect } from 'loopgrid-temporal/remote';
import { pay, refundGuard, refundSchema } from '../refunds.ts';
import { withChat } from './chats.ts';
import { model } from './model.ts';

export const decisions = await connect();
const tools = { refund: guardTool(decisions, refundGuard, tool({ inputSchema: refundSchema, execute: pay })) };

/** Runs what has been approved since the last turn, and lets the model answer that or the customer's new message. */
function takeTurn(scope: string, text?: string, write?: (delta: string) => unknown): Promise<void> {
  const statuses = new Set<string>();
  return withChat(scope, (stored, save) =>
    withRun({ scope, reviewContext: text, onResult: ({ status }) => statuses.add(status) }, async () => {
      const messages = await catchUp(stored, { tools });
      if (text) messages.push({ role: 'user', content: text });
      await save(messages);
      if (!text && statuses.has('unavailable')) throw new Error('onSettled will try again');
      if (messages.length === 0 || messages.at(-1)?.role === 'assistant') return;
      const reply = streamText({ model: recordModel(model), tools, messages, stopWhen: stepCountIs(5) });
      for await (const delta of reply.textStream) await write?.(delta);
      await save([...messages, ...(await reply.responseMessages)]);
    }),
  );
}

decisions.onSettled(({ scope }) => takeTurn(scope), { consumer: 'support-chat' });

export const app = new Hono()
  .post('/chats/:id', async (c) => {
    const { text } = await c.req.json();
    return streamBody(c, (body) => takeTurn(c.req.param('id'), String(text), (delta) => body.write(delta)));
  })
  .post('/webhooks/payments', async (c) => {
    const { order, status } = await c.req.json();
    const decision = await decisions.find({ tool: refundGuard.tool, identity: `order-${order}` });
    return decision ? c.json((await decision.recordOutcome({ status }, { observer: 'payments' })).state) : c.notFound();
  });
