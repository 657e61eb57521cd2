import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ExactInput } from '../../src/content/exact-input.ts';
import { allow, block, useStack } from '../support/stack.ts';
import { AGENTS, DRIVERS } from './drivers/index.ts';
import { openShop, payloadsOf, refundCall } from './shop.ts';

const stack = useStack();
const start = (policy = allow) => stack.start(policy, { proposedAction: { tool: 'refund.create' } });
const commit = ({ id }, value) => stack.decisions.session.temporal.keyring.for(id).commit(ExactInput.of(value));
const inputOf = (decision, amount) => commit(decision, { amount, currency: 'USD' });

/** Each observed call as its input's commitment and the status of its return. */
async function callsOf({ id }) {
  const returns = await payloadsOf(stack, id, 'tool_executed');
  return (await payloadsOf(stack, id, 'tool_requested')).map(({ call, input_commitment }) => [
    input_commitment,
    ...returns.filter((returned) => returned.call === call).map(({ status }) => status),
  ]);
}

/** The first call fails, and only after the second has returned. */
async function outOfOrder({ amount }) {
  if (amount !== 1) return { refunded: amount };
  await sleep(50);
  throw new Error('card declined');
}

describe.each(Object.entries(DRIVERS))('%s', (_name, driver) => {
  const open = (more) => openShop(stack, driver, { observed: true, ...more });

  test('parallel calls are each matched with their own return, with their final input', async () => {
    const decision = await start();
    await open({ execute: outOfOrder }).run([[refundCall(1), refundCall(2)]], { decision });
    expect(await callsOf(decision)).toEqual([
      [inputOf(decision, 1), 'failed'],
      [inputOf(decision, 2), 'completed'],
    ]);
  });

  test('concurrent runs report to their own decisions', async () => {
    const shop = open();
    const decisions = await Promise.all([start(), start(), start()]);
    await Promise.all(decisions.map((decision, index) => shop.ask(index + 1, { decision, stream: true })));
    for (const [index, decision] of decisions.entries())
      expect(await callsOf(decision)).toEqual([[inputOf(decision, index + 1), 'completed']]);
  });

  test('a call under a blocked decision runs, and is an incident', async () => {
    const decision = await start(block);
    expect(await open().ask(25, { decision })).toEqual({ refunded: 25 });
    expect(await payloadsOf(stack, decision.id, 'incident_flagged')).toContainEqual(
      expect.objectContaining({ code: 'unauthorized_call' }),
    );
  });

  test('the tool runs as before with no decision, and with Temporal out of reach', async () => {
    const cutOff = await stack.connectAgent({ isCutOff: true, timeout: '100ms' });
    expect(await open().ask(25)).toEqual({ refunded: 25 });
    expect(await open().ask(25, { decision: cutOff.get('any') })).toEqual({ refunded: 25 });
    await expect(cutOff.assertHealthy()).rejects.toThrow('not reached Temporal');
  });
});

describe.each(Object.entries(AGENTS))('%s, in its loop', (_name, driver) => {
  const open = (more) => openShop(stack, driver, { observed: true, ...more });

  test.each([false, true])('each model turn comes before its tool events (streamed: %s)', async (stream) => {
    const decision = await start();
    await open().run([[refundCall(1)], [refundCall(2)]], { decision, stream });
    const step = ['model_completed', 'tool_requested', 'tool_executed'];
    expect((await stack.eventTypes(decision.id)).slice(2)).toEqual([...step, ...step, 'model_completed']);
  });

  test.each([false, true])('the turn that is committed to is the real one (streamed: %s)', async (stream) => {
    const capturing = await stack.connectAgent({ captureContent: true });
    const decision = capturing.get((await start()).id);
    await open().ask(4321, { decision, stream });
    await decision.flush();
    const [{ content, ...turn }] = await payloadsOf(stack, decision.id, 'model_completed');
    expect(JSON.stringify(content.request)).toContain('Help the customer');
    expect(JSON.stringify(content.response)).toContain('4321');
    expect(turn.request_commitment).toBe(commit(decision, content.request));
    expect(turn.reply_commitment).toBe(commit(decision, content.response));
  });

  test.each([false, true])('a model that throws is recorded as failed (streamed: %s)', async (stream) => {
    const decision = await start();
    await open()
      .run([new RangeError('overloaded')], { decision, stream })
      .catch(() => {});
    expect(await payloadsOf(stack, decision.id, 'model_completed')).toMatchObject([{ status: 'failed' }]);
  });

  test("only a call that survives the application's confirmation is reported", async () => {
    const shop = open({ confirm: true });
    const decision = await start();
    await (await shop.run([[refundCall(1)]], { decision })).resume(false);
    await (await shop.run([[refundCall(2)]], { decision })).resume(true);
    expect(await callsOf(decision)).toEqual([[inputOf(decision, 2), 'completed']]);
  });

  test.each([
    ['share an id', 'same'],
    ['have no id', ''],
  ])('calls that %s are matched with their own returns', async (_how, id) => {
    const decision = await start();
    const run = open({ execute: outOfOrder }).run([[refundCall(1, id), refundCall(2, id)]], { decision });
    if (driver.refusesBadIds) return expect(run).rejects.toThrow(/call ID/);
    await run;
    expect(await callsOf(decision)).toEqual([
      ...(driver.keepsLastCallOfId ? [] : [[inputOf(decision, 1), 'failed']]),
      [inputOf(decision, 2), 'completed'],
    ]);
  });

  test('a generator passes on every chunk, and returns once', async () => {
    const decision = await start();
    const shop = open({
      async *execute() {
        yield* [1, 2];
        return 'finished';
      },
    });
    const { chunks, seen } = await shop.run([[refundCall(25)]], { decision, stream: true });
    expect(driver.streamsChunks ? chunks : seen[0]).toEqual([1, 2]);
    expect(await callsOf(decision)).toEqual([[inputOf(decision, 25), 'completed']]);
  });
});
