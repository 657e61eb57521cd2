/** What is remembered across an action's decisions: which is the latest, and which may have run. */

import { type Selectable, sql } from 'kysely';
import type { Keyring } from '../content/keyring.ts';
import type { Claim } from '../decision/grant.ts';
import type { Place } from '../decision/messages.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { findRetryKey, findRun, type ToolRun, updateRun } from '../decision/runs.ts';
import type { Lookup, LookupResult } from '../decision/stored.ts';
import { findLastWord } from '../decision/successors.ts';
import { setSharesReturned } from './counters.ts';
import type { Queries } from './database.ts';
import { type DecisionCopy, readDecision, writeRow } from './decisions.ts';
import { countUngrantedRun, lookUpObstacle } from './judging.ts';
import { addScope } from './settlements.ts';
import type { Tables } from './tables.ts';

type Action = Selectable<Tables['actions']>;
type StoredClaim = Omit<Tables['claims'], 'run'> & { run: ToolRun };

function describeLatest(
  record: DecisionRecord,
  place: Place,
): Pick<Action, 'latest_id' | 'latest_number' | 'latest_started_at'> {
  return { latest_id: record.id, latest_number: place.number, latest_started_at: Date.parse(record.startedAt) };
}

/** Locks an action until the transaction ends. One that is new gets this decision as its latest. */
export function lockAction(queries: Queries, record: DecisionRecord, place: Place): Promise<Action> {
  return queries
    .insertInto('actions')
    .values({ key: place.action, ...describeLatest(record, place) })
    .onConflict((conflict) => conflict.column('key').doUpdateSet({ key: sql`excluded.key` }))
    .returningAll()
    .executeTakeFirstOrThrow();
}

/** Whether a decision comes after the action's latest. Those of release 0.1.0 have no number, only their time. */
export function isLater(record: DecisionRecord, place: Place, action: Action): boolean {
  if (place.number > 0 || action.latest_number > 0) return place.number > action.latest_number;
  return place.number === 0 && Date.parse(record.startedAt) > action.latest_started_at;
}

export async function makeLatest(queries: Queries, record: DecisionRecord, place: Place): Promise<void> {
  await queries.updateTable('actions').set(describeLatest(record, place)).where('key', '=', place.action).execute();
}

/** Notes what a decision means for those before it. */
export async function linkToPredecessors(queries: Queries, { series, retryOf }: Place): Promise<void> {
  if (retryOf) await queries.updateTable('decisions').set({ has_successor: 1 }).where('id', '=', retryOf).execute();
  if (!series) return;
  await queries
    .insertInto('series')
    .values(series)
    .onConflict((conflict) =>
      conflict.column('key').doUpdateSet({ number: series.number }).where('series.number', '<', series.number),
    )
    .execute();
}

/** A no stands on the whole action, whichever of its decisions it was said to, until a person approves one later. */
async function noteLastWord(queries: Queries, record: DecisionRecord): Promise<void> {
  const word = findLastWord(record);
  if (!word) return;
  // An edit that has no place yet belongs to the action of the decision that was edited.
  const edited = queries
    .selectFrom('decisions')
    .select('action_key')
    .where('id', '=', record.follows?.id ?? '');
  await queries
    .updateTable('actions')
    .set({ standing_no: word.no ? JSON.stringify(word.no) : null, last_word_at: word.at })
    .where('key', '=', record.memory.place?.action ?? edited)
    .where('last_word_at', '<=', word.at)
    .execute();
}

/** The action's claims, oldest first. */
async function readClaims(queries: Queries, actionKey: string): Promise<StoredClaim[]> {
  const claims = await queries
    .selectFrom('claims')
    .selectAll()
    .where('action_key', '=', actionKey)
    .orderBy('claimed_at')
    .execute();
  return claims.map((claim) => ({ ...claim, run: JSON.parse(claim.run) }));
}

/** The run that stands in the way of another, or else the most recent. */
function findDecidingRun(claims: StoredClaim[]): ToolRun | undefined {
  return (claims.findLast(({ run }) => !findRetryKey(run)) ?? claims.at(-1))?.run;
}

/**
 * Claims an action for one decision and attempt. This is what makes it run at most once: a claim is given only if every
 * earlier run is known to have had no effect, and only to the retry of the last. The action must be locked.
 */
export async function claimAction(
  queries: Queries,
  record: DecisionRecord,
  { attempt, isLatest, wasRefused }: { attempt: string; isLatest: boolean; wasRefused: boolean },
): Promise<Claim> {
  const place = record.memory.place as Place;
  const claims = await readClaims(queries, place.action);
  const own = claims.find(({ decision_id }) => decision_id === record.id);
  if (own?.attempt && own.attempt !== attempt) return { status: 'lost' };
  if (own && (own.run.execution !== 'running' || own.run.effect || !own.attempt)) {
    return { status: 'taken', execution: own.run.execution };
  }
  const earlier = findDecidingRun(claims.filter((claim) => claim !== own));
  if (earlier && (earlier.decisionId !== place.retryOf || !findRetryKey(earlier))) {
    return { status: 'taken', execution: earlier.execution };
  }
  if (wasRefused) return { status: 'refused' };
  if (!isLatest) return { status: 'outdated', reason: 'The action went on in another decision' };
  if (own) return { status: 'claimed' };
  const run: ToolRun = { decisionId: record.id, execution: 'running' };
  // Never before an earlier claim, whatever the clocks say, since their order tells which run is the most recent.
  const claimedAt = Math.max(record.memory.revision, (claims.at(-1)?.claimed_at ?? 0) + 1);
  await queries
    .insertInto('claims')
    .values({
      decision_id: record.id,
      action_key: place.action,
      attempt,
      run: JSON.stringify(run),
      claimed_at: claimedAt,
    })
    .execute();
  return { status: 'claimed' };
}

/**
 * Writes a decision's row, and what it says about its action: a run that was only observed, or an outcome of success,
 * takes the claim as a grant does. It also serves to read in a decision that the database has never seen.
 */
export async function saveDecision(
  queries: Queries,
  keyring: Keyring,
  copy: DecisionCopy,
): Promise<{ lostClaimAt?: number }> {
  const { record } = copy;
  const { place } = record.memory;
  if (!place) {
    await noteLastWord(queries, record);
    await writeRow(queries, keyring, copy);
    return {};
  }
  if (isLater(record, place, await lockAction(queries, record, place))) await makeLatest(queries, record, place);
  await noteLastWord(queries, record);
  await writeRow(queries, keyring, copy);
  await linkToPredecessors(queries, place);

  const own = (await readClaims(queries, place.action)).find(({ decision_id }) => decision_id === record.id);
  const result = own?.attempt && !record.execution ? { lostClaimAt: own.claimed_at } : {};
  const known = own ? updateRun(own.run, record) : findRun(record);
  const run = JSON.stringify(known);
  if (run === JSON.stringify(own?.run)) return result;
  await queries
    .insertInto('claims')
    .values({
      decision_id: record.id,
      action_key: place.action,
      attempt: record.execution?.source === 'grant' ? (record.memory.grant?.attempt ?? 'unknown') : null,
      run,
      claimed_at: record.execution ? Date.parse(record.execution.at) : record.memory.revision,
    })
    .onConflict((conflict) => conflict.column('decision_id').doUpdateSet({ run }))
    .execute();
  if (!own) await countUngrantedRun(queries, keyring, record);
  const isReturned = Boolean(known?.effect?.givesShareBack);
  if (isReturned !== Boolean(own?.run.effect?.givesShareBack)) await setSharesReturned(queries, record.id, isReturned);
  return result;
}

export async function lookUp(queries: Queries, keyring: Keyring, lookup: Lookup): Promise<LookupResult> {
  if ('decision' in lookup) return readDecision(queries, keyring, lookup);
  if ('waitingOn' in lookup) {
    await queries.transaction().execute((transaction) => addScope(transaction, lookup.waitingOn, lookup.scope));
    return {};
  }
  if ('obstacleTo' in lookup) return { obstacle: await lookUpObstacle(queries, keyring, lookup) };
  if ('series' in lookup) {
    const series = await queries
      .selectFrom('series')
      .select('number')
      .where('key', '=', lookup.series)
      .executeTakeFirst();
    return { seriesNumber: series?.number };
  }
  const action = await queries
    .selectFrom('actions')
    .select(['latest_id', 'latest_number', 'standing_no'])
    .where('key', '=', lookup.action)
    .executeTakeFirst();
  if (!action) return {};
  const { record } = await readDecision(queries, keyring, { decision: action.latest_id });
  const standingNo = action.standing_no ? JSON.parse(action.standing_no) : undefined;
  const run = findDecidingRun(await readClaims(queries, lookup.action));
  return { record, standingNo, run, latestNumber: action.latest_number };
}
