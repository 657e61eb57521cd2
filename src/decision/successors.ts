/** A decision never changes, so every change to an action is a successor. This table says when there is one. */

import { ALREADY_RAN, deny, type Refusal, refuseAsSpent } from './gate.ts';
import { type DecisionRecord, hasIncident, isFinal } from './record.ts';
import { findRetryKey, type ToolRun } from './runs.ts';
import type { ReviewRule } from './verdict.ts';

export interface ActionState {
  latest: DecisionRecord;
  /** How many decisions came before the latest. An edit that never heard that it had joined does not know that itself. */
  latestNumber?: number;
  /** The action's most recent run, if it has had one, and that run's decision. */
  ran?: { run: ToolRun; record: DecisionRecord };
  /** Set while a person's no stands on the action, to the rule under which a successor must be approved. */
  standingNo?: ReviewRule;
}

export interface Asking {
  /** Whether a decision proposes exactly the input that is asked for. */
  hasSameInput(record: DecisionRecord): boolean;
  isBlocked: boolean;
  /** The decision whose run the caller wants repeated. */
  retryOf?: string;
}

export type NextStep =
  /** The latest decision is live, and answers for itself. */
  | { do: 'ask' }
  /** The latest decision's ending is the answer. */
  | { do: 'tell_ending' }
  | { do: 'follow_edit' }
  | { do: 'refuse'; refusal: Refusal; about: DecisionRecord }
  | { do: 'open_successor'; retry?: { of: string; idempotencyKey?: string } };

export const NOTHING_TO_RETRY = 'Only an action that ran and failed can be retried';

/** It has neither ended nor run. */
export function isWaiting({ state, execution }: DecisionRecord): boolean {
  return !isFinal(state) && !execution;
}

export function isSuperseded(record: DecisionRecord): boolean {
  return hasIncident(record, 'superseded');
}

export function chooseNextStep({ latest, ran }: ActionState, asking: Asking): NextStep {
  const isLive = isWaiting(latest);
  // A retry that waits, or that a stricter rule superseded, goes on as a retry whoever asks for it.
  const goesOn = isLive || isSuperseded(latest);
  const retryOf = asking.retryOf ?? (goesOn ? latest.memory.place?.retryOf : undefined);
  const refuse = (refusal: Refusal, about: DecisionRecord): NextStep => ({ do: 'refuse', refusal, about });

  // The attempt that made the claim may be coming back for a grant whose answer was lost.
  if (latest.id === ran?.record.id && (isLive || latest.state === 'executing')) return { do: 'ask' };
  if (ran) {
    if (!asking.hasSameInput(ran.record)) return refuse(deny(ALREADY_RAN), ran.record);
    if (retryOf !== ran.record.id) return refuse(refuseAsSpent(ran.run.execution), ran.record);
    if (!findRetryKey(ran.run)) return refuse(explainNoRetry(ran.run), ran.record);
  } else if (asking.retryOf) {
    return refuse(deny(NOTHING_TO_RETRY), latest);
  }
  if (isLive) return { do: 'ask' };
  if (latest.edited) return { do: 'follow_edit' };
  const endingStands = latest.state === 'rejected' || (latest.state === 'blocked' && asking.isBlocked);
  if (endingStands && !latest.execution && asking.hasSameInput(latest)) return { do: 'tell_ending' };
  return { do: 'open_successor', retry: ran && planRetry(ran) };
}

export function planRetry({ run, record }: NonNullable<ActionState['ran']>): { of: string; idempotencyKey?: string } {
  return { of: record.id, idempotencyKey: findRetryKey(run) === 'same' ? record.memory.idempotencyKey : undefined };
}

function explainNoRetry({ execution, effect }: ToolRun): Refusal {
  if (execution === 'failed' || (effect?.wasEverOther && !effect.isFailed && execution !== 'completed')) {
    return deny('An outcome says that the action may have taken effect, so it cannot be retried');
  }
  return refuseAsSpent(execution);
}

/** What a person last said about a decision: an approval, or a no with the rule under which it can be lifted. */
export interface LastWord {
  at: number;
  no?: ReviewRule;
}

/**
 * A terminated or reset workflow counts as a no, since someone meant to stop it. An edit does not, and nor does being
 * superseded.
 */
export function findLastWord(record: DecisionRecord): LastWord | undefined {
  const { state, edited, execution, verdict, reviews, reviewResult, incidents, startedAt, memory } = record;
  const stop = incidents.find(({ code }) => code === 'cancelled' || code === 'workflow_reset');
  const at = Date.parse(stop?.at ?? reviews.at(-1)?.at ?? startedAt);
  if ((state === 'rejected' && !edited) || ((stop || record.terminated) && !execution)) {
    return { at, no: verdict?.review ?? memory.place?.standingNo ?? {} };
  }
  return reviewResult === 'approved' ? { at } : undefined;
}

/** The rule under which a successor must be approved, if a person's no still stands after this decision. */
export function findStandingNo(record: DecisionRecord): ReviewRule | undefined {
  const word = findLastWord(record);
  return word ? word.no : record.memory.place?.standingNo;
}
