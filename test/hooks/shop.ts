import * as z from 'zod';
import { about, approval, byAmount, unique } from '../support/stack.ts';

export const refundSchema = z.object({ amount: z.number().positive(), currency: z.string().default('USD') });

export const refundCall = (amount, id = `call-${unique()}`) => ({ id, name: 'refund', input: { amount } });

/** A refund tool in one framework, with a scope of its own, and the amounts that it has paid. */
export function openShop(stack, driver, { observed, options, decisions = stack.agent, ...definition } = {}) {
  const scope = unique();
  const paid = [];
  const proposed = [];
  const defined = driver.define({
    name: 'refund',
    schema: refundSchema,
    async execute({ amount }) {
      paid.push(amount);
      return { refunded: amount };
    },
    ...definition,
  });
  function policy(input) {
    proposed.push(input);
    return byAmount(input);
  }
  const tool = `refund.${scope}`;
  const refund = observed
    ? driver.adapter.observeTool({ tool: 'refund.create' }, ...defined)
    : driver.adapter.guardTool(decisions, { ...about, tool, policy, ...options }, ...defined);
  const results = [];
  const onResult = (result) => results.push(result);
  const run = (turns, more) => driver.run({ tools: { refund }, turns, scope, onResult, ...more });
  return {
    tool,
    refund,
    paid,
    proposed,
    results,
    run,
    /** What the model is told of one call. */
    ask: async (amount, more) => (await run([[refundCall(amount)]], more)).seen[0],
    review: ({ decisionId }, review) => stack.decisions.get(decisionId).review({ ...approval, ...review }),
  };
}

export async function payloadsOf(stack, id, type) {
  const { events } = await stack.ledgerView(id);
  return events.filter((event) => event.event_type === type).map((event) => event.payload);
}
