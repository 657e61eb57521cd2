import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/remote/index.ts';
import { serveOn, signIn } from '../server/support.ts';
import { about, allow, approval, block, eventually, hold, unique, useStack } from '../support/stack.ts';
import { startTcpProxy } from '../support/tcp-proxy.ts';
import { openStore, TOKENS, useRemote } from './support.ts';

const stack = useStack();
const remote = useRemote(stack, { policies: [(input) => (input.isForbidden ? block : allow)] });
const review = (id, more) => stack.decisions.get(id).review({ ...approval, ...more });

test('a held input keeps its Dates, and a runner is told its scope and input', async () => {
  const store = openStore();
  const input = { order: store.order, amount: 250, boughtAt: new Date(0) };
  const { decisionId } = await store.ask(remote.agent, input);
  const results = [];
  const runner = store.guard(remote.agent).runApproved({ onResult: (result) => results.push(result) });
  await remote.reviewer.get(decisionId).review({ approved: true });
  await eventually(() =>
    expect(results).toEqual([{ status: 'executed', output: 'paid', decisionId, scope: 'chat-1', input }]),
  );
  await runner.stop();
  expect(store.paid).toEqual([input]);
});

test("the operator's policy binds it", async () => {
  const store = openStore();
  expect(await store.ask(remote.agent, { amount: 25, isForbidden: true })).toMatchObject({ status: 'denied' });
  expect(store.paid).toEqual([]);
});

test('a started decision is run, reported to and flushed, and its evidence names the token', async () => {
  const input = { amount: 25 };
  const decision = await remote.agent.start({ ...about, proposedAction: { tool: 'refund.create', input } });
  const running = decision.run(input, () => 'paid', { wait: '30s' });
  await decision.recordPolicy(hold);
  await remote.voucher.get(decision.id).review({ reviewer: 'lead@example.com', approved: true });
  expect(await running).toMatchObject({ status: 'executed', output: 'paid' });
  await expect(decision.cancel()).rejects.toMatchObject({ name: 'RefusedError', decisionId: decision.id });
  expect(await decision.recordOutcome({ status: 'succeeded' })).toMatchObject({
    state: 'complete',
    reviewResult: 'approved',
  });
  await decision.flush();
  await remote.agent.assertHealthy();
  const { events } = await stack.ledgerView(decision.id);
  expect(events[0].payload.metadata.loopgrid_temporal.caller).toBe('support-agent');
  expect((await remote.operator.get(decision.id).exportBundle()).subarray(0, 2).toString()).toBe('PK');
});

test('a webhook finds the decision that ran by its identity', async () => {
  const store = openStore();
  await store.ask(remote.agent, { amount: 5000 });
  const { decisionId } = await store.ask(remote.agent, { amount: 25 });
  const action = { tool: store.tool, identity: store.order };
  const found = await remote.outcome.find(action);
  expect(await found.recordOutcome({ status: 'succeeded' })).toEqual({ id: decisionId, state: 'complete' });
  expect((await stack.decisions.find(action)).id).toBe(decisionId);
  expect(await remote.outcome.find({ ...action, identity: 'other' })).toBeUndefined();
});

test('the context for a review is sealed, shown as text, and carried to an edit and to a successor', async () => {
  const store = openStore();
  const reviewContext = '<b>charged twice</b>';
  const { decisionId } = await store.ask(remote.agent, { amount: 250 }, { reviewContext });
  const { cookie } = await signIn(remote.api.url, TOKENS.reviewer.token);
  const page = await fetch(`${remote.api.url}/decision?id=${decisionId}`, { headers: { cookie } });
  expect(await page.text()).toContain('&lt;b&gt;charged twice&lt;/b&gt;');
  const [{ workflowExecutionStartedEventAttributes: started }] = (await stack.handle(decisionId).fetchHistory()).events;
  expect(Buffer.from(started.input.payloads[0].data).toString()).not.toContain('charged twice');

  await review(decisionId, { approved: false, suggestedInput: { order: store.order, amount: 200 } });
  const edit = await store.guard(remote.agent).resume(decisionId);
  const stricter = store.guard(remote.agent, { policy: { ...hold, review: { approvals: 2 } } });
  const successor = await stricter.resume(edit.decisionId);
  expect(new Set([decisionId, edit.decisionId, successor.decisionId]).size).toBe(3);
  expect(await remote.operator.get(successor.decisionId).proposal()).toMatchObject({ reviewContext });
});

test('settings that are missing or wrong are named', async () => {
  await expect(connect({ env: {} })).rejects.toThrow('LOOPGRID_TEMPORAL_URL is not set');
  await expect(connect({ env: {}, url: remote.api.url })).rejects.toThrow('LOOPGRID_TEMPORAL_TOKEN is not set');
  await expect(connect({ secret: 'x' })).rejects.toThrow('no option "secret"');
  const unknown = await stack.connectRemote({ url: remote.api.url, token: 'not-a-token' });
  expect(await openStore().ask(unknown, { amount: 25 })).toMatchObject({ status: 'unavailable', lasting: 'access' });
});

describe('in an outage', () => {
  async function connectThroughProxy(url = remote.api.url) {
    const proxy = await startTcpProxy(url);
    onTestFinished(proxy.close);
    const options = { url: `http://${proxy.address}`, token: TOKENS.agent.token, timeout: '3s' };
    return { proxy, decisions: await stack.connectRemote(options) };
  }
  const awaitGrant = (store) =>
    eventually(async () => {
      const decision = await stack.decisions.find({ tool: store.tool, identity: store.order });
      expect((await decision.status()).state).toBe('executing');
    });

  test('nothing runs while the server is down, and the call runs once afterwards', async () => {
    const { proxy, decisions } = await connectThroughProxy();
    const store = openStore();
    proxy.cut();
    expect(await store.ask(decisions, { amount: 25 })).toMatchObject({ status: 'unavailable' });
    expect(store.paid).toEqual([]);
    proxy.heal();
    await eventually(async () => expect(await store.ask(decisions, { amount: 25 })).toMatchObject({ status: 'spent' }));
    expect(store.paid).toHaveLength(1);
  });

  test.each([25, 250])(
    'a grant for %s USD that comes too late runs nothing, and one caller collects it',
    async (amount) => {
      const { proxy, decisions } = await connectThroughProxy();
      const store = openStore();
      const held =
        amount > 100 && (await eventually(async () => review((await store.ask(decisions, { amount })).decisionId)));
      proxy.swallow(['answers']);
      expect(await store.ask(decisions, { amount })).toMatchObject({ status: 'unavailable' });
      await awaitGrant(store);
      proxy.heal();
      expect(await store.ask(remote.agent, { amount })).toMatchObject({ status: 'spent' });
      expect(store.paid).toEqual([]);
      const ask = () => (held ? store.guard(decisions).resume(held.id) : store.ask(decisions, { amount }));
      const results = await Promise.all([ask(), ask(), ask()]);
      expect(results.map(({ status }) => status).sort()).toEqual(['executed', 'spent', 'spent']);
      expect(store.paid).toHaveLength(1);
    },
  );

  test('a wait outlasts a restart, and a return that is reported while the server is down arrives', async () => {
    let server = await serveOn(stack);
    onTestFinished(() => server.close());
    const port = Number(new URL(server.url).port);
    const decisions = await stack.connectRemote({ url: server.url, token: TOKENS.agent.token });
    const tool = `refund.${unique()}`;
    let runs = 0;
    const refund = decisions.guard({ ...about, tool, policy: hold }, async () => {
      runs++;
      await server.close();
    });
    const waiting = refund({ amount: 250 }, { scope: 'chat-1', wait: '60s' });
    const [{ id }] = await eventually(async () => {
      expect(await stack.decisions.count({ tool, state: 'awaiting_review' })).toBe(1);
      return stack.decisions.list({ tool });
    });
    await server.close();
    await review(id);
    await sleep(1000);
    expect(runs).toBe(0);
    server = await serveOn(stack, { port });
    expect(await waiting).toMatchObject({ status: 'executed' });
    expect((await stack.decisions.get(id).status()).execution.status).toBe('running');
    server = await serveOn(stack, { port });
    expect((await decisions.get(id).flush()).execution.status).toBe('completed');
    expect(runs).toBe(1);
  });
});

test('waiting callers, runners and listeners send Temporal nothing, and the server only long polls', async () => {
  const link = await startTcpProxy(stack.temporal.address);
  const answered = [];
  const env = { ...stack.env, TEMPORAL_ADDRESS: link.address };
  const server = await serveOn({ env }, { onAnswer: ({ route }) => answered.push(route) });
  onTestFinished(() => server.close().finally(link.close));
  const decisions = await stack.connectRemote({ url: server.url, token: TOKENS.agent.token });
  const store = openStore();
  const { decisionId } = await store.ask(decisions, { amount: 250 });
  const before = answered.length;
  const waiting = [1, 2, 3].map(() => store.ask(decisions, { amount: 250 }, { wait: '60s' }));
  await eventually(() => expect(answered).toHaveLength(before + 3));
  const told = [];
  const loops = [
    openStore().guard(decisions).runApproved(),
    decisions.onSettled((settlement) => settlement.decisionId === decisionId && told.push(settlement)),
  ];
  await sleep(1500);
  const bytes = link.countRequestBytes();
  answered.length = 0;
  await sleep(6000);
  expect(link.countRequestBytes()).toBe(bytes);
  expect(answered.length).toBeLessThanOrEqual(3);
  await review(decisionId);
  expect((await Promise.all(waiting)).map(({ status }) => status).sort()).toEqual(['executed', 'spent', 'spent']);
  await eventually(() => expect(told).toHaveLength(1));
  await Promise.all(loops.map((loop) => loop.stop()));
});
