import type { DecisionStatus } from './record.ts';
import { approvalsNeeded, whyReviewIsRefused } from './review-rule.ts';
import { findStage, listStages, needsIdentity } from './stages.ts';
import { personKey, toMilliseconds } from './values.ts';
import type { ReviewRule, Stage, Verdict } from './verdict.ts';

/**
 * Whether a decision's review, the one that it has had or still waits for, is enough for what the policy asks now.
 * A decision keeps its first verdict, so one that falls short must give way to a successor.
 */
export function meetsVerdict(status: DecisionStatus, verdict: Verdict): boolean {
  if (verdict.decision !== 'human_approval_required') return true;
  if (status.verdict?.decision !== 'human_approval_required') return false;
  const ownRuleIsEnough = isAsStrict(status.verdict.review, verdict.review);
  return ownRuleIsEnough || (status.reviewResult === 'approved' && wouldHaveBeenApproved(status, verdict));
}

/** Whether every review that settles `rule` would also settle `other`. Groups are compared by name. */
export function isAsStrict(rule: ReviewRule | undefined, other: ReviewRule | undefined): boolean {
  if (needsIdentity(other) && !needsIdentity(rule)) return false;
  const unmet = listStages(other);
  for (const stage of listStages(rule)) if (unmet[0] && isStageAsStrict(stage, unmet[0])) unmet.shift();
  return unmet.length === 0;
}

function isStageAsStrict(stage: Stage, other: Stage): boolean {
  if ((stage.approvals ?? 1) < (other.approvals ?? 1)) return false;
  if (!other.reviewers) return true;
  if (!stage.reviewers) return false;
  const isAmong = (people: string[], accepted: string[]): boolean =>
    people.every((person) => accepted.some((entry) => personKey(entry) === personKey(person)));
  const escalatesNoSooner =
    stage.escalation &&
    other.escalation &&
    toMilliseconds(stage.escalation.after) >= toMilliseconds(other.escalation.after);
  const acceptedLater = [...other.reviewers, ...((escalatesNoSooner && other.escalation?.to) || [])];
  return isAmong(stage.reviewers, other.reviewers) && isAmong(stage.escalation?.to ?? [], acceptedLater);
}

/** Gives the same approvals again, in their order and at their times, under the other verdict. */
function wouldHaveBeenApproved(status: DecisionStatus, verdict: Verdict): boolean {
  const underRule: DecisionStatus = { ...status, verdict, state: 'awaiting_review', reviews: [] };
  let stageBeganAt = Date.parse(status.startedAt);
  for (const review of status.reviews) {
    const { reviewer, at, proof } = review;
    const { escalation, number } = findStage(underRule);
    const escalated = escalation !== undefined && Date.parse(at) >= stageBeganAt + toMilliseconds(escalation.after);
    const person = { name: reviewer, groups: proof && JSON.parse(proof.statement).groups, authenticated: !!proof };
    if (!whyReviewIsRefused({ ...underRule, escalated }, person, true)) underRule.reviews.push(review);
    if (findStage(underRule).number > number) stageBeganAt = Date.parse(at);
  }
  return underRule.reviews.length >= approvalsNeeded(underRule);
}
