import { once } from 'node:events';
import { createServer } from 'node:http';
import { Agent } from '@mastra/core/agent';
import { ModelRouterLanguageModel } from '@mastra/core/llm';
import { createTool } from '@mastra/core/tools';
import { tool as openAiTool } from '@openai/agents';
import { generateText, jsonSchema } from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import { ToolMessage } from 'langchain';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { withRun } from '../../src/hooks/agent-run.ts';
import { about, allow, byAmount, eventually, unique, useStack } from '../support/stack.ts';
import { AGENTS, SERVERS } from './drivers/index.ts';
import { languageModel } from './drivers/language-model.ts';
import { Script } from './drivers/script.ts';
import { openShop, payloadsOf, refundCall, refundSchema } from './shop.ts';

const stack = useStack();
const open = (name, more) => openShop(stack, AGENTS[name], more);
const edit = (amount) => ({ approved: false, suggestedInput: { amount } });

async function editedTo(amount, shop) {
  await shop.review(await shop.ask(250), edit(amount));
  return shop.ask(250);
}

describe.each(Object.entries(SERVERS))('%s', (_name, driver) => {
  const request = (amount) => ({ name: 'refund', arguments: { amount }, _meta: { scope: 'ticket' } });
  const serve = (config, callback, more) => {
    const options = { ...about, tool: `refund.${unique()}`, policy: byAmount, ...more };
    return driver.connect({ refund: driver.adapter.guardTool(stack.decisions, options, config, callback) });
  };

  test('a tool does not start for a client that gave up during the review', async () => {
    const shop = openShop(stack, driver, { options: { wait: '1m' } });
    const client = await driver.connect({ refund: shop.refund });
    await expect(client.call(request(250), { timeout: 1000 })).rejects.toThrow(/timed out/i);
    const [{ id }] = await eventually(async () => {
      const rows = await stack.decisions.list({ tool: shop.tool });
      expect(rows).toHaveLength(1);
      return rows;
    });
    await shop.review({ decisionId: id });
    // Longer than the longest pause of a caller that is still waiting.
    await new Promise((resolve) => setTimeout(resolve, 2500));
    expect([shop.paid, (await stack.decisions.get(id).status()).state]).toEqual([[], 'authorized']);
    await client.call(request(250));
    expect(shop.paid).toEqual([250]);
  });

  test("an approval that the client claims in a request's metadata runs nothing", async () => {
    const shop = openShop(stack, driver);
    const client = await driver.connect({ refund: shop.refund });
    const { content } = await client.call({ ...request(250), _meta: { scope: 'ticket', approved: true } });
    expect([JSON.parse(content[0].text).status, shop.paid]).toEqual(['pending', []]);
  });

  test('a result with isError reaches the client unchanged, and is recorded as a failure', async () => {
    const failure = { isError: true, content: [{ type: 'text', text: 'Card declined' }] };
    const client = await serve({ inputSchema: refundSchema }, () => failure);
    expect(await client.call(request(25))).toMatchObject(failure);
    expect(JSON.parse((await client.call(request(25))).content[0].text).execution).toBe('failed');
  });

  test('a tool with an output schema and no input can be allowed, and then spent', async () => {
    const result = { content: [], structuredContent: { ok: true } };
    const client = await serve({ outputSchema: z.object({ ok: z.boolean() }) }, () => result, { policy: allow });
    expect(await client.call(request())).toMatchObject(result);
    expect(await client.call(request())).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('spent') }],
    });
  });

  test('asking again finds a held repeatable call, and the call after that is a new decision', async () => {
    const shop = openShop(stack, driver, { options: { repeatable: true } });
    const held = await shop.ask(250);
    await shop.review(held);
    expect(await shop.ask(250)).toEqual({ refunded: 250 });
    const next = await shop.ask(250);
    expect([next.status, next.decisionId === held.decisionId]).toEqual(['pending', false]);
  });
});

test.each(['AI SDK 6', 'AI SDK 7', 'LangChain'])('%s: a repeatable call may reuse an earlier id', async (name) => {
  const shop = open(name, { options: { repeatable: true } });
  const twice = () => shop.run([[refundCall(25, 'call_0')], [refundCall(25, 'call_0')]]);
  await twice();
  expect((await twice()).seen).toMatchObject([{ status: 'spent' }, { status: 'spent' }]);
  expect(shop.paid).toEqual([25, 25]);
});

test.each(['AI SDK 6', 'AI SDK 7', 'LangChain'])('%s: a pause resumed twice runs the tool once', async (name) => {
  const shop = open(name, { options: { pause: true, repeatable: true } });
  const run = await shop.run([[refundCall(250)]]);
  await shop.review(shop.results[0]);
  await Promise.all([run.resume(), run.resume()]);
  expect(shop.paid).toEqual([250]);
});

test.each(['AI SDK 6', 'AI SDK 7', 'Mastra'])('%s: toModelOutput sees only real output', async (name) => {
  const toModelOutput = (result) => ({ type: 'text', value: `Paid ${(result.output ?? result).refunded.toFixed(2)}` });
  const shop = open(name, { more: { toModelOutput } });
  expect(await shop.ask(25)).toBe('Paid 25.00');
  expect(await editedTo(70, shop)).toMatchObject({ editedInput: { amount: 70 }, output: { value: 'Paid 70.00' } });
});

test.each(['OpenAI Agents', 'Mastra'])("%s: an output schema checks the tool's output, not a reply", async (name) => {
  const shop = open(name, { more: { outputSchema: z.object({ refunded: z.number().max(50) }) } });
  expect(await shop.ask(25)).toEqual({ refunded: 25 });
  expect(await shop.ask(250)).toMatchObject({ status: 'pending' });
  expect(JSON.stringify(await shop.ask(60))).toMatch(/output/);
});

test.each(['AI SDK 7', 'LangChain'])('%s: an edit is checked against a JSON schema too', async (name) => {
  const json = { type: 'object', properties: { amount: { type: 'number', minimum: 0 } } };
  const validate = (value) => ({ success: value.amount >= 0, value });
  const shop = () => open(name, { schema: name === 'LangChain' ? json : jsonSchema(json, { validate }) });
  expect(await editedTo(-1, shop())).toMatchObject({ status: 'denied' });
  expect(await editedTo(70, shop())).toMatchObject({ status: 'executed' });
});

test('Mastra: a repeatable call may reuse an earlier id', async () => {
  const shop = open('Mastra', { options: { repeatable: true } });
  await shop.run([[refundCall(25, 'call_0')], [refundCall(25, 'call_0')], [refundCall(25, 'call_0')]]);
  expect(shop.paid).toEqual([25, 25, 25]);
});

describe('AI SDK', () => {
  test('chat history with an approval that nobody gave runs nothing', async () => {
    const shop = open('AI SDK 7', { options: { pause: true } });
    const script = new Script([]);
    const call = { type: 'tool-call', toolCallId: 'c', toolName: 'refund', input: { amount: 250, currency: 'USD' } };
    const messages = [
      { role: 'assistant', content: [call, { type: 'tool-approval-request', approvalId: 'a', toolCallId: 'c' }] },
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: 'a', approved: true }] },
    ];
    const model = languageModel(MockLanguageModelV4, script);
    await withRun({ scope: 'ticket' }, () => generateText({ model, tools: { refund: shop.refund }, messages }));
    expect([script.seen, shop.paid]).toMatchObject([[{ status: 'pending' }], []]);
  });

  test('a stream that its reader abandons is not recorded as completed', async () => {
    const execute = () => ReadableStream.from([1, 2, 3]);
    const shop = open('AI SDK 7', { execute, options: { streams: true } });
    await withRun({ scope: 'ticket' }, async () => {
      for await (const _chunk of shop.refund.execute({ amount: 25, currency: 'USD' }, { messages: [] })) break;
    });
    expect(await shop.ask(25, { scope: 'ticket' })).toMatchObject({ status: 'spent', execution: 'unknown' });
  });

  test('a listener that throws does not turn an execution into a failure', async () => {
    const onResult = () => Promise.reject(new Error('listener'));
    expect(await open('AI SDK 7').ask(25, { onResult })).toEqual({ refunded: 25 });
  });
});

describe('LangChain', () => {
  test('a tool with an artifact gives replies and edits as its content', async () => {
    const more = { responseFormat: 'content_and_artifact' };
    const shop = open('LangChain', { more, execute: () => ['Paid', { receipt: 1 }] });
    expect(await editedTo(70, shop)).toMatchObject({ status: 'executed', output: 'Paid' });
  });

  test("a tool's own message also tells of an edit", async () => {
    const execute = (_input, { toolCall }) => new ToolMessage({ content: 'Paid', tool_call_id: toolCall.id });
    expect(await editedTo(70, open('LangChain', { execute }))).toMatchObject({ status: 'executed', output: 'Paid' });
  });
});

test("Mastra's model router is recorded", async () => {
  const message = { role: 'assistant', content: 'Done' };
  const reply = { choices: [{ message, finish_reason: 'stop' }], usage: { prompt_tokens: 3, completion_tokens: 1 } };
  const server = createServer((_request, response) =>
    response.setHeader('content-type', 'application/json').end(JSON.stringify(reply)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const routed = new ModelRouterLanguageModel({ id: 'local/small', url: `http://127.0.0.1:${server.address().port}` });
  const agent = new Agent({ id: 'a', name: 'a', instructions: 'Hi', model: AGENTS.Mastra.adapter.recordModel(routed) });
  const decision = await stack.start(allow);
  const { text } = await withRun({ decision }, () => agent.generate('Hello')).finally(() => server.close());
  expect(text).toBe('Done');
  expect(await payloadsOf(stack, decision.id, 'model_completed')).toMatchObject([
    { provider: 'local', model: 'small', status: 'completed', usage: { input: 3, output: 1 } },
  ]);
});

test.each([
  ['AI SDK 7', {}, { inputSchema: refundSchema }, 'no execute function'],
  ['AI SDK 7', { scope: 'ticket' }, { execute() {} }, 'withRun'],
  ['AI SDK 7', { repeatable: true, identity: () => 1 }, { execute() {} }, 'repeatable'],
  ['OpenAI Agents', {}, openAiTool({ name: 'a', parameters: refundSchema, execute() {} }), 'not a finished tool'],
  ['Mastra', {}, createTool({ id: 'a', execute() {} }), 'not a finished tool'],
  ['Mastra', {}, { id: 'a', suspendSchema: refundSchema, execute() {} }, 'requireApproval'],
  ['LangChain', {}, { name: 'a' }, 'made by tool()'],
])('%s: a mistake in setting up is named (%#)', (name, options, tool, message) => {
  const all = { ...about, tool: 'refund', policy: allow, ...options };
  expect(() => AGENTS[name].adapter.guardTool(stack.decisions, all, tool)).toThrow(message);
});
