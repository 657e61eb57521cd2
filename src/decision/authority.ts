import { advanceExecution } from './calls.ts';
import { reviewEvent, verdictEvent } from './evidence.ts';
import { type Journal, MisplacedError } from './journal.ts';
import type { HumanReview } from './messages.ts';
import { releaseOutcomes } from './outcomes.ts';
import { isFinal, isoTime, type Review } from './record.ts';
import { allowedReviewers, approvalsNeeded, reviewStatement, whyReviewIsRefused } from './review-rule.ts';
import { findStage } from './stages.ts';
import { toMilliseconds } from './values.ts';
import type { JoinedVerdict } from './verdict.ts';

export function recordVerdict(journal: Journal, verdict: JoinedVerdict): void {
  const { record } = journal;
  if (record.verdict) throw new MisplacedError(`the decision already has a verdict, ${record.verdict.decision}`);
  if (isFinal(record.state)) throw new MisplacedError(`the decision is ${record.state}`);
  record.verdict = verdict;
  journal.write(verdictEvent(verdict));
  if (verdict.decision === 'auto_allowed') {
    permit(journal);
    return;
  }
  if (record.execution) journal.flag('unauthorized_call', `A tool ran before the verdict, ${verdict.decision}`);
  if (verdict.decision === 'blocked') {
    journal.enter('blocked');
    releaseOutcomes(journal);
    return;
  }
  const { deadline } = verdict.review ?? {};
  if (deadline) record.memory.deadlines.awaiting_review = toMilliseconds(deadline);
  journal.enter('awaiting_review');
  openStage(journal);
}

function openStage(journal: Journal): void {
  const { record } = journal;
  const { escalation } = findStage(record);
  record.escalated = false;
  record.memory.escalateAt = escalation && journal.now + toMilliseconds(escalation.after);
  journal.notify('review_wanted', allowedReviewers(record));
}

export function recordReview(journal: Journal, message: HumanReview, signatureIsValid: boolean): void {
  const { record } = journal;
  const { reviewer, approved, reason, suggestion } = message;
  const attested = signatureIsValid ? message.attestation : undefined;
  const person = { name: reviewer, groups: attested?.groups, authenticated: attested !== undefined };
  const refusal = whyReviewIsRefused(record, person, approved);
  if (refusal) throw new MisplacedError(refusal);
  if (suggestion && approved)
    throw new MisplacedError('an edit is a rejection with a suggestion, so approved must be false');
  if (suggestion && (!record.action.inputCommitment || record.execution)) {
    throw new MisplacedError('only an exact input that has not run can be edited');
  }

  const review: Review = {
    reviewer,
    approved,
    reason,
    at: isoTime(journal.now),
    identifiedBy: attested?.identifiedBy ?? 'application',
    issuer: attested?.issuer,
    proof: attested && { statement: reviewStatement(record, message, attested), signature: attested.signature },
  };
  const stage = findStage(record).number;
  record.reviews.push(review);
  if (findStage(record).number > stage) openStage(journal);
  if (approved && record.reviews.length < approvalsNeeded(record)) return;

  record.reviewResult = approved ? 'approved' : 'rejected';
  record.edited = suggestion !== undefined;
  record.memory.suggestion = suggestion;
  journal.write(reviewEvent(review, record.reviews, record.action.inputCommitment, suggestion?.inputCommitment));
  if (approved) {
    permit(journal);
  } else {
    journal.enter('rejected');
    releaseOutcomes(journal);
  }
  journal.notify('review_settled');
}

/** An action that was seen to run already has spent its one grant. */
function permit(journal: Journal): void {
  if (journal.record.execution) advanceExecution(journal);
  else journal.enter('authorized');
}
