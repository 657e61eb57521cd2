import { StoredRules } from '../../client/company-rules.ts';
import type { Decisions } from '../../index.ts';
import { print } from '../output.ts';
import { ABOUT, newOrder } from './story.ts';

const RULES = `version: 1
default: allow
limits:
  - id: customer-day
    tool: credit.grant
    per: input.customer
    sum: input.amount
    max: 200
    window: 24h
    over: block
`;

export interface LimitReport {
  asked: number;
  granted: number;
  reason?: string;
}

/** Asks for five credits of 100 USD at once, with no policy, against a company limit of 200 for a customer's day. */
export async function runIntoLimit(decisions: Decisions): Promise<LimitReport> {
  await new StoredRules(decisions.session, { name: 'demo', identifiedBy: 'application' }).apply(RULES);
  const credit = decisions.guard(
    { ...ABOUT, type: 'store_credit', tool: 'credit.grant', outcome: 'none' },
    () => 'granted',
  );
  const input = { customer: newOrder(), amount: 100 };
  const results = await Promise.all([1, 2, 3, 4, 5].map((ticket) => credit(input, { scope: `ticket-${ticket}` })));
  const refusals = results.flatMap((result) => (result.status === 'executed' ? [] : result.reason));
  return { asked: results.length, granted: results.length - refusals.length, reason: refusals[0] };
}

export function printLimit({ asked, granted, reason }: LimitReport): void {
  print(
    `${asked} credits of 100 USD at once, under a company limit of 200 a day: ${granted} granted`,
    `  The others: ${reason}`,
    '',
  );
}
