import { LimitError } from './errors.ts';
import { factsOf, outcomeEvent, unknownReturnEvent } from './evidence.ts';
import { type Journal, MisplacedError } from './journal.ts';
import { LIMITS } from './limits.ts';
import type { OutcomeObserved } from './messages.ts';
import { isWithheld } from './permission.ts';
import { type DecisionRecord, isFinal, isoTime } from './record.ts';
import { isFailure, isSuccess, noteEffect } from './runs.ts';
import { byteSize } from './values.ts';

export function recordOutcome(journal: Journal, message: OutcomeObserved): void {
  const { state, execution, memory, evidence } = journal.record;
  if (state === 'awaiting_review' && !execution) {
    throw new MisplacedError('the decision is awaiting review, so nothing has run that could have an outcome');
  }
  if (memory.waitingOutcomes.length >= LIMITS.reservedOutcomes) {
    throw new MisplacedError(`${LIMITS.reservedOutcomes} outcomes are already waiting for the tool to return`);
  }
  const mustWait = isAheadOfReturn(journal.record) && !journal.isFormat1;
  if (mustWait && byteSize([...memory.waitingOutcomes, message]) > LIMITS.waitingOutcomeBytes) {
    const kilobytes = LIMITS.waitingOutcomeBytes / 1024;
    throw new LimitError(`the outcomes that wait for the tool to return would pass their limit of ${kilobytes} KB`);
  }
  if (memory.outcomes >= LIMITS.reservedOutcomes) journal.assertRoomFor(outcomeEvent(message));
  memory.outcomes++;
  // A failure that is reported before any run says nothing about the run that follows.
  const hasRun = execution !== undefined || memory.hasSucceeded;
  noteEffect(memory, isFailure(message.outcome.status), journal.now, hasRun && !message.fromAgent);
  if (isSuccess(message.outcome.status)) memory.hasSucceeded = true;
  memory.waitingOutcomes.push({ ...message, at: journal.now });
  evidence.waiting++;
  evidence.pending++;
  releaseOutcomes(journal);
}

function isAheadOfReturn({ state, memory }: DecisionRecord): boolean {
  return state === 'executing' || state === 'awaiting_review' || (state === 'authorized' && !memory.returnWritten);
}

/** Writes the waiting outcomes, unless they have overtaken an execution that can still be reported. */
export function releaseOutcomes(journal: Journal): void {
  const { record } = journal;
  const { state, memory, evidence } = record;
  if (isAheadOfReturn(record) || memory.waitingOutcomes.length === 0) return;

  const mayHaveRun = !isWithheld(record) && (record.execution !== undefined || memory.returnWritten || !record.verdict);
  if (mayHaveRun && record.execution && !memory.returnWritten) {
    journal.write(unknownReturnEvent(record.action.tool));
    memory.returnWritten = true;
  }
  for (const { at, ...message } of memory.waitingOutcomes.splice(0)) {
    evidence.waiting--;
    evidence.pending--;
    const draft = outcomeEvent(message);
    if (mayHaveRun || state === 'blocked' || state === 'rejected') {
      journal.write(draft, at);
      record.outcome = { status: message.outcome.status, observer: message.observer, at: isoTime(at) };
    } else {
      journal.flag('outcome_without_execution', 'An outcome was reported for an action with no grant', factsOf(draft));
    }
  }
  if (!isFinal(state)) journal.enter('complete');
}
