/** What an operator can do about the company's rules, whether through the database or the server. */

import type { Verdict } from '../decision/verdict.ts';
import type { Freeze, FreezeRequest } from './freezes.ts';

export interface AppliedRules {
  digest: string;
  text: string;
  appliedAt: string;
  appliedBy: string;
}

export interface InForce {
  rules?: AppliedRules;
  freezes: Freeze[];
}

export interface ChangeResult {
  /** The decision that records the change in the ledger. */
  decisionId: string;
  digest?: string;
  freezes: Freeze[];
}

export interface Difference {
  decisionId: string;
  tool?: string;
  summary?: string;
  startedAt: string;
  /** They are the same if only the reviewers would differ. */
  was: Verdict['decision'];
  wouldBe: Verdict['decision'];
  reason?: string;
}

export interface Trial {
  calls: number;
  differences: Difference[];
}

/** Each change binds every grant from the moment that it resolves. */
export interface CompanyRules {
  show(): Promise<InForce>;
  try(text: string, since: Date): Promise<Trial>;
  apply(text: string): Promise<ChangeResult>;
  freeze(request: FreezeRequest): Promise<ChangeResult>;
  unfreeze(request: FreezeRequest): Promise<ChangeResult>;
}
