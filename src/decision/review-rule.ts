import type { HumanReview } from './messages.ts';
import type { DecisionStatus } from './record.ts';
import { canFillStages, countApprovals, findStage, GROUP_PREFIX, listStages, needsIdentity } from './stages.ts';
import { personKey } from './values.ts';

export interface Reviewer {
  name: string;
  groups?: string[];
  /** Whether the server vouches for the name with its signature. */
  authenticated: boolean;
}

/** The entries of a rule that would match this person. A person who calls themselves `group:x` is not that group. */
export function reviewerKeys({ name, groups = [] }: Pick<Reviewer, 'name' | 'groups'>): string[] {
  const own = personKey(name).startsWith(GROUP_PREFIX) ? [] : [personKey(name)];
  return [...own, ...groups.map((group) => GROUP_PREFIX + personKey(group))];
}

/** Who may review at present, or undefined if anyone may. */
export function allowedReviewers(status: DecisionStatus): string[] | undefined {
  const { reviewers, escalation } = findStage(status);
  return reviewers && [...reviewers, ...(status.escalated ? (escalation?.to ?? []) : [])];
}

/** In all stages together. */
export function approvalsNeeded({ verdict }: DecisionStatus): number {
  return countApprovals(listStages(verdict?.review));
}

/** Why this person's approval or rejection would be refused now, or undefined if it would count. */
export function whyReviewIsRefused(status: DecisionStatus, reviewer: Reviewer, approved: boolean): string | undefined {
  if (status.state !== 'awaiting_review') return whyNoReviewIsWanted(status);
  const isReviewer = (name?: string): boolean => name !== undefined && personKey(name) === personKey(reviewer.name);
  const allowed = allowedReviewers(status);
  if (isReviewer(status.requestedBy)) return `${reviewer.name} asked for this action and so cannot review it`;
  if (!reviewer.authenticated && needsIdentity(status.verdict?.review)) {
    return (
      `the review by ${reviewer.name} is only asserted by the application, and this decision's rule names reviewers ` +
      "or a quorum, or is the company's; review in the inbox or through the HTTP API, with a review key that the worker knows"
    );
  }
  const keys = reviewerKeys(reviewer);
  if (allowed && !allowed.some((entry) => keys.includes(personKey(entry)))) {
    const { number, of } = findStage(status);
    return `${reviewer.name} is not among this decision's reviewers${of > 1 ? ` in stage ${number} of ${of}` : ''}`;
  }
  if (approved && status.reviews.some((review) => isReviewer(review.reviewer))) {
    return `${reviewer.name} has already approved; another person must approve too`;
  }
  if (approved && isNeededLater(status, reviewer.name)) {
    return `${reviewer.name} is needed in a later stage and nobody counts in two; another person must approve this stage`;
  }
  return undefined;
}

/** Whether this person's approval now would leave the later stages with too few people, so that the review could never end. */
function isNeededLater(status: DecisionStatus, name: string): boolean {
  const later = listStages(status.verdict?.review).slice(findStage(status).number);
  const barred = [...status.reviews.map(({ reviewer }) => reviewer), status.requestedBy ?? ''];
  return !canFillStages(later, [...barred, name]) && canFillStages(later, barred);
}

function whyNoReviewIsWanted({ state, reviewResult, reviews }: DecisionStatus): string {
  if (state === 'expired') return 'the decision has expired';
  if (state === 'cancelled') return 'the decision was cancelled';
  if (reviewResult) return `the decision was already ${reviewResult} by ${reviews.at(-1)?.reviewer}`;
  if (state === 'blocked') return 'the policy blocked this action, and no review overrides that';
  return `the decision is ${state} and no policy asked for a review`;
}

/** The text that the server signs. It ties the person and their answer to one run of one decision and its input. */
export function reviewStatement(
  status: DecisionStatus,
  review: Omit<HumanReview, 'attestation'>,
  identity: Identity,
): string {
  return JSON.stringify({
    statement: 'loopgrid-temporal/review/1',
    id: status.id,
    run_id: status.runId,
    input_commitment: status.action.inputCommitment,
    reviewer: review.reviewer,
    approved: review.approved,
    reason: review.reason,
    suggested_input_commitment: review.suggestion?.inputCommitment,
    identified_by: identity.identifiedBy,
    issuer: identity.issuer,
    groups: identity.groups,
  });
}

export type Identity = Omit<NonNullable<HumanReview['attestation']>, 'signature'>;
