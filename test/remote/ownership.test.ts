import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { ExactInput } from '../../src/content/exact-input.ts';
import { ROUTES } from '../../src/server/api/routes.ts';
import { serveOn, signIn } from '../server/support.ts';
import { about, allow, approval, eventually, hold, unique, useStack } from '../support/stack.ts';
import { openStore, TOKENS, useRemote } from './support.ts';

const stack = useStack();
const remote = useRemote(stack);
const SECRET = 'planted-4417';
const DENIED = { status: 'denied', reason: 'Another caller has proposed this action', decisionId: '' };
const review = (id, more) => stack.decisions.get(id).review({ ...approval, ...more });

async function send(who, method, path, body, url = remote.api.url) {
  const headers = { authorization: `Bearer ${TOKENS[who].token}` };
  const response = await fetch(url + path, {
    method,
    headers,
    body: method === 'post' ? JSON.stringify(body) : undefined,
  });
  return { http: response.status, text: await response.text() };
}

/** A well-formed request for each route that names a decision. */
function describeRequests({ tool, order }) {
  const input = { order, amount: 250, note: SECRET };
  const judgement = { input: ExactInput.of(input).toString(), verdict: allow, identity: order };
  return {
    resumeCall: {},
    retryCall: { input, policy: allow, identity: order },
    authorize: { input },
    recordVerdict: { policy: allow },
    reportEvents: { events: [{ type: 'tool_requested', tool }] },
    review: { approved: true },
    vouchForReview: { approved: true, reviewer: 'lead@example.com' },
    recordOutcome: { outcome: { status: 'succeeded' } },
    cancel: {},
    flush: {},
    getStatus: {},
    getProposal: {},
    getTimeline: {},
    getBundle: {},
    gateAskForDecision: { about, tool, kind: 'resume', judgement },
    gateFind: { tool },
    gateDeclineEdit: { reason: 'no' },
    gateWait: { wait: 1 },
    gateReport: { name: 'tool_executed', report: { tool } },
  };
}

const STAGES = {
  held: async (id) => id,
  approved: async (id) => (await review(id)).id,
  rejected: async (id) => (await review(id, { approved: false, reason: SECRET })).id,
  async edited(id, { order }) {
    await review(id, { approved: false, suggestedInput: { order, amount: 50, note: SECRET } });
    return eventually(async () => (await remote.agent.list({ follows: id }))[0].id);
  },
};

describe.each(Object.entries(STAGES))("another token's %s decision", (_stage, advance) => {
  test('gives no input, grant or effect on any route, by either id', async () => {
    const store = openStore();
    const input = { amount: 250, note: SECRET };
    const id = await advance((await store.ask(remote.agent, input)).decisionId, store);
    const before = await stack.decisions.get(id).flush();
    expect(before.caller).toBe('support-agent');

    const requests = describeRequests(store);
    const routes = ROUTES.filter(({ path }) => path.includes(':id'));
    expect(routes.map(({ name }) => name).sort()).toEqual(Object.keys(requests).sort());
    for (const { name, method, path, roles } of routes) {
      for (const named of [id, before.coreDecisionId]) {
        const { http, text } = await send(
          'stranger',
          method,
          path.replace(':id', encodeURIComponent(named)),
          requests[name],
        );
        expect({ name, http }).toEqual({ name, http: roles.includes('agent') ? 404 : 403 });
        expect(text).not.toContain(SECRET);
      }
    }

    const { stranger } = remote;
    const { tool, order } = store;
    const stricter = store.guard(stranger, { policy: { ...hold, review: { approvals: 2 } } });
    expect(await store.ask(stranger, input)).toEqual(DENIED);
    expect(await stricter({ order, ...input }, { scope: 'chat-2', wait: '5s' })).toEqual(DENIED);
    if (before.state !== 'rejected') expect(await store.ask(stranger, { amount: 1 })).toEqual(DENIED);
    const call = { ...about, tool, scope: 'chat-1', identity: order, input: { order, ...input }, policy: allow };
    expect(JSON.parse((await send('stranger', 'post', '/v1/calls', call)).text)).toEqual(DENIED);
    for (const named of [id, before.coreDecisionId]) {
      for (const guess of [input, { amount: 1 }]) {
        const start = stranger.start({ ...about, id: named, proposedAction: { tool, input: { order, ...guess } } });
        await expect(start).rejects.toMatchObject({
          name: 'RefusedError',
          reason: 'another caller has this id; use a new one',
        });
      }
    }
    expect([await stranger.list({ tool }), await stranger.count({ tool })]).toEqual([[], 0]);
    expect(await stranger.find({ tool, identity: order })).toBeUndefined();
    const told = [];
    const listener = stranger.onSettled((settlement) => told.push(settlement), { consumer: unique() });

    expect(await stack.decisions.get(id).flush()).toEqual(before);
    expect(await remote.agent.count({ tool })).toBe(await stack.decisions.count({ tool }));
    await new Promise((resolve) => setTimeout(resolve, 500));
    await listener.stop();
    expect([store.paid, told]).toEqual([[], []]);
  });
});

test('a run is spent for another token whatever its input, and only its owner can retry it', async () => {
  const store = openStore();
  await expect(store.ask(remote.agent, { amount: 25, isDeclined: true })).rejects.toThrow('card declined');
  const { id } = await remote.agent.find({ tool: store.tool, identity: store.order });
  const input = { order: store.order, amount: 25, isDeclined: true };
  for (const guess of [input, { amount: 26 }]) {
    expect(await store.ask(remote.stranger, guess)).toMatchObject({ status: 'spent', decisionId: '' });
  }
  await expect(store.guard(remote.stranger).retry(id, input)).rejects.toThrow('There is no decision');
  // A trusted application's retry stays the token's.
  const retried = await store.guard(stack.decisions, { policy: hold }).retry(id, input);
  await review(retried.decisionId);
  expect(await store.ask(remote.stranger, input)).toMatchObject({ status: 'spent', decisionId: '' });
  await expect(remote.stranger.get(retried.decisionId).status()).rejects.toThrow('There is no decision');
  await expect(store.guard(remote.agent).resume(retried.decisionId)).rejects.toThrow('card declined');
});

test("a call whose schema varies is not handed the input of another token's same call", async () => {
  const store = openStore();
  const schema = z.object({ order: z.string(), amount: z.number(), nonce: z.string().default(unique) });
  const ask = (decisions) =>
    store.guard(decisions, { schema })({ order: store.order, amount: 250 }, { scope: 'chat-1' });
  const { decisionId } = await ask(remote.agent);
  expect(await ask(remote.agent)).toMatchObject({ status: 'pending', decisionId });
  expect(await ask(remote.stranger)).toEqual(DENIED);
});

test('two tokens that race for one order pay it once', async () => {
  const store = openStore();
  const callers = [remote.agent, remote.stranger, stack.decisions, remote.agent, remote.stranger];
  await Promise.all(
    callers.map((decisions, index) => store.ask(decisions, { amount: 25 }, { scope: `chat-${index}` })),
  );
  expect(store.paid).toHaveLength(1);
});

test("a decision stays its owner's once Temporal has forgotten it", async () => {
  const store = openStore();
  const { decisionId } = await store.ask(remote.agent, { amount: 25 });
  await remote.agent.get(decisionId).recordOutcome({ status: 'succeeded' });
  await remote.agent.get(decisionId).flush();
  const execution = { workflowId: `decision/${decisionId}` };
  await stack.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: execution });
  await eventually(() => expect(stack.handle(decisionId).describe()).rejects.toThrow(), 80_000);
  expect(await store.ask(remote.stranger, { amount: 25 })).toMatchObject({ status: 'spent', decisionId: '' });
  await expect(remote.stranger.get(decisionId).status()).rejects.toThrow('There is no decision');
  expect(await remote.agent.get(decisionId).status()).toMatchObject({ caller: 'support-agent' });
});

test("another token's rejection stands: other input is held, and the reason stays private", async () => {
  const store = openStore();
  await review((await store.ask(remote.agent, { amount: 250 })).decisionId, { approved: false, reason: SECRET });
  const { status, decisionId } = await store.ask(remote.stranger, { amount: 1 });
  expect(status).toBe('pending');
  expect(JSON.stringify(await remote.stranger.get(decisionId).status())).not.toContain(SECRET);
});

test("an agent's token cannot approve its own decision by any route", async () => {
  const store = openStore();
  const input = { amount: 250, note: SECRET };
  const { decisionId: id } = await store.ask(remote.agent, input);
  const requests = describeRequests(store);
  const at = (verb) => `/v1/decisions/${id}/${verb}`;
  const asReview = { reviewer: 'lead@example.com', approved: true };
  const tries = [
    [at('reviews'), requests.review, 403],
    [at('vouched-reviews'), requests.vouchForReview, 403],
    [at('verdict'), requests.recordVerdict, 409],
    [at('gate/report'), { name: 'human_review', report: asReview }, 400],
    [at('events'), { events: [{ type: 'human_review', ...asReview }] }, 400],
    [at('gate/ask'), { ...requests.gateAskForDecision, caller: 'lead@example.com' }, 400],
    [at('gate/ask'), requests.gateAskForDecision, 200],
    [at('authorize'), requests.authorize, 200],
    [at('resume'), { edits: [requests.retryCall] }, 200],
    [at('retry'), requests.retryCall, 200],
  ];
  for (const [path, body, expected] of tries) {
    const { http, text } = await send('agent', 'post', path, body);
    expect({ path, http }).toEqual({ path, http: expected });
    expect(text).not.toContain('"granted"');
  }
  expect(await signIn(remote.api.url, TOKENS.agent.token)).toBeUndefined();
  expect(await remote.agent.get(id).status()).toMatchObject({ state: 'awaiting_review', reviews: [] });

  // Nor by ending the held decision and asking again with a verdict of its own.
  await remote.agent.get(id).cancel();
  const again = await store.guard(remote.agent, { policy: allow })(
    { order: store.order, ...input },
    { scope: 'chat-1' },
  );
  expect([again.status, store.paid]).toEqual(['pending', []]);
});

test("a token's agents and tools limit what it proposes, and which ownerless decisions it reaches", async () => {
  const { limited } = remote;
  const store = openStore();
  const as = (decisions, id, more) => store.guard(decisions, { agent: { id }, ...more });
  const refund = (order) => [{ order, amount: 250 }, { scope: 'chat-1' }];
  const outOfReach = { status: 'denied', reason: expect.stringContaining('may not propose') };
  expect(await as(limited, 'support')(...refund(0))).toMatchObject(outOfReach);
  expect(await as(limited, 'billing_eu', { tool: 'deploy' })(...refund(0))).toMatchObject(outOfReach);
  await expect(limited.start({ ...about, proposedAction: { tool: store.tool } })).rejects.toThrow('may not propose');

  const ids = [];
  for (const agentId of ['billing_eu', 'Billing_eu', 'billing-eu']) {
    ids.push((await as(stack.decisions, agentId)(...refund(agentId))).decisionId);
    await review(ids.at(-1));
  }
  expect((await limited.list({ tool: store.tool })).map(({ id }) => id)).toEqual([ids[0]]);
  expect(await remote.stranger.count({ tool: store.tool })).toBe(3);
  await expect(limited.get(ids[1]).status()).rejects.toThrow('There is no decision');
  expect(await as(limited, 'billing_eu')(...refund('billing-eu'))).toEqual(DENIED);
  expect(await as(limited, 'billing_eu').resume(ids[0])).toMatchObject({ status: 'executed' });
});

test('a list of Dates cannot name a place outside the input', async () => {
  const input = JSON.stringify({ input: {}, dates: [['__proto__', 'polluted']] });
  const body = { about, tool: 'refund.create', scope: 'chat-1', judgement: { input, verdict: allow } };
  expect((await send('agent', 'post', '/v1/gate/ask', body)).http).toBe(400);
  expect({}).not.toHaveProperty('polluted');
});

test('the tokens file is read again when it changes, and a broken one changes nothing', async () => {
  const tokensFile = join(stack.dataDir, 'tokens.json');
  writeFileSync(tokensFile, JSON.stringify([TOKENS.agent]));
  const server = await serveOn(stack, { tokens: [TOKENS.agent], tokensFile });
  onTestFinished(server.close);
  const ask = () =>
    Promise.all(['agent', 'stranger'].map(async (who) => (await send(who, 'get', '/v1/count', {}, server.url)).http));
  expect(await ask()).toEqual([200, 401]);
  writeFileSync(tokensFile, JSON.stringify([TOKENS.stranger]));
  await eventually(async () => expect(await ask()).toEqual([401, 200]));

  const warnings = [];
  const note = ({ message }) => warnings.push(message);
  process.on('warning', note);
  onTestFinished(() => process.off('warning', note));
  writeFileSync(tokensFile, '[{"name":');
  await eventually(async () => {
    expect(await ask()).toEqual([401, 200]);
    expect(warnings).toContainEqual(expect.stringContaining('is not JSON'));
  });
});
