import { randomUUID } from 'node:crypto';
import * as ai from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { ExactInput } from '../../src/content/exact-input.ts';
import { deriveActionKey, deriveOrigin } from '../../src/content/ids.ts';
import { catchUp, withRun } from '../../src/hooks/ai-sdk.ts';
import { codesOf, guardedRefund } from '../support/refunds.ts';
import { approval, unique, useStack } from '../support/stack.ts';
import { AGENTS, DRIVERS } from './drivers/index.ts';
import { languageModel } from './drivers/language-model.ts';
import { openShop, refundCall } from './shop.ts';

const stack = useStack();
const schema = z.object({ amount: z.number(), requestId: z.string().default(() => randomUUID()) });
const readInput = async ({ decisionId }) => (await stack.decisions.get(decisionId).proposal()).input;

describe.each(Object.entries(DRIVERS))('%s, with a random default', (_name, driver) => {
  test('the same call is one decision, and runs once on the input that the reviewer saw', async () => {
    const ran = [];
    const shop = openShop(stack, driver, { schema, execute: (input) => ran.push(input) });
    const reply = await shop.ask(250);
    expect(await shop.ask(250)).toMatchObject({ status: 'pending', decisionId: reply.decisionId });
    await shop.review(reply);
    await shop.ask(250);
    expect(await shop.ask(250)).toMatchObject({ status: 'spent' });
    expect(ran).toEqual([await readInput(reply)]);
  });
});

describe.each(Object.entries(AGENTS))('%s, in its loop', (name, driver) => {
  test('calls that give their own values for such a field stay apart', async () => {
    const shop = openShop(stack, driver, { schema, execute: (input) => input });
    const call = (requestId) => [{ ...refundCall(25), input: { amount: 25, requestId } }];
    expect((await shop.run([call('a'), call('b')])).seen).toMatchObject([{ requestId: 'a' }, { requestId: 'b' }]);
  });

  // The AI SDK itself refuses to wake a call whose schema now gives other input, so there `catchUp` does it.
  const wakes = name.startsWith('AI SDK') ? [] : [{}, { identity: () => 'order-1' }];
  test.each(wakes)('a paused call goes on, with no incident (%o)', async (options) => {
    const shop = openShop(stack, driver, { schema, options: { pause: true, ...options }, execute: (input) => input });
    const run = await shop.run([[refundCall(250)]]);
    const [held] = shop.results;
    await shop.review(held);
    expect((await run.resume()).seen).toEqual([await readInput(held)]);
    expect(codesOf(await stack.decisions.get(held.decisionId).status())).toEqual([]);
  });
});

test('catchUp wakes a paused call whose schema has a random default', async () => {
  const shop = openShop(stack, AGENTS['AI SDK 7'], { schema, options: { pause: true }, execute: (input) => input });
  const tools = { refund: shop.refund };
  await withRun({ scope: unique(), onResult: (result) => shop.results.push(result) }, async () => {
    const model = languageModel(MockLanguageModelV4, { answer: () => [refundCall(250)] });
    const { responseMessages } = await ai.generateText({ model, tools, prompt: 'Refund' });
    await shop.review(shop.results[0]);
    const messages = await catchUp(JSON.parse(JSON.stringify(responseMessages)), { tools });
    expect(messages.at(-1).content[0].output.value).toEqual(await readInput(shop.results[0]));
  });
});

describe('a plain guard', () => {
  const open = (options) => guardedRefund(stack.decisions, { schema, ...options }, (input) => input);

  test('runs racing calls once, also when the default is the time', async () => {
    const refund = open({ schema: z.object({ amount: z.number(), at: z.date().default(() => new Date()) }) });
    const scope = unique();
    const results = await Promise.all([1, 2, 3].map(() => refund({ amount: 25 }, { scope })));
    results.push(await refund({ amount: 25 }, { scope }));
    expect(results.map(({ status }) => status).sort()).toEqual(['executed', 'spent', 'spent', 'spent']);
  });

  test.each([{}, { identity: () => 'order-2' }])('resumes, and follows an edit (%o)', async (options) => {
    const refund = open(options);
    const scope = unique();
    const { decisionId } = await refund({ amount: 250 }, { scope });
    expect(await refund.resume(decisionId)).toMatchObject({ status: 'pending' });
    await stack.decisions.get(decisionId).review({ ...approval, approved: false, suggestedInput: { amount: 70 } });
    expect(await refund({ amount: 250 }, { scope })).toMatchObject({ status: 'executed', output: { amount: 70 } });
    expect(await refund({ amount: 250 }, { scope })).toMatchObject({ status: 'spent' });
  });

  test('gives each run of a repeatable call values of its own', async () => {
    const refund = open();
    const options = { scope: unique(), repeatable: true };
    const [first, second] = [await refund({ amount: 25 }, options), await refund({ amount: 25 }, options)];
    expect(new Set([first.output.requestId, second.output.requestId]).size).toBe(2);
  });

  test('with a fixed default, still derives the id from the input that runs', async () => {
    const refund = open({ schema: z.object({ amount: z.number(), currency: z.string().default('USD') }) });
    const { keyring } = stack.decisions.session.temporal;
    const call = { tool: 'refund.create', input: ExactInput.of({ amount: 25, currency: 'USD' }) };
    const { decisionId } = await refund({ amount: 25 }, { scope: 'fixed' });
    expect(decisionId).toBe(deriveActionKey(keyring, deriveOrigin(keyring, { scope: 'fixed' }), call));
  });
});
