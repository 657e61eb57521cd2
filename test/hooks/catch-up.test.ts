import * as ai7 from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import * as ai6 from 'ai-v6';
import { MockLanguageModelV3 } from 'ai-v6/test';
import { describe, expect, test } from 'vitest';
import { catchUp, withRun } from '../../src/hooks/ai-sdk.ts';
import { byAmount, unique, useStack } from '../support/stack.ts';
import { aiSdkDriver } from './drivers/ai-sdk.ts';
import { languageModel } from './drivers/language-model.ts';
import { Script } from './drivers/script.ts';
import { openShop, refundCall } from './shop.ts';

const stack = useStack();
const pending = { status: 'pending' };

describe.each([
  ['AI SDK 6', ai6, MockLanguageModelV3],
  ['AI SDK 7', ai7, MockLanguageModelV4],
])('a chat on %s', (_name, ai, Mock) => {
  /** The guide's loop. The history is kept as text, as between two processes. */
  function openChat({ options, ...more } = {}) {
    const shop = openShop(stack, aiSdkDriver(ai, Mock), { options: { pause: true, ...options }, ...more });
    const tools = { refund: shop.refund };
    const run = { scope: unique(), onResult: (result) => shop.results.push(result) };
    let stored = '[]';
    const turn = (added, calls) =>
      withRun(run, async () => {
        const script = new Script(calls ? [calls] : []);
        const messages = await catchUp([...JSON.parse(stored), ...added], { tools });
        const result = ai.streamText({
          model: languageModel(Mock, script),
          tools,
          messages,
          stopWhen: ai.stepCountIs(5),
        });
        for await (const part of result.fullStream) if (part.type === 'error') throw part.error;
        stored = JSON.stringify([
          ...messages,
          ...(await (result.responseMessages ?? (await result.response).messages)),
        ]);
        return script.seen;
      });
    return {
      ...shop,
      write: (calls) => turn([{ role: 'user', content: 'Any news?' }], calls),
      wake: () => turn([], undefined),
      answerRequests() {
        const requests = JSON.parse(stored)
          .at(-1)
          .content.filter(({ type }) => type === 'tool-approval-request');
        const content = requests.map(({ approvalId }) => ({
          type: 'tool-approval-response',
          approvalId,
          approved: true,
        }));
        return turn([{ role: 'tool', content }], undefined);
      },
      async settle(amount, review) {
        for (const held of shop.results) {
          const { input } = await stack.decisions.get(held.decisionId).proposal();
          if (input.amount === amount) return shop.review(held, review);
        }
        throw new Error(`No refund of ${amount} is held`);
      },
    };
  }

  test.each(['wake', 'answerRequests'])('two held calls go on one after the other (%s)', async (way) => {
    const chat = openChat();
    await chat.write([refundCall(200), refundCall(300)]);
    await chat.settle(200);
    const first = await chat[way]();
    expect(first).toEqual(expect.arrayContaining([{ refunded: 200 }, expect.objectContaining(pending)]));
    await chat.settle(300);
    expect(await chat.wake()).toEqual([...first, { refunded: 300 }]);
    expect(await chat.write()).toHaveLength(3);
    expect(chat.paid).toEqual([200, 300]);
  });

  test.each([{}, { pause: false }, { repeatable: true }])(
    'the customer writes while a call is held (%o)',
    async (options) => {
      const chat = openChat({ options });
      await chat.write([refundCall(25), refundCall(250)]);
      for (const _ of [1, 2])
        expect(await chat.write()).toEqual(expect.arrayContaining([expect.objectContaining(pending)]));
      await chat.settle(250);
      expect((await chat.wake()).slice(2)).toEqual([{ refunded: 250 }]);
      expect(chat.paid).toEqual([25, 250]);
    },
  );

  test('a rejection, an edit and a failure each reach the model once', async () => {
    const chat = openChat({
      execute: ({ amount }) => (amount === 400 ? Promise.reject(new Error('declined')) : amount),
    });
    await chat.write([refundCall(200), refundCall(300), refundCall(400)]);
    await chat.write();
    await chat.settle(200, { approved: false });
    await chat.settle(300, { approved: false, suggestedInput: { amount: 70 } });
    await chat.settle(400);
    await chat.wake();
    expect((await chat.write()).slice(3)).toMatchObject([{ status: 'denied' }, { output: 70 }, 'declined']);
  });

  test('an approval outlasts an outage at the moment of waking', async () => {
    let isDown = false;
    const chat = openChat({ options: { policy: (input) => (isDown ? Promise.reject(new Error()) : byAmount(input)) } });
    await chat.write([refundCall(250)]);
    await chat.settle(250);
    isDown = true;
    expect(await chat.wake()).toMatchObject([{ status: 'unavailable' }]);
    isDown = false;
    expect((await chat.write()).at(-1)).toEqual({ refunded: 250 });
  });

  test("the tool's own confirmation is left for the application to answer", async () => {
    const chat = openChat({ confirm: true });
    await chat.write([refundCall(25)]);
    await expect(chat.wake()).rejects.toThrow(/missing/);
    expect(chat.proposed).toEqual([]);
  });
});

test('UI messages are refused by name', () =>
  expect(catchUp([{ role: 'user', parts: [] }], { tools: {} })).rejects.toThrow('not UI messages'));
