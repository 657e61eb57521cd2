import { reviewFacts } from './evidence.ts';
import { type Journal, MisplacedError } from './journal.ts';
import type { SignalMessage } from './messages.ts';
import { releaseOutcomes } from './outcomes.ts';
import { type DecisionRecord, isFinal } from './record.ts';

/** When time alone will next change the decision, in epoch milliseconds. */
export function nextDeadline({ deadline, memory }: DecisionRecord): number | undefined {
  return deadline === undefined ? undefined : Math.min(Date.parse(deadline), memory.escalateAt ?? Infinity);
}

export function passTime(journal: Journal): void {
  const { record, now } = journal;
  if (record.deadline !== undefined && now >= Date.parse(record.deadline)) {
    runOut(journal);
  } else if (now >= (record.memory.escalateAt ?? Infinity)) {
    record.memory.escalateAt = undefined;
    record.escalated = true;
    journal.notify('review_escalated', record.verdict?.review?.escalation?.to);
  }
}

export function recordCancellation(journal: Journal, { by, reason }: SignalMessage<'cancel'>): void {
  const { state, execution } = journal.record;
  if (isFinal(state)) throw new MisplacedError(`the decision is already ${state}`);
  if (execution && state !== 'awaiting_review') {
    throw new MisplacedError('the action has already started, so it cannot be cancelled; record its outcome instead');
  }
  endUnused(journal, 'cancelled', `Cancelled while ${state}`, { by, reason });
}

function runOut(journal: Journal): void {
  const { record } = journal;
  const { state } = record;
  if (state === 'executing') {
    if (record.execution) record.execution.status = 'unknown';
    journal.flag('execution_uncertain', 'The tool started and no return was reported, so it may or may not have run');
    journal.enter('uncertain');
    releaseOutcomes(journal);
    if (record.state === 'uncertain') journal.notify('execution_uncertain');
  } else if (state === 'uncertain' || state === 'awaiting_outcome') {
    journal.flag('outcome_overdue', `No outcome was reported while ${state}`);
    journal.enter('unconfirmed');
    journal.notify('outcome_overdue');
  } else {
    endUnused(journal, 'expired', `The deadline passed while ${state}, and no grant was taken`, {});
    journal.notify('decision_expired');
  }
}

function endUnused(journal: Journal, ending: 'expired' | 'cancelled', reason: string, more: object): void {
  const { state, reviews } = journal.record;
  // Approvals short of the quorum have no event of their own.
  const approvals = state === 'awaiting_review' && reviews.length > 0 ? reviews.map(reviewFacts) : undefined;
  const facts = { state, approvals, ...more };
  if (journal.isReset) {
    journal.flag('workflow_reset', 'The workflow was reset, so whether a grant was taken is not known', facts);
    journal.enter('unconfirmed');
  } else {
    journal.flag(ending, reason, facts);
    journal.enter(ending);
  }
  releaseOutcomes(journal);
}
