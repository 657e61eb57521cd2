import { UnavailableError } from '../decision/errors.ts';
import type { ReviewRule, Verdict } from '../decision/verdict.ts';
import { mergeReviewRules } from './merge-review-rules.ts';

const REASON = 'A person rejected or stopped an earlier proposal for this action';

/** The verdict for a proposal while a person's no stands on its action: whatever the policy allows, a person must too. */
export function holdUnderRule(verdict: Verdict, rule: ReviewRule | undefined): Verdict {
  if (!rule || verdict.decision === 'blocked') return verdict;
  const rules = [verdict.review ?? [], Object.keys(rule).length > 0 ? rule : []].flat();
  const reason = verdict.decision === 'auto_allowed' ? REASON : (verdict.reason ?? REASON);
  try {
    return { ...verdict, decision: 'human_approval_required', reason, review: mergeReviewRules(rules) };
  } catch (error) {
    throw new UnavailableError((error as Error).message);
  }
}
