import * as z from 'zod';
import type { Decisions, GuardOptions, Result, Runner, RunnerOptions } from '../../remote/index.ts';

const refundSchema = z.object({ order: z.number().int(), amount: z.number().positive() });

export type Refund = z.infer<typeof refundSchema>;

export interface Payment {
  order: number;
  refunded: number;
}

export interface SupportAgent {
  /** Takes a customer's request to the refund tool, and gives what the guard answered. */
  ask(request: Refund): Promise<Result<unknown>>;
  resume(decisionId: string): Promise<Result<unknown>>;
  runApproved(options: RunnerOptions<Payment>): Runner;
}

/** An agent with one guarded tool. A script stands in for its model, so that the demo needs no key and no framework. */
export function supportAgent(
  decisions: Decisions,
  options: GuardOptions<Refund>,
  pay: (refund: Refund) => Payment,
): SupportAgent {
  const refund = decisions.guard({ ...options, schema: refundSchema }, pay);
  return {
    resume: refund.resume,
    runApproved: refund.runApproved,
    ask(request) {
      const modelTurn = {
        provider: 'scripted',
        model: 'support-script',
        request: `Please refund ${request.amount} USD for order ${request.order}.`,
        response: { tool: 'refund', input: request },
      };
      return refund(request, { scope: `ticket-${request.order}`, modelTurn });
    },
  };
}
