import { describe, expect, onTestFinished, test } from 'vitest';
import { approval, eventually, hold, unique, useStack } from '../support/stack.ts';
import { openStore, TOKENS, useRemote } from './support.ts';

const stack = useStack({ database: 'postgres' });
const remote = useRemote(stack);
const review = (id, more) => stack.decisions.get(id).review({ ...approval, ...more });

const CLIENTS = {
  'a remote client': () => remote.agent,
  'a direct client with the database': () => stack.decisions,
  'a direct client with the server': () => {
    const server = { LOOPGRID_TEMPORAL_URL: remote.api.url, LOOPGRID_TEMPORAL_TOKEN: TOKENS.agent.token };
    return stack.connect({ env: { ...stack.env, ...server, LOOPGRID_TEMPORAL_DATABASE_URL: undefined } });
  },
};

function listen(decisions, { tool }, { handler, ...options } = {}) {
  const told = [];
  const listener = decisions.onSettled(
    async (settlement) => {
      if (settlement.tool !== tool) return;
      await handler?.(settlement);
      told.push(settlement);
    },
    { consumer: tool, ...options },
  );
  onTestFinished(listener.stop);
  const summarize = () => told.map(({ scope, settledAs, state }) => `${scope} ${settledAs} ${state}`).sort();
  return { told, stop: listener.stop, awaitTold: (lines) => eventually(() => expect(summarize()).toEqual(lines)) };
}

describe.each(Object.entries(CLIENTS))('%s', (_name, connect) => {
  test('is told how each held call was settled, and of no other call', async () => {
    const decisions = await connect();
    const store = openStore();
    const ask = async (scope, amount = 250, options = {}) =>
      (await store.guard(decisions, options)({ order: scope, amount }, { scope })).decisionId;
    await Promise.all([ask('allowed', 25), ask('blocked', 5000), ask('waiting')]);
    const approved = await ask('a');
    await review(approved);
    await review(await ask('b'), { approved: false, suggestedInput: { order: 'b', amount: 50 } });
    const listener = listen(decisions, store);
    await review(await ask('c'), { approved: false });
    await decisions.get(await ask('d')).cancel();
    await ask('e', 250, { deadlines: { awaiting_review: '1s' } });
    await listener.awaitTold([
      'a approved authorized',
      'b edited rejected',
      'c rejected rejected',
      'd cancelled cancelled',
      'e expired expired',
    ]);
    expect(listener.told.find(({ scope }) => scope === 'a').decisionId).toBe(approved);
  });

  test('is told for each scope that asked, also after a stricter rule, and no history or table shows them', async () => {
    const decisions = await connect();
    const store = openStore();
    const scopes = [1, 2, 3].map((number) => `chat-${number}-${unique()}`);
    const { decisionId } = await store.ask(decisions, { amount: 250 }, { scope: scopes[0] });
    await stack.decisions.get(decisionId).flush();
    const countUpdates = async () =>
      (await stack.handle(decisionId).fetchHistory()).events.filter(
        (event) =>
          event.workflowExecutionUpdateAcceptedEventAttributes || event.workflowExecutionSignaledEventAttributes,
      ).length;
    const before = await countUpdates();
    for (const scope of scopes) await store.ask(decisions, { amount: 250 }, { scope });
    expect(await countUpdates()).toBe(before);

    const successor = await store
      .guard(decisions, { policy: { ...hold, review: { approvals: 2 } } })
      .resume(decisionId);
    await decisions.get(successor.decisionId).cancel();
    await listen(decisions, store).awaitTold(scopes.map((scope) => `${scope} cancelled cancelled`));
    const tables = ['decisions', 'holds', 'scopes', 'deliveries'];
    const read = (queries) => Promise.all(tables.map((table) => queries.selectFrom(table).selectAll().execute()));
    const stored = JSON.stringify(await stack.decisions.session.storage.read(read));
    expect(stored).toContain(store.tool);
    for (const scope of scopes) expect(stored).not.toContain(scope);
  });
});

test('each consumer is told until its handler resolves, across restarts, and then no more', async () => {
  const store = openStore();
  const settle = async (scope) =>
    review((await store.ask(remote.agent, { order: scope, amount: 250 }, { scope })).decisionId);
  await settle('a');
  const errors = [];
  const failing = listen(remote.agent, store, {
    handler: () => Promise.reject(new Error('the chat is away')),
    onError: (error) => errors.push(error.message),
  });
  await eventually(() => expect(errors.slice(0, 2)).toEqual(['the chat is away', 'the chat is away']));
  await failing.stop();
  const restarted = listen(remote.agent, store);
  await restarted.awaitTold(['a approved authorized']);
  await restarted.stop();

  const twins = [listen(remote.agent, store), listen(remote.agent, store)];
  await settle('b');
  await listen(remote.agent, store, { consumer: unique() }).awaitTold([
    'a approved authorized',
    'b approved authorized',
  ]);
  await eventually(() => expect(twins.flatMap(({ told }) => told).map(({ scope }) => scope)).toEqual(['b']));
});

test("a token is not told the scope of a trusted application that waited on the token's decision", async () => {
  const store = openStore();
  const { decisionId } = await store.ask(remote.agent, { amount: 250 }, { scope: 'own' });
  await store.ask(stack.decisions, { amount: 250 }, { scope: 'trusted' });
  await review(decisionId);
  await listen(stack.decisions, store).awaitTold(['own approved authorized', 'trusted approved authorized']);
  const { deliveries } = await remote.api.post('agent', '/v1/settlements/take', { consumer: store.tool, most: 100 });
  expect(deliveries.filter(({ tool }) => tool === store.tool).map(({ scope }) => scope)).toEqual(['own']);
});

test('a settlement that a dead process took is delivered again', async () => {
  const store = openStore();
  await review((await store.ask(remote.agent, { amount: 250 })).decisionId);
  await eventually(async () => {
    const { deliveries } = await remote.api.post('agent', '/v1/settlements/take', { consumer: store.tool, most: 100 });
    expect(deliveries.map(({ tool }) => tool)).toContain(store.tool);
  });
  await listen(remote.agent, store).awaitTold(['chat-1 approved authorized']);
});
