import type { WorkflowExecutionInfo } from '@temporalio/client';
import { InvalidInputError } from '../decision/errors.ts';
import { ATTRIBUTES, WORKFLOW_TYPES } from '../decision/names.ts';
import { isFinal, STATES, type State } from '../decision/record.ts';
import { type Reviewer, reviewerKeys } from '../decision/review-rule.ts';
import {
  ANYONE,
  ATTENTION,
  type Attention,
  attentionTag,
  ESCALATED_TAG,
  excludedTag,
  indexedTool,
  reviewerTag,
} from '../decision/tags.ts';
import type { Link } from './link.ts';
import type { Memo } from './proposal.ts';

export interface ListFilter {
  state?: State;
  tool?: string;
  /** Decisions that call for an operator, for this reason or any. */
  attention?: Attention | 'any';
  /** Decisions that are waiting for a review that this person may give. */
  reviewer?: Pick<Reviewer, 'name' | 'groups'>;
  tag?: string;
  /** Each range includes its start and not its end. */
  startedFrom?: Date;
  startedBefore?: Date;
  deadlineFrom?: Date;
  deadlineBefore?: Date;
  closedFrom?: Date;
}

export interface DecisionRow extends Partial<Omit<Memo, 'action'>> {
  id: string;
  /** Lists trail a decision by a second or two. `status` does not. */
  state: State | 'terminated';
  startedAt: string;
  deadline?: string;
  escalated: boolean;
  attention: Attention[];
}

const { state: STATE, tool: TOOL, deadline: DEADLINE, tags: TAGS } = ATTRIBUTES;

const quoted = (text: string): string => `'${text.replace(/[\\']/g, '\\$&')}'`;
const hasAny = (tags: string[]): string => `${TAGS.name} IN (${tags.map(quoted).join(', ')})`;
const compare = (field: string, operator: string, time?: Date): string | undefined =>
  time && `${field} ${operator} '${time.toISOString()}'`;

function oneOf<Name extends string>(what: string, given: string, names: readonly Name[]): Name {
  const name = given.trim().toLowerCase().replace(/[ -]/g, '_') as Name;
  if (!names.includes(name)) throw new InvalidInputError(`${what} must be one of ${names.join(', ')}`);
  return name;
}

function attentionClause(given: string): string {
  const kind = oneOf('attention', given, [...ATTENTION, 'any']);
  const tagged = hasAny((kind === 'any' ? ATTENTION : [kind]).map(attentionTag));
  return kind === 'any' || kind === 'stuck' ? `(${tagged} OR ExecutionStatus = 'Terminated')` : tagged;
}

export function queryOf(filter: ListFilter): string {
  const { tool, attention, reviewer, tag } = filter;
  const state = reviewer ? 'awaiting_review' : filter.state && oneOf('state', filter.state, STATES);
  const types = attention ? [WORKFLOW_TYPES.decision, WORKFLOW_TYPES.late] : [WORKFLOW_TYPES.decision];
  return [
    `WorkflowType IN (${types.map(quoted).join(', ')})`,
    state && `${STATE.name} = '${state}'`,
    state && !isFinal(state) ? "ExecutionStatus = 'Running'" : "ExecutionStatus != 'Failed'",
    tool && `${TOOL.name} = ${quoted(indexedTool(tool.trim()))}`,
    tag && hasAny([tag]),
    attention && attentionClause(attention),
    reviewer && hasAny([ANYONE, ...reviewerKeys(reviewer)].map(reviewerTag)),
    reviewer && `${TAGS.name} != '${excludedTag(reviewer.name)}'`,
    compare('StartTime', '>=', filter.startedFrom),
    compare('StartTime', '<', filter.startedBefore),
    compare('CloseTime', '>=', filter.closedFrom),
    compare(DEADLINE.name, '>=', filter.deadlineFrom),
    compare(DEADLINE.name, '<', filter.deadlineBefore),
  ]
    .filter(Boolean)
    .join(' AND ');
}

function rowOf({ workflowId, status, startTime, memo, typedSearchAttributes }: WorkflowExecutionInfo): DecisionRow {
  const { action: _action, ...declared } = (memo?.decision ?? {}) as Partial<Memo>;
  const tags = typedSearchAttributes.get(TAGS) ?? [];
  const isTerminated = status.name === 'TERMINATED';
  return {
    id: workflowId.replace(/^[^/]*\//, ''),
    state: isTerminated ? 'terminated' : ((typedSearchAttributes.get(STATE) as State | undefined) ?? 'open'),
    ...declared,
    startedAt: startTime.toISOString(),
    deadline: typedSearchAttributes.get(DEADLINE)?.toISOString(),
    escalated: tags.includes(ESCALATED_TAG),
    attention: ATTENTION.filter((kind) => tags.includes(attentionTag(kind)) || (kind === 'stuck' && isTerminated)),
  };
}

async function* rowsOf(link: Link, filter: ListFilter, pageSize: number): AsyncGenerator<DecisionRow> {
  const executions = link.client.workflow.list({ query: queryOf(filter), pageSize })[Symbol.asyncIterator]();
  for (;;) {
    const next = await link.call(() => executions.next());
    if (next.done) return;
    yield rowOf(next.value);
  }
}

/**
 * Every matching decision, from Temporal's visibility store: open ones first, then the most recent. No workflow is
 * asked. Each comes once, although a reset or a late fact gives it several runs.
 */
export async function* listAll(link: Link, filter: ListFilter, pageSize = 500): AsyncGenerator<DecisionRow> {
  const seen = new Set<string>();
  for await (const row of rowsOf(link, filter, pageSize)) {
    if (!seen.has(row.id)) yield row;
    seen.add(row.id);
  }
}

export async function count(link: Link, filter: ListFilter): Promise<number> {
  const query = queryOf(filter);
  return (await link.call(() => link.client.workflow.count(query))).count;
}
