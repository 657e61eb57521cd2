import type { DecisionStatus } from './record.ts';
import { approvalsNeeded, whyReviewIsRefused } from './review-rule.ts';
import { personKey, toMilliseconds } from './values.ts';
import type { ReviewRule, Verdict } from './verdict.ts';

/**
 * Whether a decision's review, the one that it has had or still waits for, is enough for what the policy asks now.
 * A decision keeps its first verdict, so one that falls short must give way to a successor.
 */
export function meetsVerdict(status: DecisionStatus, verdict: Verdict): boolean {
  if (verdict.decision !== 'human_approval_required') return true;
  if (status.verdict?.decision !== 'human_approval_required') return false;
  const ownRuleIsEnough = isAsStrict(status.verdict.review ?? {}, verdict.review ?? {});
  return ownRuleIsEnough || (status.reviewResult === 'approved' && wouldHaveBeenApproved(status, verdict));
}

/** Whether every review that settles `rule` would also settle `other`. Groups are compared by name. */
function isAsStrict(rule: ReviewRule, other: ReviewRule): boolean {
  if ((rule.approvals ?? 1) < (other.approvals ?? 1)) return false;
  if (!other.reviewers) return true;
  if (!rule.reviewers) return false;
  const isAmong = (people: string[], accepted: string[]): boolean =>
    people.every((person) => accepted.some((entry) => personKey(entry) === personKey(person)));
  const escalatesNoSooner =
    rule.escalation &&
    other.escalation &&
    toMilliseconds(rule.escalation.after) >= toMilliseconds(other.escalation.after);
  const acceptedLater = [...other.reviewers, ...((escalatesNoSooner && other.escalation?.to) || [])];
  return isAmong(rule.reviewers, other.reviewers) && isAmong(rule.escalation?.to ?? [], acceptedLater);
}

function wouldHaveBeenApproved(status: DecisionStatus, verdict: Verdict): boolean {
  const after = verdict.review?.escalation?.after;
  const escalatesAt = after === undefined ? Infinity : Date.parse(status.startedAt) + toMilliseconds(after);
  const underRule: DecisionStatus = { ...status, verdict, state: 'awaiting_review', reviews: [] };
  const counted = status.reviews.filter(({ reviewer, at, proof }) => {
    const groups = proof && JSON.parse(proof.statement).groups;
    const person = { name: reviewer, groups, authenticated: Boolean(proof) };
    return !whyReviewIsRefused({ ...underRule, escalated: Date.parse(at) >= escalatesAt }, person, true);
  });
  return counted.length >= approvalsNeeded(underRule);
}
