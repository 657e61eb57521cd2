import { vi } from 'vitest';
import { about, byAmount } from './stack.ts';

/** A guarded refund, with the spy that stands for the payment provider as `.tool`. */
export function guardedRefund(decisions, options = {}, effect = ({ amount }) => ({ refunded: amount })) {
  const tool = vi.fn(effect);
  return Object.assign(decisions.guard({ ...about, tool: 'refund.create', policy: byAmount, ...options }, tool), {
    tool,
  });
}

export const codesOf = (status) => status.incidents.map(({ code }) => code);
