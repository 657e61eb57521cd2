/** Reads what release 0.1.0 stored, which knew decisions and no actions. */

import type { DecisionStart, Place } from './messages.ts';
import type { DecisionRecord } from './record.ts';
import { isFailure, isSuccess, noteEffect } from './runs.ts';

/** That release gave a retry, or an edit under the same identity, the first decision's id with a suffix. */
export function placeInFormat1({ id, follows }: Pick<DecisionStart, 'id' | 'follows'>): Place {
  const action = follows ? id.replace(/~(edit|retry)-[0-9a-f]{16}$/, '') : id;
  return { action, number: 0, ...(follows?.kind === 'retry' && { retryOf: follows.id }) };
}

/** A workflow's result or input in the present format, whichever it has. */
export function upgradeRecord(stored: DecisionRecord): DecisionRecord {
  if ((stored.format as number) !== 1) return stored;
  const { outcome, incidents, startedAt } = stored;
  const revision = Math.max(Date.parse(startedAt), Date.parse(outcome?.at ?? startedAt));
  const memory = { ...stored.memory, place: placeInFormat1(stored), revision, signalsRead: 0, repeats: 0 };
  // Only the latest outcome was kept, so any other counts as one that was not `failed`.
  const hadOtherWord = memory.outcomes > (outcome ? 1 : 0) || incidents.some(({ code }) => code === 'repeated_call');
  if (hadOtherWord) noteEffect(memory, false, Date.parse(startedAt));
  if (outcome) noteEffect(memory, isFailure(outcome.status), Date.parse(outcome.at));
  memory.hasSucceeded = outcome && isSuccess(outcome.status);
  return { ...stored, format: 2, memory };
}
