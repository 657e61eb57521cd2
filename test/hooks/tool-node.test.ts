import { setTimeout as sleep } from 'node:timers/promises';
import { AIMessage } from '@langchain/core/messages';
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode } from '@langchain/langgraph/prebuilt';
import { expect, test } from 'vitest';
import { withRun } from '../../src/hooks/langchain.ts';
import { unique, useStack } from '../support/stack.ts';
import { langChainDriver } from './drivers/langchain.ts';
import { parsed } from './drivers/script.ts';
import { openShop, refundCall } from './shop.ts';

const stack = useStack();

/** A graph whose model has just asked for these refunds in one turn. It is built anew for each step. */
async function startGraph(amounts, more) {
  const shop = openShop(stack, langChainDriver, { options: { pause: true }, ...more });
  const checkpointer = new MemorySaver();
  const scope = unique();
  async function step(input) {
    const graph = new StateGraph(MessagesAnnotation)
      .addNode('tools', new ToolNode([shop.refund]))
      .addEdge(START, 'tools')
      .compile({ checkpointer });
    const state = await withRun({ scope }, () => graph.invoke(input, { configurable: { thread_id: scope } }));
    return { pauses: state.__interrupt__ ?? [], seen: state.messages.slice(1).map(({ content }) => parsed(content)) };
  }
  const calls = amounts.map((amount) => ({ id: unique(), name: 'refund', args: { amount } }));
  const { pauses } = await step({ messages: [new AIMessage({ content: '', tool_calls: calls })] });
  return { ...shop, pauses, resume: (resume = true) => step(new Command({ resume })) };
}

test('the results of allowed calls outlast the pause of a held one, even if they come later', async () => {
  const paid = [];
  async function execute({ amount }) {
    await sleep(300);
    if (amount === 13) throw new Error('card declined');
    paid.push(amount);
    return { refunded: amount };
  }
  const graph = await startGraph([25, 250, 13], { execute });
  await graph.review(graph.pauses[0].value);
  expect(await graph.resume()).toEqual({
    pauses: [],
    seen: [{ refunded: 25 }, { refunded: 250 }, expect.stringContaining('card declined')],
  });
  expect(paid).toEqual([25, 250]);
});

test.each([
  ['all', () => true],
  ['one, by its id', ({ id }) => ({ [id]: true })],
])('two held calls each pause until they are settled, waking %s', async (_how, wake) => {
  const graph = await startGraph([200, 300]);
  await graph.review(graph.pauses[0].value);
  const { pauses } = await graph.resume(wake(graph.pauses[0]));
  expect([pauses.length, graph.paid.length]).toEqual([1, 1]);
  await graph.review(pauses[0].value);
  expect(await graph.resume(wake(pauses[0]))).toEqual({ pauses: [], seen: [{ refunded: 200 }, { refunded: 300 }] });
  expect(graph.paid.sort()).toEqual([200, 300]);
});

test('in createAgent too, a call that is woken beside another pauses again while it is held', async () => {
  const shop = openShop(stack, langChainDriver, { options: { pause: true } });
  const run = await shop.run([[refundCall(200), refundCall(300)]]);
  const [first, second] = shop.results;
  await shop.review(first);
  const again = await run.resume();
  expect([again.paused, shop.paid.length]).toEqual([true, 1]);
  await shop.review(second);
  expect((await again.resume()).seen).toEqual(expect.arrayContaining([{ refunded: 200 }, { refunded: 300 }]));
});
