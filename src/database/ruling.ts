/** The one transaction in which a decision joins its action, gets its verdict and claims its grant. */

import type { Ruling, RulingRequest } from '../activities/types.ts';
import type { Keyring } from '../content/keyring.ts';
import { meetsVerdict } from '../decision/approvals.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { Verdict } from '../decision/verdict.ts';
import { claimAction, isLater, linkToPredecessors, lockAction, makeLatest } from './actions.ts';
import { lockStanding } from './changes.ts';
import { countShares } from './counters.ts';
import type { Queries } from './database.ts';
import { readDecision, writeRow } from './decisions.ts';
import { findObstacle, giveVerdict, weighCall } from './judging.ts';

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
  const { admit, claim, join } = request;
  const { keyring, taskQueue, isReset } = context;
  const place = request.record.memory.place ?? admit?.place;
  const record: DecisionRecord = { ...request.record, memory: { ...request.record.memory, place } };

  // Every transaction locks in this order: the rules, then the action, then the counters by their keys.
  const standing = await lockStanding(queries, keyring);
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

  const start = admit?.start ?? request.proposal;
  const policy = join ?? admit?.verdict;
  // An edit has no place until its caller has judged it, and the rules wait for that too.
  const wantsVerdict = policy !== undefined || (admit !== undefined && place !== undefined);
  if (!wantsVerdict && !claim) return { isReset };
  const weighing = await weighCall(queries, keyring, standing, { record, start }, { locks: true });
  const verdict = wantsVerdict ? await giveVerdict(queries, keyring, record, policy, weighing) : undefined;
  const judged = { ...record, verdict: record.verdict ?? verdict };

  // A reset run cannot know whether the run that it replaced gave a grant.
  if (!claim || isReset || !judged.verdict || verdict?.decision === 'blocked') return { isReset, verdict };
  const obstacle = findObstacle(judged, standing, weighing, claim.asker);
  if (obstacle || !mayRun(judged, claim.verdict)) return { isReset, verdict, claim: obstacle };
  const wasRefused = stored?.was_refused === 1;
  const claimed = await claimAction(queries, record, { attempt: claim.attempt, isLatest, wasRefused });
  if (claimed.status === 'claimed' && weighing) await countShares(queries, record.id, weighing);
  return { isReset, verdict, claim: claimed };
}
