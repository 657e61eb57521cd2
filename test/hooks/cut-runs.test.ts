import { once } from 'node:events';
import * as ai7 from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import * as ai6 from 'ai-v6';
import { MockLanguageModelV3 } from 'ai-v6/test';
import { expect, test } from 'vitest';
import { currentGrant, withRun } from '../../src/hooks/ai-sdk.ts';
import { eventually, unique, useStack } from '../support/stack.ts';
import { AGENTS, SERVERS } from './drivers/index.ts';
import { languageModel } from './drivers/language-model.ts';
import { Script } from './drivers/script.ts';
import { openShop, refundCall } from './shop.ts';

const stack = useStack();

async function expectNoRetry(shop, ids, execution = 'unknown') {
  await eventually(async () => expect(await shop.refund.resume(ids[0])).toMatchObject({ status: 'spent', execution }));
  expect((await shop.refund.retry(ids[0], { amount: 25, currency: 'USD' })).status).not.toBe('executed');
  expect(ids).toHaveLength(1);
}

test.each([
  // Version 6 reads an aborted tool to its end.
  ['AI SDK 6', ai6, MockLanguageModelV3, 'completed'],
  ['AI SDK 7', ai7, MockLanguageModelV4, 'unknown'],
])(
  '%s: a stream that is aborted between two yields is no failure, and no retry pays again',
  async (name, ai, Mock, execution) => {
    const paidUnder = [];
    const aborter = new AbortController();
    async function* execute() {
      paidUnder.push(currentGrant().decisionId);
      yield 'paid';
      if (!aborter.signal.aborted) await once(aborter.signal, 'abort');
      yield 'receipt sent';
      yield 'done';
    }
    const shop = openShop(stack, AGENTS[name], { execute });
    const model = languageModel(Mock, new Script([[refundCall(25)]]));
    const { fullStream } = withRun({ scope: unique() }, () =>
      ai.streamText({ model, tools: { refund: shop.refund }, prompt: 'Refund', abortSignal: aborter.signal }),
    );
    for await (const part of fullStream) if (part.preliminary) aborter.abort();
    await expectNoRetry(shop, paidUnder, execution);
  },
);

test.each(Object.entries({ ...AGENTS, ...SERVERS }))(
  '%s: a tool whose request is aborted is uncertain',
  async (_name, driver) => {
    const paidUnder = [];
    async function execute() {
      paidUnder.push(currentGrant().decisionId);
      AbortSignal.abort().throwIfAborted();
    }
    const shop = openShop(stack, driver, { execute });
    // Some frameworks end the run at an abort, and others tell the model.
    await Promise.allSettled([shop.ask(25)]);
    await expectNoRetry(shop, paidUnder);
  },
);
