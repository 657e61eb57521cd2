import { markUncertain, recordLostClaim } from './calls.ts';
import { reviewFacts } from './evidence.ts';
import { type Journal, MisplacedError } from './journal.ts';
import type { SignalMessage } from './messages.ts';
import { releaseOutcomes } from './outcomes.ts';
import { type DecisionRecord, isFinal } from './record.ts';
import { findStage } from './stages.ts';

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
    journal.notify('review_escalated', findStage(record).escalation?.to);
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

/** Ends a decision that can no longer run as it stands, so that a successor can take its place. */
export function supersede(journal: Journal, reason: string): void {
  endUnused(journal, 'superseded', reason, {});
}

export function closeEdit(journal: Journal, { reason, movedTo }: SignalMessage<'close_edit'>): void {
  const { state, memory } = journal.record;
  if (isFinal(state) || memory.place) throw new MisplacedError('the decision is no edit that waits to be judged');
  memory.movedTo = movedTo;
  endUnused(journal, movedTo ? 'superseded' : 'edit_declined', reason, {});
}

function runOut(journal: Journal): void {
  const { record } = journal;
  const { state } = record;
  if (state === 'executing') {
    markUncertain(journal, 'The tool started and no return was reported, so it may or may not have run');
  } else if (record.memory.hasLostClaim) {
    recordLostClaim(journal);
  } else if (state === 'uncertain' || state === 'awaiting_outcome') {
    journal.flag('outcome_overdue', `No outcome was reported while ${state}`);
    journal.enter('unconfirmed');
    journal.notify('outcome_overdue');
  } else {
    endUnused(journal, 'expired', `The deadline passed while ${state}, and no grant was taken`, {});
    journal.notify('decision_expired');
  }
}

type Ending = 'expired' | 'cancelled' | 'superseded' | 'edit_declined';

function endUnused(journal: Journal, ending: Ending, reason: string, more: object): void {
  const { state, reviews } = journal.record;
  // Approvals short of the quorum have no event of their own.
  const approvals = state === 'awaiting_review' && reviews.length > 0 ? reviews.map(reviewFacts) : undefined;
  const facts = { state, approvals, ...more };
  if (journal.isReset) {
    journal.flag('workflow_reset', 'The workflow was reset, so whether a grant was taken is not known', facts);
    journal.enter('unconfirmed');
  } else {
    journal.flag(ending, reason, facts);
    journal.enter(ending === 'expired' ? 'expired' : 'cancelled');
  }
  releaseOutcomes(journal);
}
