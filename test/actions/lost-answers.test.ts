// Grants whose answer is lost, and callers who wait. These stop the worker or load the stack, so they run one by one.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serveOn } from '../server/support.ts';
import { allow, eventually } from '../support/stack.ts';
import { createHttpCaller, createLibraryCaller, expectAnswer, openOrder, post, toPath, useShop } from './shop.ts';
import { backUpTemporal } from './temporal-faults.ts';

const shop = useShop();
const { stack, api } = shop;
const send = (path, body) => post(api.url, 'agent', path, body);
const countStatuses = (answers) =>
  answers.reduce((counts, { status }) => Object.assign(counts, { [status]: (counts[status] ?? 0) + 1 }), {});

async function openApproved() {
  const order = openOrder(shop);
  const id = await expectAnswer(order.library.call(250), 'pending');
  await order.approve(id);
  await order.handle(id).flush();
  return { order, id };
}

test("a call that timed out on a paused worker runs once when asked again, with the agent's clock ahead", async () => {
  const { order, id } = await openApproved();
  const caller = createLibraryCaller(order, await stack.connect({ timeout: '4s' }));
  await stack.worker.stop();
  // Only the agent may see the wrong clock, and the worker in this process is stopped meanwhile.
  const readClock = Date.now;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => readClock() + 20_000);
  const timedOut = await caller.call(250).finally(() => clock.mockRestore());
  await stack.startWorker();
  expect(timedOut.status).toBe('unavailable');
  await eventually(() => order.status(id));
  const answer = await eventually(async () => {
    const again = await caller.call(250);
    expect(again.status).not.toBe('unavailable');
    return again;
  });
  await expectAnswer(answer, 'executed');
  await expectAnswer(caller.call(250), 'spent');
  expect(order.amounts()).toEqual([250]);
});

const WAYS_TO_ASK = {
  calls: async () => ['/v1/calls', openOrder(shop).request(50)],
  async resume() {
    const { order, id } = await openApproved();
    return [toPath(id, 'resume'), { edits: [order.judge(order.input(250))] }];
  },
  async authorize() {
    const { id } = await api.start({ policy: allow });
    return [toPath(id, 'authorize'), { input: { amount: 250 } }];
  },
  async retry() {
    const order = openOrder(shop);
    const id = await expectAnswer(order.http.call(50), 'executed');
    await order.outcome(id, 'failed');
    return [toPath(id, 'retry'), order.judge(order.input(50))];
  },
};

test.each(Object.keys(WAYS_TO_ASK))(
  'only its own attempt collects a lost answer of %s, until it reports',
  async (way) => {
    const [path, body] = await WAYS_TO_ASK[way]();
    const attempt = randomUUID();
    const lost = await send(path, { ...body, attempt });
    expect(lost.status, lost.error?.message).toBe('granted');
    await expectAnswer(send(path, { ...body, attempt: randomUUID() }), 'spent');
    await expectAnswer(send(path, body), 'spent');
    expect(await send(path, { ...body, attempt })).toEqual(lost);

    const { tool } = (await stack.decisions.get(lost.decisionId).status()).action;
    await send(toPath(lost.decisionId, 'events'), { events: [{ type: 'tool_executed', tool, call: lost.call }] });
    await expectAnswer(send(path, { ...body, attempt }), 'spent');
    expect((await stack.eventTypes(lost.decisionId)).filter((type) => type === 'tool_requested')).toHaveLength(1);
  },
);

test('a second call from the same client does not collect the grant of a call that is still running', async () => {
  const order = openOrder(shop);
  let second;
  order.effect = async () => {
    order.effect = () => 'paid';
    second = await order.library.call(50);
  };
  await expectAnswer(order.library.call(50), 'executed');
  expect(second).toMatchObject({ status: 'spent', execution: 'running' });
});

test('a caller that finds a claim with no grant in the history makes the decision uncertain', async () => {
  const { order, id } = await openApproved();
  const restore = await backUpTemporal(stack);
  await expectAnswer(send('/v1/calls', order.request(250)), 'granted');
  await restore();
  await expectAnswer(order.otherHost.call(250), 'spent');
  await order.reach(id, 'uncertain');
  expect(order.runs).toEqual([]);
});

test.each(['library', 'http'])(
  'of 100 callers who wait over %s, one runs and the others are told spent',
  async (via) => {
    const order = openOrder(shop);
    const id = await expectAnswer(order.library.call(250), 'pending');
    const waiting = Promise.all(Array.from({ length: 100 }, () => order[via].call(250, { wait: '60s' })));
    await sleep(3000);
    const review = await order.review(id, 'lead', { approved: true });
    expect({ review: review.http, ...countStatuses(await waiting) }).toEqual({ review: 200, executed: 1, spent: 99 });
    expect(order.runs).toHaveLength(1);
  },
);

/** Has ten callers wait on one decision, runs `check` meanwhile, and sees that an approval still wakes them. */
async function checkWhileWaiting(createCaller, check) {
  const order = openOrder(shop);
  const id = await expectAnswer(order.library.call(250), 'pending');
  const caller = createCaller(order);
  const waiting = Promise.all(Array.from({ length: 10 }, () => caller.call(250, { wait: '60s' })));
  try {
    await sleep(2000);
    await eventually(check, 20_000);
  } finally {
    await order.approve(id);
    await waiting;
  }
  expect(countStatuses(await waiting)).toEqual({ executed: 1, spent: 9 });
}

const QUIET_MS = 4000;

test('waiting through the server sends Temporal nothing while nothing happens', async () => {
  let bytes = 0;
  const relay = createServer((incoming) => {
    const outgoing = connect(stack.port, '127.0.0.1');
    incoming.on('data', (chunk) => {
      bytes += chunk.length;
    });
    incoming
      .on('error', () => outgoing.destroy())
      .pipe(outgoing)
      .on('error', () => incoming.destroy())
      .pipe(incoming);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const server = await serveOn({ env: { ...stack.env, TEMPORAL_ADDRESS: `127.0.0.1:${relay.address().port}` } });
  onTestFinished(async () => {
    await server.close();
    relay.close();
  });
  await checkWhileWaiting(
    (order) => createHttpCaller(order, server.url),
    async () => {
      const before = bytes;
      await sleep(QUIET_MS);
      expect(before).toBeGreaterThan(0);
      expect(bytes - before, 'bytes sent to Temporal').toBe(0);
    },
  );
});

test('a direct client makes at most one long poll for a decision', async () => {
  const calls = { begun: 0, ended: 0 };
  function countCalls(options, nextCall) {
    const call = nextCall(options);
    const start = call.start.bind(call);
    call.start = (metadata, listener) => {
      calls.begun++;
      start(metadata, {
        onReceiveMetadata: (received) => listener.onReceiveMetadata(received),
        onReceiveMessage: (message) => listener.onReceiveMessage(message),
        onReceiveStatus(status) {
          calls.ended++;
          listener.onReceiveStatus(status);
        },
      });
    };
    return call;
  }
  const connection = Connection.lazy({ address: stack.temporal.address, interceptors: [countCalls] });
  const decisions = await stack.connect({ client: new Client({ connection }) });
  onTestFinished(() => connection.close());
  await checkWhileWaiting(
    (order) => createLibraryCaller(order, decisions),
    async () => {
      const endedBefore = calls.ended;
      await sleep(QUIET_MS);
      expect(endedBefore).toBeGreaterThan(0);
      expect(calls.begun - endedBefore, 'calls to Temporal that were open in that time').toBeLessThanOrEqual(1);
    },
  );
});
