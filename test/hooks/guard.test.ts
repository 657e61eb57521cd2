import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { allow, eventually, hold, unique, useStack } from '../support/stack.ts';
import { AGENTS, DRIVERS } from './drivers/index.ts';
import { USAGE } from './drivers/script.ts';
import { openShop, payloadsOf, refundCall } from './shop.ts';

const stack = useStack();
const editTo = (amount) => ({ approved: false, suggestedInput: { amount } });

describe.each(Object.entries(DRIVERS))('%s', (_name, driver) => {
  const open = (more) => openShop(stack, driver, more);

  test('an allowed call runs once, on its validated input, and a replay is spent', async () => {
    const shop = open();
    expect(await shop.ask(25)).toEqual({ refunded: 25 });
    expect(await shop.ask(25)).toMatchObject({ status: 'spent', final: true, execution: 'completed' });
    expect(shop.paid).toEqual([25]);
    expect(shop.proposed[0]).toEqual({ amount: 25, currency: 'USD' });
  });

  test('a blocked call never runs, and the model is told that this is final', async () => {
    const shop = open();
    const reply = await shop.ask(5000);
    expect(reply).toMatchObject({ status: 'denied', final: true, message: expect.stringContaining('Over 1000 USD') });
    expect(shop.paid).toEqual([]);
  });

  test('a held call is pending until it is approved, and then runs once', async () => {
    const shop = open();
    const reply = await shop.ask(250);
    expect(await shop.ask(250)).toMatchObject({ status: 'pending', final: false, decisionId: reply.decisionId });
    expect(shop.paid).toEqual([]);
    await shop.review(reply);
    expect(await shop.ask(250)).toEqual({ refunded: 250 });
    expect(await shop.ask(250)).toMatchObject({ status: 'spent' });
    expect(shop.paid).toEqual([250]);
  });

  test('nothing runs while Temporal is out of reach', async () => {
    const shop = open({ decisions: await stack.connectAgent({ isCutOff: true, timeout: '300ms' }) });
    expect(await shop.ask(25)).toMatchObject({ status: 'unavailable', final: false });
    expect(shop.paid).toEqual([]);
  });

  test('a call that threw is spent, and says that it failed', async () => {
    const shop = open({ execute: () => Promise.reject(new Error('card declined')) });
    await shop.ask(25);
    expect(await shop.ask(25)).toMatchObject({ status: 'spent', execution: 'failed' });
  });

  test('of two parallel calls, the approved one runs, and both get a result', async () => {
    const shop = open();
    const both = () => shop.run([[refundCall(200), refundCall(300)]]);
    const { seen } = await both();
    await shop.review(seen[0]);
    await shop.review(seen[1], { approved: false });
    expect((await both()).seen).toMatchObject([{ refunded: 200 }, { status: 'denied', final: true }]);
    expect(shop.paid).toEqual([200]);
  });

  test('an edit runs once in place of the proposal, and the model is told what changed', async () => {
    const shop = open();
    await shop.review(await shop.ask(250), editTo(70));
    const told = { editedInput: { amount: 70, currency: 'USD' }, message: expect.stringContaining('"amount":70') };
    expect(await shop.ask(250)).toMatchObject({ ...told, status: 'executed', output: { refunded: 70 } });
    expect(await shop.ask(250)).toMatchObject({ ...told, status: 'spent' });
    expect(shop.paid).toEqual([70]);
    expect(shop.proposed).toContainEqual(told.editedInput);
  });

  test('the model is told of an edit whose call then threw', async () => {
    const shop = open({ execute: () => Promise.reject(new Error('card declined')) });
    await shop.review(await shop.ask(250), editTo(70));
    expect(JSON.stringify(await shop.ask(250))).toMatch(/reviewer changed the input.*70.*ran and ended with an error/);
  });

  test("an edit that does not fit the tool's schema never runs", async () => {
    const shop = open();
    await shop.review(await shop.ask(250), editTo(-70));
    expect(await shop.ask(250)).toMatchObject({ status: 'denied', message: expect.stringContaining('(amount)') });
    expect(shop.paid).toEqual([]);
  });

  test('input that does not fit the schema reaches no policy and no reviewer', async () => {
    const shop = open();
    expect(await shop.ask('lots')).toBeDefined();
    expect([shop.proposed, shop.paid]).toEqual([[], []]);
  });

  test('a repeatable shell tool runs one command twice', async () => {
    const ran = [];
    const shell = open({
      options: { repeatable: true, policy: allow, outcome: 'none' },
      schema: z.object({ command: z.string() }),
      execute: ({ command }) => ({ runs: ran.push(command) }),
    });
    const call = (id) => [{ id, name: 'refund', input: { command: 'npm test' } }];
    expect((await shell.run([call('first'), call('second')])).seen).toEqual([{ runs: 1 }, { runs: 2 }]);
  });

  test('concurrent runs keep their own scopes', async () => {
    const shop = open();
    const scopes = [unique(), unique(), unique()];
    const askAll = () => Promise.all(scopes.map((scope) => shop.ask(250, { scope, stream: true })));
    const replies = await askAll();
    expect(new Set(replies.map(({ decisionId }) => decisionId)).size).toBe(3);
    await shop.review(replies[1]);
    expect(await askAll()).toMatchObject([replies[0], { refunded: 250 }, replies[2]]);
  });

  test('a call without a scope does not run, and the error says what to do', async () => {
    const shop = open();
    expect(JSON.stringify(await shop.ask(25, { scope: undefined }))).toContain('withRun({ scope })');
    expect(shop.paid).toEqual([]);
  });

  test('resume and runApproved run a held call outside the loop, with its grant at hand', async () => {
    const grants = [];
    const shop = open({ execute: ({ amount }) => grants.push([amount, driver.adapter.currentGrant().decisionId]) });
    const [first, second] = [await shop.ask(200), await shop.ask(300)];
    await shop.review(first);
    expect(await shop.refund.resume(first.decisionId)).toMatchObject({ status: 'executed' });
    const runner = shop.refund.runApproved({ interval: '100ms' });
    await shop.review(second);
    await eventually(() => expect(grants).toHaveLength(2));
    await runner.stop();
    expect(await shop.ask(300)).toMatchObject({ status: 'spent' });
    expect(grants).toEqual([
      [200, first.decisionId],
      [300, second.decisionId],
    ]);
  });

  test('a tool that was not chosen runs as before, beside one that was', async () => {
    const shop = open();
    const lookup = driver.plain(
      ...driver.define({ name: 'lookup', schema: z.object({}), execute: () => ({ found: 1 }) }),
    );
    const look = () => [{ id: unique(), name: 'lookup', input: {} }];
    const { seen } = await shop.run([look(), look()], { tools: { lookup, refund: shop.refund } });
    expect(seen).toEqual([{ found: 1 }, { found: 1 }]);
  });
});

// An MCP server sees no model, has no call ids, cannot pause, and its callbacks cannot stream.
describe.each(Object.entries(AGENTS))('%s, in its loop', (_name, driver) => {
  const open = (more) => openShop(stack, driver, more);

  test.each([false, true])('the model turn is recorded ahead of the call (streamed: %s)', async (stream) => {
    const shop = open();
    await shop.ask(25, { stream });
    const { decisionId } = shop.results[0];
    expect(await stack.eventTypes(decisionId)).toEqual([
      'decision_created',
      'model_completed',
      'policy_evaluated',
      'tool_requested',
      'tool_executed',
    ]);
    const [turn] = await payloadsOf(stack, decisionId, 'model_completed');
    expect(turn).toMatchObject({
      provider: 'scripted',
      model: 'test-model',
      usage: { input: USAGE.inputTokens, output: USAGE.outputTokens },
      request_commitment: expect.stringMatching(/^hmac-sha256:/),
      reply_commitment: expect.stringMatching(/^hmac-sha256:/),
    });
  });

  test.each([false, true])('a run pauses, and goes on after approval (streamed: %s)', async (stream) => {
    const shop = open({ options: { pause: true } });
    const run = await shop.run([[refundCall(25)], [refundCall(250)]], { stream });
    expect([run.paused, shop.paid]).toEqual([true, [25]]);
    await shop.review(shop.results.at(-1));
    expect(await run.resume()).toMatchObject({ paused: false, seen: [{ refunded: 25 }, { refunded: 250 }] });
    expect(await shop.ask(250)).toMatchObject({ status: 'spent' });
    expect(shop.paid).toEqual([25, 250]);
    expect(await payloadsOf(stack, shop.results.at(-1).decisionId, 'model_completed')).toHaveLength(1);
  });

  test("the framework's own approval, which no reviewer gave, runs nothing", async () => {
    const shop = open({ options: { pause: true } });
    const run = await shop.run([[refundCall(250)]]);
    expect((await run.resume()).seen).toMatchObject([{ status: 'pending' }]);
    expect(shop.paid).toEqual([]);
  });

  test('a resumed run follows an edit, and runs the input that the schema made', async () => {
    const schema = z.object({
      amount: z.number(),
      notes: z
        .string()
        .default('')
        .overwrite((notes) => `${notes}!`),
    });
    const shop = open({ options: { pause: true }, schema, execute: (input) => input });
    const first = await shop.run([[refundCall(200)]]);
    await shop.review(shop.results.at(-1));
    expect((await first.resume()).seen).toEqual([{ amount: 200, notes: '!' }]);
    const second = await shop.run([[refundCall(250)]]);
    await shop.review(shop.results.at(-1), editTo(70));
    expect((await second.resume()).seen).toMatchObject([{ status: 'executed', output: { amount: 70, notes: '!' } }]);
  });

  test('a pause with one call approved and one rejected gives the model both results', async () => {
    const shop = open({ options: { pause: true } });
    let run = await shop.run([[refundCall(200), refundCall(300)]]);
    const answered = new Map();
    // Mastra pauses for one call at a time.
    for (let round = 0; run.paused && round < 3; round++) {
      for (const held of shop.results) {
        if (answered.has(held.decisionId)) continue;
        const { input } = await stack.decisions.get(held.decisionId).proposal();
        answered.set(held.decisionId, await shop.review(held, { approved: input.amount === 200 }));
      }
      run = await run.resume();
    }
    expect(run.seen).toMatchObject([{ refunded: 200 }, { status: 'denied' }]);
    expect(shop.paid).toEqual([200]);
  });

  test('with a pause too, input that does not fit the schema reaches no policy', async () => {
    const shop = open({ options: { pause: true } });
    await shop.run([[refundCall('lots')]]);
    expect([shop.proposed, shop.results]).toEqual([[], []]);
  });

  test("a call that the application's own confirmation turns down starts no decision", async () => {
    const shop = open({ options: { pause: true }, confirm: true });
    await (await shop.run([[refundCall(25)]])).resume(false);
    expect(shop.proposed).toEqual([]);
    await (await shop.run([[refundCall(25)]])).resume(true);
    expect(shop.paid).toEqual([25]);
  });

  test('a repeatable call is one decision across a pause, and the next call is another', async () => {
    const shop = open({ options: { repeatable: true, pause: true, policy: hold } });
    const run = await shop.run([[refundCall(25)], [refundCall(25)]]);
    const first = shop.results.at(-1);
    await shop.review(first);
    expect((await run.resume()).paused).toBe(true);
    expect(shop.results.at(-1)).toMatchObject({ status: 'pending' });
    expect(shop.results.at(-1).decisionId).not.toBe(first.decisionId);
    expect(shop.paid).toEqual([25]);
  });

  test.each([
    ['share an id', 'same'],
    ['have no id', ''],
  ])("two calls that %s never inherit each other's approval", async (_how, id) => {
    const shop = open();
    const both = () => shop.run([[refundCall(200, id), refundCall(300, id)]]);
    if (driver.refusesBadIds) return expect(both()).rejects.toThrow(/call ID/);
    await both();
    const held = shop.results.map(({ decisionId }) => decisionId);
    expect(new Set(held).size).toBe(driver.keepsLastCallOfId ? 1 : 2);
    await shop.review(await shop.ask(200));
    await both();
    expect(shop.paid).toEqual(driver.keepsLastCallOfId ? [] : [200]);
  });

  test('a generator passes on every chunk, and is one execution', async () => {
    const shop = open({
      async *execute() {
        yield { step: 1 };
        yield { step: 2, decisionId: driver.adapter.currentGrant().decisionId };
        return 'finished';
      },
    });
    const { chunks, seen } = await shop.run([[refundCall(25)]], { stream: true });
    const { decisionId } = shop.results[0];
    expect(driver.streamsChunks ? chunks : seen[0]).toEqual([{ step: 1 }, { step: 2, decisionId }]);
    expect(await payloadsOf(stack, decisionId, 'tool_executed')).toMatchObject([{ status: 'completed' }]);
    expect(await shop.ask(25)).toMatchObject({ status: 'spent', execution: 'completed' });
  });

  test('a generator that is cut short is not recorded as completed', async () => {
    const shop = open({
      async *execute() {
        yield { step: 1 };
        throw new Error('connection reset');
      },
    });
    await shop.ask(25, { stream: true });
    expect(await shop.ask(25)).toMatchObject({ status: 'spent', execution: 'failed' });
  });

  test('the person on whose behalf the agent runs cannot approve its call', async () => {
    const shop = open();
    const reply = await shop.ask(250, { requestedBy: 'lead@example.com' });
    await expect(shop.review(reply)).rejects.toThrow('cannot review it');
  });
});
