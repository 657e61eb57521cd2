import { randomInt } from 'node:crypto';
import type { Decision, Decisions, Verdict } from '../../index.ts';
import type { Decisions as AgentClient } from '../../remote/index.ts';
import { type Refund, type SupportAgent, supportAgent } from './agent.ts';

export interface Ticket {
  title: string;
  decisionId: string;
  /** What happened, in order. */
  steps: string[];
  timesRun: number;
}

export const ABOUT = {
  type: 'customer_refund',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'], limit_usd: 100 },
  model: { provider: 'scripted', name: 'support-script' },
  context: { prompt_version: 'support-v1' },
};

export function refundPolicy({ amount }: Refund): Verdict {
  const policy = { id: 'refund-policy', version: '1' };
  if (amount > 1000) return { ...policy, decision: 'blocked', reason: 'Over 1,000 USD' };
  if (amount > 100) return { ...policy, decision: 'human_approval_required', reason: 'Over 100 USD' };
  return { ...policy, decision: 'auto_allowed', reason: 'Within 100 USD' };
}

export interface Store {
  agent: SupportAgent;
  timesPaid(order: number): number;
}

export function openStore(decisions: AgentClient): Store {
  const paid: number[] = [];
  const agent = supportAgent(
    decisions,
    {
      ...ABOUT,
      tool: 'refund.create',
      policy: refundPolicy,
      identity: ({ order }) => `order-${order}`,
      summary: ({ order, amount }) => `Refund ${amount} USD for order ${order}`,
    },
    ({ order, amount }) => {
      paid.push(order);
      return { order, refunded: amount };
    },
  );
  return { agent, timesPaid: (order) => paid.filter((id) => id === order).length };
}

/** An order is refunded at most once, ever, so each run of the demo needs new ones. */
export const newOrder = (): number => randomInt(1e8, 1e9);

export function confirmPayment(decision: Decision): Promise<unknown> {
  return decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
}

/** Takes the agent through one refund that is allowed, one that is held and approved, and one that is blocked. */
export async function* runTickets(decisions: Decisions, { agent, timesPaid }: Store): AsyncGenerator<Ticket> {
  for (const amount of [25, 250, 5000]) {
    const order = newOrder();
    const input = { order, amount };
    let result = await agent.ask(input);
    const decision = decisions.get(result.decisionId);
    const steps = [`The agent asks: ${result.status}`];
    if (result.status === 'pending') {
      await decision.review({ reviewer: 'lead@example.com', approved: true, reason: 'Duplicate charge' });
      result = await agent.resume(decision.id);
      steps.push(`A scripted reviewer approves: ${result.status}`);
    }
    if (result.status === 'unavailable') throw new Error(result.reason);
    if (result.status === 'executed') await confirmPayment(decision);
    steps.push(`The agent asks again: ${(await agent.ask(input)).status}`);
    yield {
      title: `Refund ${amount} USD`,
      decisionId: decision.id,
      steps,
      timesRun: timesPaid(order),
    };
  }
}
