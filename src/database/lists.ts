import { type Expression, type ExpressionBuilder, type SqlBool, sql } from 'kysely';
import { ATTENTION, type Attention } from '../decision/attention.ts';
import type { DecisionRow, ParsedFilter, ParsedListOptions } from '../decision/lists.ts';
import type { Asker } from '../decision/ownership.ts';
import { isoTime } from '../decision/record.ts';
import { reviewerKeys } from '../decision/review-rule.ts';
import { personKey } from '../decision/values.ts';
import type { Queries } from './database.ts';
import { ANYONE } from './decisions.ts';
import { matchAsker } from './ownership.ts';
import { type Tables, toFlag } from './tables.ts';

type Builder = ExpressionBuilder<Tables, 'decisions'>;
type Condition = Expression<SqlBool>;

/** Written out, with no parameters, since only then do the databases see that an index covers them. */
const MAY_NEED_ATTENTION = sql<SqlBool>`has_failed + is_uncertain + has_incident + is_stuck + is_failing > 0`;
const ATTENTION_CONDITIONS: Record<Attention, Condition> = {
  // A failure that has been retried is the retry's business.
  failed: sql`(has_failed = 1 and has_successor = 0)`,
  uncertain: sql`is_uncertain = 1`,
  incident: sql`has_incident = 1`,
  stuck: sql`is_stuck + is_failing > 0`,
};

function matchReviewer(eb: Builder, reviewer: NonNullable<ParsedFilter['reviewer']>): Condition {
  const isListed = (entries: string[], mayReview: boolean): Condition =>
    eb.exists(
      eb
        .selectFrom('reviewers')
        .select('entry')
        .whereRef('decision_id', '=', 'decisions.id')
        .where('may_review', '=', toFlag(mayReview))
        .where('entry', 'in', entries),
    );
  return eb.and([
    isListed([ANYONE, ...reviewerKeys(reviewer)], true),
    eb.not(isListed([personKey(reviewer.name)], false)),
  ]);
}

function match(eb: Builder, filter: ParsedFilter): Condition {
  const { attention, reviewer, startedFrom, startedBefore, deadlineFrom, deadlineBefore } = filter;
  const states = [filter.state ?? [], reviewer ? 'awaiting_review' : []].flat();
  const kinds = attention === 'any' ? ATTENTION : [attention ?? []].flat();
  const conditions = [
    ...states.map((state) => eb('state', '=', sql.lit(state as Tables['decisions']['state']))),
    filter.tool && eb('tool', '=', filter.tool),
    filter.type && eb('type', '=', filter.type),
    filter.agentId && eb('agent_id', '=', filter.agentId),
    filter.taskQueue && eb('task_queue', '=', filter.taskQueue),
    filter.follows && eb('follows_id', '=', filter.follows),
    filter.escalated !== undefined && eb('is_escalated', '=', sql.lit(toFlag(filter.escalated))),
    filter.runnable !== undefined && eb('is_runnable', '=', sql.lit(toFlag(filter.runnable))),
    attention && eb.and([MAY_NEED_ATTENTION, eb.or(kinds.map((kind) => ATTENTION_CONDITIONS[kind]))]),
    reviewer && matchReviewer(eb, reviewer),
    startedFrom && eb('started_at', '>=', startedFrom.getTime()),
    startedBefore && eb('started_at', '<', startedBefore.getTime()),
    deadlineFrom && eb('deadline', '>=', deadlineFrom.getTime()),
    deadlineBefore && eb('deadline', '<', deadlineBefore.getTime()),
  ];
  return eb.and(conditions.filter((condition) => typeof condition === 'object') as Condition[]);
}

const ORDERS = {
  recent: ['listed_at', 'desc'],
  deadline: ['deadline', 'asc'],
  oldest: ['started_at', 'asc'],
} as const;

export async function listDecisions(
  queries: Queries,
  options: ParsedListOptions,
  asker: Asker = {},
): Promise<DecisionRow[]> {
  const { order, after, limit, ...filter } = options;
  const [column, direction] = ORDERS[order];
  const rows = await queries
    .selectFrom('decisions')
    .select(['id', 'state', 'type', 'agent_id', 'caller', 'tool', 'summary', 'requested_by', 'follows_id'])
    .select(['started_at', 'listed_at', 'deadline', 'is_escalated', 'has_successor'])
    .select(['has_failed', 'is_uncertain', 'has_incident', 'is_stuck', 'is_failing'])
    .where((eb) => match(eb, filter))
    .where(matchAsker(asker))
    .where(column, 'is not', null)
    .$if(after !== undefined, (query) => {
      const [, position, id] = /^(\d+)\/(.*)$/.exec(after ?? '') ?? [];
      const comparison = sql.raw(direction === 'asc' ? '>' : '<');
      return query.where(sql<SqlBool>`(${sql.ref(column)}, id) ${comparison} (${Number(position)}, ${id})`);
    })
    .orderBy(column, direction)
    .orderBy('id', direction)
    .limit(limit)
    .execute();
  return rows.map((row) => {
    const reasons: Record<Attention, unknown> = {
      failed: row.has_failed && !row.has_successor,
      uncertain: row.is_uncertain,
      incident: row.has_incident,
      stuck: row.is_stuck || row.is_failing,
    };
    return {
      id: row.id,
      state: row.state,
      type: row.type,
      agentId: row.agent_id,
      caller: row.caller ?? undefined,
      tool: row.tool ?? undefined,
      summary: row.summary === null ? undefined : JSON.parse(row.summary),
      requestedBy: row.requested_by ?? undefined,
      follows: row.follows_id ?? undefined,
      startedAt: isoTime(row.started_at),
      deadline: row.deadline ? isoTime(row.deadline) : undefined,
      escalated: row.is_escalated === 1,
      attention: ATTENTION.filter((kind) => reasons[kind]),
      cursor: `${row[column]}/${row.id}`,
    };
  });
}

export async function countDecisions(queries: Queries, filter: ParsedFilter, asker: Asker = {}): Promise<number> {
  const { count } = await queries
    .selectFrom('decisions')
    .select(({ fn }) => fn.countAll().as('count'))
    .where((eb) => match(eb, filter))
    .where(matchAsker(asker))
    .executeTakeFirstOrThrow();
  return Number(count);
}
