/** The row of each decision: a copy of its record, and what lists find it by. */

import { type Insertable, sql } from 'kysely';
import type { Keyring } from '../content/keyring.ts';
import { listAttention } from '../decision/attention.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { type DecisionRecord, hasIncident, isFinal, isoTime } from '../decision/record.ts';
import { allowedReviewers } from '../decision/review-rule.ts';
import type { ToolRun } from '../decision/runs.ts';
import type { LookupResult } from '../decision/stored.ts';
import { personKey } from '../decision/values.ts';
import type { Queries } from './database.ts';
import { noteHold } from './settlements.ts';
import { type DecisionsTable, type Tables, toFlag } from './tables.ts';

export const ANYONE = '*';
/** Later than any date, so that every open decision sorts before every closed one. */
const OPEN_RANK = 2 ** 45;

export interface DecisionCopy {
  record: DecisionRecord;
  /** Needed only the first time. */
  start?: DecisionStart;
  taskQueue: string;
}

function isRunnable({ state, reviewResult, memory }: DecisionRecord): boolean {
  if (state === 'open') return !memory.place;
  return state === 'authorized' && (reviewResult === 'approved' || memory.editOf !== undefined);
}

function toRow(keyring: Keyring, { record, start, taskQueue }: DecisionCopy): Insertable<DecisionsTable> {
  const { id, state, action, memory } = record;
  const keys = keyring.for(id);
  const attention = listAttention(record);
  const startedAt = Date.parse(record.startedAt);
  return {
    id,
    run_id: record.runId,
    revision: memory.revision,
    action_key: memory.place?.action ?? null,
    core_id: record.coreDecisionId ?? null,
    follows_id: record.follows?.id ?? null,
    task_queue: taskQueue,
    type: record.type,
    agent_id: record.agentId,
    caller: record.caller ?? null,
    tool: action.tool ?? null,
    summary: action.summary === undefined ? null : JSON.stringify(action.summary),
    requested_by: record.requestedBy ?? null,
    state: record.terminated ? 'terminated' : state,
    started_at: startedAt,
    listed_at: startedAt + (isFinal(state) ? 0 : OPEN_RANK),
    deadline: record.deadline ? Date.parse(record.deadline) : null,
    is_open: toFlag(!isFinal(state) || record.evidence.pending > 0),
    is_escalated: toFlag(record.escalated && state === 'awaiting_review'),
    is_runnable: toFlag(isRunnable(record)),
    has_failed: toFlag(attention.includes('failed')),
    is_uncertain: toFlag(attention.includes('uncertain')),
    has_incident: toFlag(attention.includes('incident')),
    is_stuck: toFlag(attention.includes('stuck')),
    was_refused: toFlag(state === 'rejected' || hasIncident(record, 'cancelled')),
    is_failing: 0,
    sealed_record: keys.sealJson('record', record),
    sealed_start: start ? keys.sealJson('start', start) : null,
  };
}

function listReviewers(record: DecisionRecord): Tables['reviewers'][] {
  const barred = [record.requestedBy ?? [], record.reviews.map(({ reviewer }) => reviewer)].flat();
  const toRows = (entries: string[], mayReview: boolean): Tables['reviewers'][] =>
    [...new Set(entries.map(personKey))].map((entry) => ({
      decision_id: record.id,
      entry,
      may_review: toFlag(mayReview),
    }));
  return [...toRows(allowedReviewers(record) ?? [ANYONE], true), ...toRows(barred, false)];
}

/** Writes a decision's row, unless the database has a newer one. */
export async function writeRow(queries: Queries, keyring: Keyring, copy: DecisionCopy): Promise<void> {
  const { record } = copy;
  const row = toRow(keyring, copy);
  // A late run may be on another task queue, and a start never changes.
  const { id: _id, task_queue: _queue, sealed_start: _start, was_refused: _refused, ...changing } = row;
  const excluded = Object.keys(changing).map((column) => [column, sql.ref(`excluded.${column}`)]);
  const written = await queries
    .insertInto('decisions')
    .values(row)
    .onConflict((conflict) =>
      conflict
        .column('id')
        .doUpdateSet({
          ...Object.fromEntries(excluded),
          sealed_start: sql`coalesce(excluded.sealed_start, decisions.sealed_start)`,
          was_refused: sql`excluded.was_refused | decisions.was_refused`,
        })
        .whereRef('excluded.revision', '>=', 'decisions.revision'),
    )
    .returning('id')
    .executeTakeFirst();
  if (!written || record.verdict?.decision !== 'human_approval_required') return;
  await noteHold(queries, keyring, record);
  await queries.deleteFrom('reviewers').where('decision_id', '=', record.id).execute();
  if (record.state === 'awaiting_review') await queries.insertInto('reviewers').values(listReviewers(record)).execute();
}

/** By our id or Core's. The result is empty if there is no such decision. */
export async function readDecision(
  queries: Queries,
  keyring: Keyring,
  { decision, withStart }: { decision: string; withStart?: boolean },
): Promise<LookupResult> {
  const rows = await queries
    .selectFrom('decisions')
    .leftJoin('claims', 'claims.decision_id', 'decisions.id')
    .select(['id', 'sealed_record', 'run', 'attempt', 'claimed_at'])
    .$if(Boolean(withStart), (query) => query.select('sealed_start'))
    .where(({ or, eb }) => or([eb('id', '=', decision), eb('core_id', '=', decision)]))
    .execute();
  const row = rows.find(({ id }) => id === decision) ?? rows[0];
  if (!row) return {};
  const keys = keyring.for(row.id);
  const record = keys.openJson<DecisionRecord>('record', row.sealed_record);
  const run: ToolRun | undefined = row.run ? JSON.parse(row.run) : undefined;
  // The row is written just before the grant, and again a moment later. The workflow can be gone by then.
  if (run && row.attempt && !record.execution) {
    record.execution = { source: 'grant', status: run.execution, at: isoTime(row.claimed_at ?? 0) };
    record.memory.openCalls.push({ tool: record.action.tool ?? '', own: true });
  }
  return { record, run, start: row.sealed_start ? keys.openJson('start', row.sealed_start) : undefined };
}

/** Those of these decisions that no longer wait for a verdict or a review. */
export async function findSettled(queries: Queries, ids: string[]): Promise<string[]> {
  const rows = await queries
    .selectFrom('decisions')
    .select('id')
    .where('id', 'in', ids)
    .where('state', 'not in', ['open', 'awaiting_review'])
    .execute();
  return rows.map(({ id }) => id);
}
