import type { ReviewOptions } from '../client/decision.ts';
import type { ReviewSigner } from '../client/review-signer.ts';
import { InvalidInputError } from '../decision/errors.ts';
import type { DecisionStatus } from '../decision/record.ts';
import type { Decisions } from '../index.ts';

/** A decision's id, or a result or reply that names it. */
type Held = string | { decisionId: string };

/** A person who has signed in. Their reviews meet every check of a real one, and throw if the decision refuses them. */
export interface Reviewer {
  approve(held: Held, reason?: string): Promise<DecisionStatus>;
  reject(held: Held, reason?: string): Promise<DecisionStatus>;
  /** Rejects the call, and gives the whole input that may run instead. */
  edit(held: Held, input: unknown, reason?: string): Promise<DecisionStatus>;
}

export function createReviewer(decisions: Decisions, signer: ReviewSigner, name: string, groups?: string[]): Reviewer {
  async function review(held: Held, options: Omit<ReviewOptions, 'reviewer'>): Promise<DecisionStatus> {
    const id = typeof held === 'string' ? held : held?.decisionId;
    if (!id) throw new InvalidInputError("A review takes a decision's id, or a result that has a decisionId");
    return decisions.get(id).review({ ...options, reviewer: name }, { signer, identifiedBy: 'token', groups });
  }
  return {
    approve: (held, reason) => review(held, { approved: true, reason }),
    reject: (held, reason) => review(held, { approved: false, reason }),
    async edit(held, suggestedInput, reason) {
      if (suggestedInput === undefined) throw new InvalidInputError('An edit takes the input that may run instead');
      return review(held, { approved: false, suggestedInput, reason });
    },
  };
}
