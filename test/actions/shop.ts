import { beforeAll, expect } from 'vitest';
import * as z from 'zod';
import { HOLDERS, useServer } from '../server/support.ts';
import { about, byAmount, eventually, hold, unique, useStack } from '../support/stack.ts';

export const VIAS = ['library', 'http'];
export const TWO_OF_FINANCE = { ...hold, version: '2', review: { reviewers: ['group:finance'], approvals: 2 } };
export const PEOPLE = {
  lead: { reviewer: 'lead@example.com' },
  cfo: { reviewer: 'cfo@example.com', groups: ['finance'] },
  controller: { reviewer: 'controller@example.com', groups: ['finance'] },
};

export class ProviderDown extends Error {}
export function throwProviderDown() {
  throw new ProviderDown();
}

/** A stack, a server and a second library client, which stands for another host. */
export function useShop(stackOptions) {
  const stack = useStack(stackOptions);
  const shop = { stack, api: useServer(stack) };
  beforeAll(async () => {
    shop.otherHost = await stack.connect();
  });
  return shop;
}

/** Posts as one of the token holders. An error's status and code are in `http` and `error`. */
export async function post(url, who, path, body) {
  const headers = { authorization: `Bearer ${HOLDERS[who].token}` };
  const response = await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(body) });
  return { http: response.status, ...(await response.json()) };
}

export const toPath = (id, verb) => `/v1/decisions/${encodeURIComponent(id)}/${verb}`;

/**
 * One action: the refund of one order. It has a tool name of its own, so runners and lists see no other test's work.
 * Set `policy`, `maxAmount` (the schema's) and `effect` at any time. `runs` is what the payment provider saw.
 */
export function openOrder(shop, guardOptions = {}) {
  const name = unique();
  const review = (id, who, body) =>
    post(shop.api.url, 'voucher', toPath(id, 'vouched-reviews'), { ...PEOPLE[who], ...body });
  const order = {
    tool: `refund.${name}`,
    policy: byAmount,
    maxAmount: Number.POSITIVE_INFINITY,
    effect: () => 'paid',
    runs: [],
    input: (amount) => ({ order: name, amount }),
    amounts: () => order.runs.map(({ input }) => input.amount),
    pay(input, { decisionId, idempotencyKey }) {
      order.runs.push({ input, decisionId, idempotencyKey });
      return order.effect(order.runs.at(-1));
    },
    guard(decisions, more) {
      const schema = z.object({ order: z.string(), amount: z.number().refine((amount) => amount <= order.maxAmount) });
      const judging = { schema, policy: (input) => order.policy(input), identity: (input) => input.order };
      return decisions.guard({ ...about, tool: order.tool, ...judging, ...guardOptions, ...more }, order.pay);
    },
    /** What an honest agent sends about an input over HTTP. */
    judge: (input) => ({ input, policy: order.policy(input), identity: input.order }),
    request: (amount, more) => ({
      ...about,
      ...guardOptions,
      tool: order.tool,
      scope: unique(),
      ...order.judge(order.input(amount)),
      ...more,
    }),
    handle: (id) => shop.stack.decisions.get(id),
    status: (id) => order.handle(id).status(),
    list: (filter) => shop.stack.decisions.list({ tool: order.tool, ...filter }),
    review,
    approve: async (id, who = 'lead') => assertTaken(await review(id, who, { approved: true })),
    reject: async (id, who = 'lead') => assertTaken(await review(id, who, { approved: false })),
    edit: async (id, amount, who = 'lead') =>
      assertTaken(await review(id, who, { approved: false, suggestedInput: order.input(amount) })),
    outcome: (id, status) => order.handle(id).recordOutcome({ status }, { observer: 'billing' }),
    reach: (id, state) => eventually(async () => expect((await order.status(id)).state).toBe(state)),
    /** Reports a run that nobody asked a grant for. */
    async observe(id, input) {
      const decision = order.handle(id);
      decision.toolRequested({ tool: order.tool, call: 'seen', input });
      decision.toolExecuted({ tool: order.tool, call: 'seen', output: 'paid' });
      await decision.flush({ timeout: '60s' });
    },
    /** The listed decision that names this one as the one that it follows. */
    findSuccessor: (id) =>
      eventually(async () => {
        const statuses = await Promise.all((await order.list()).map((row) => order.status(row.id)));
        const successors = statuses.filter(({ follows }) => follows?.id === id);
        expect(successors, 'listed decisions that follow it').toHaveLength(1);
        return successors[0];
      }, 15_000),
  };
  order.library = createLibraryCaller(order, shop.stack.decisions);
  order.otherHost = createLibraryCaller(order, shop.otherHost);
  order.http = createHttpCaller(order, shop.api.url);
  return order;
}

function assertTaken(answer) {
  expect(answer.error).toBeUndefined();
}

/** Every caller has `call`, `resume` and `retry`, and answers `threw` for a run that the provider failed. */
export function createLibraryCaller(order, decisions, guardOptions) {
  const refund = order.guard(decisions, guardOptions);
  const settle = (asking) =>
    asking.catch((error) => {
      if (error instanceof ProviderDown) return { status: 'threw', decisionId: order.runs.at(-1).decisionId };
      throw error;
    });
  return {
    call: (amount, options) => settle(refund(order.input(amount), { scope: unique(), ...options })),
    resume: (id, options) => settle(refund.resume(id, options)),
    retry: (id, amount, options) => settle(refund.retry(id, order.input(amount), options)),
    runApproved: (options) => refund.runApproved({ interval: '200ms', ...options }),
  };
}

/** An honest agent in another language: it checks and judges each input itself, runs a grant once, and reports. */
export function createHttpCaller(order, url) {
  async function send(path, body) {
    const answer = await post(url, 'agent', path, body);
    if (answer.error) throw new Error(`${path.split('/').at(-1)} answered ${answer.http}: ${answer.error.message}`);
    return answer;
  }
  async function ask(path, body, edits = []) {
    const answer = await send(path, { ...body, ...(edits.length > 0 && { edits }) });
    if (!answer.needsVerdict) return answer.status === 'granted' ? runGrant(answer) : answer;
    const { input } = answer.needsVerdict;
    if (input.amount > order.maxAmount) return { ...answer, status: 'denied' };
    return { ...(await ask(path, body, [...edits, order.judge(input)])), wasAskedToJudge: true };
  }
  async function runGrant(grant) {
    const event = { type: 'tool_executed', tool: order.tool, call: grant.call };
    const report = (result) => send(toPath(grant.decisionId, 'events'), { events: [{ ...event, ...result }] });
    try {
      await order.pay(grant.input, grant);
    } catch (error) {
      if (!(error instanceof ProviderDown)) throw error;
      await report({ errorType: 'ProviderDown' });
      return { ...grant, status: 'threw' };
    }
    await report({ output: { content: 'paid' } });
    return { ...grant, status: 'executed' };
  }
  const ifItFits = async (amount, asking) =>
    amount > order.maxAmount ? { status: 'denied', decisionId: '' } : asking();
  return {
    call: (amount, options) => ifItFits(amount, () => ask('/v1/calls', order.request(amount, options))),
    resume: (id, options) => ask(toPath(id, 'resume'), { judge: true, ...options }),
    retry: (id, amount, options) =>
      ifItFits(amount, () => ask(toPath(id, 'retry'), { ...order.judge(order.input(amount)), ...options })),
  };
}

/** Asserts an answer's status, and gives its decision's id. */
export async function expectAnswer(asking, status) {
  const answer = await asking;
  expect(answer.status, answer.reason).toBe(status);
  return answer.decisionId;
}
