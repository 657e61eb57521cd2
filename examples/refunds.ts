// What the examples share: the guard's settings, and the refund itself.
import { randomInt } from 'node:crypto';
import type { GuardOptions } from 'loopgrid-temporal/remote';
import * as z from 'zod';

export const refundSchema = z.object({ order: z.number(), amount: z.number().positive() });
export type Refund = z.infer<typeof refundSchema>;

/** An order is refunded at most once, ever, so each run of an example needs a new one. */
export const request: Refund = { order: randomInt(1e9), amount: 250 };
export const prompt = `Refund ${request.amount} USD for order ${request.order}`;

export const refundGuard: GuardOptions<Refund> = {
  type: 'customer_refund',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'support-script' },
  context: { prompt_version: 'support-v1' },
  tool: 'refund.create',
  identity: ({ order }) => `order-${order}`,
  summary: ({ order, amount }) => `Refund ${amount} USD for order ${order}`,
  policy: ({ amount }) => ({
    id: 'refund-policy',
    version: '1',
    decision: amount > 100 ? 'human_approval_required' : 'auto_allowed',
  }),
};

export async function pay({ amount }: Refund): Promise<{ refunded: number }> {
  console.log(`Paid ${amount} USD`);
  return { refunded: amount };
}
