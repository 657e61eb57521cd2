import { beforeAll } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { about, byAmount, unique } from '../support/stack.ts';

const agent = (name, limits) => ({ name, role: ['agent'], token: `${name}-token-for-these-tests-only`, ...limits });

export const TOKENS = {
  ...HOLDERS,
  stranger: agent('sales-agent'),
  limited: agent('billing-agent', { agents: ['billing_*'], tools: ['refund.*'] }),
};

/** A server on the stack, and a remote client for each token. */
export function useRemote(stack, settings) {
  const api = useServer(stack, { tokens: Object.values(TOKENS), ...settings });
  const clients = { api };
  beforeAll(async () => {
    for (const [who, { token }] of Object.entries(TOKENS))
      clients[who] = await stack.connectRemote({ url: api.url, token });
  });
  return clients;
}

/** One tool that any client can guard, an order of its own, and the inputs that have been paid. */
export function openStore() {
  const tool = `refund.${unique()}`;
  const order = unique();
  const paid = [];
  const pay = (input) => {
    if (input.isDeclined) throw new Error('card declined');
    paid.push(input);
    return 'paid';
  };
  const guard = (decisions, options) =>
    decisions.guard({ ...about, tool, policy: byAmount, identity: (input) => input.order, ...options }, pay);
  const ask = (decisions, input, options) => guard(decisions)({ order, ...input }, { scope: 'chat-1', ...options });
  return { tool, order, paid, guard, ask };
}
