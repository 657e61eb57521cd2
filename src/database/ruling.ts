/** The one transaction in which a decision joins its action, gets its verdict and claims its grant. */

import type { Ruling, RulingRequest } from '../activities/types.ts';
import type { Keyring } from '../content/keyring.ts';
import { meetsVerdict } from '../decision/approvals.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { Verdict } from '../decision/verdict.ts';
import { claimAction, isLater, linkToPredecessors, lockAction, makeLatest } from './actions.ts';
import type { Queries } from './database.ts';
import { readDecision, writeRow } from './decisions.ts';

export interface RulingContext {
  keyring: Keyring;
  taskQueue: string;
  isReset: boolean;
}

/** Whether a decision with this verdict on record may run, given what the caller's policy says now. */
function mayRun(record: DecisionRecord, present: Verdict | undefined): boolean {
  const isPermitted = record.verdict?.decision === 'auto_allowed' || record.reviewResult === 'approved';
  return isPermitted && (!present || (present.decision !== 'blocked' && meetsVerdict(record, present)));
}

/** It can be repeated, since the workflow task that asked for it may fail after the commit. */
export async function rule(queries: Queries, request: RulingRequest, context: RulingContext): Promise<Ruling> {
  const { admit, claim } = request;
  const { keyring, taskQueue, isReset } = context;
  const place = request.record.memory.place ?? admit?.place;
  const record: DecisionRecord = { ...request.record, memory: { ...request.record.memory, place } };

  const action = place && (await lockAction(queries, record, place));
  const stored = await queries
    .selectFrom('decisions')
    .select(['run_id', 'action_key', 'was_refused'])
    .where('id', '=', record.id)
    .executeTakeFirst();
  let isLatest = action?.latest_id === record.id;

  if (admit) {
    if (stored && stored.run_id !== record.runId) {
      const recalled = await readDecision(queries, keyring, { decision: record.id, withStart: true });
      return { isReset, recalled: recalled as Ruling['recalled'] };
    }
    if (place && action && !isLatest && stored?.action_key !== place.action) {
      // Clients of release 0.1.0 do not say which decision they follow.
      const isNext = admit.start?.format === 1 ? isLater(record, place, action) : action.latest_id === place.after;
      if (!isNext) return { isReset, isOvertaken: true };
      await makeLatest(queries, record, place);
      isLatest = true;
    }
    await writeRow(queries, keyring, { record, start: admit.start, taskQueue });
    if (place) await linkToPredecessors(queries, place);
  }

  const verdict = admit?.verdict;
  // A reset run cannot know whether the run that it replaced gave a grant.
  if (!claim || isReset || !mayRun({ ...record, verdict: record.verdict ?? verdict }, claim.verdict))
    return { isReset, verdict };
  const standing = { attempt: claim.attempt, isLatest, wasRefused: stored?.was_refused === 1 };
  return { isReset, verdict, claim: await claimAction(queries, record, standing) };
}
