import type { DecisionStatus, IncidentCode } from './record.ts';
import { allowedReviewers } from './review-rule.ts';
import { personKey } from './values.ts';

export const ATTENTION = ['failed', 'uncertain', 'incident', 'stuck'] as const;
export type Attention = (typeof ATTENTION)[number];

/** Endings that are recorded as incidents but call for nobody, and one that has a kind of its own. */
const ROUTINE_INCIDENTS: IncidentCode[] = ['expired', 'cancelled', 'execution_uncertain'];

export const ANYONE = '*';
export const APPROVED_TAG = 'approved';
export const EDITED_TAG = 'edited';
export const ESCALATED_TAG = 'escalated';

/** Keeps a tag to one word that any visibility store matches whole and that needs no quoting in a query. */
function tagOf(kind: string, value: string): string {
  return `${kind}_${value.replace(/[^a-z0-9]/g, (character) => `_${character.charCodeAt(0).toString(16)}_`)}`;
}

export const attentionTag = (kind: Attention): string => tagOf('attention', kind);
export const reviewerTag = (entry: string): string => tagOf('reviewer', personKey(entry));
/** Marks a person who asked for the action or has approved it. */
export const excludedTag = (name: string): string => tagOf('excluded', personKey(name));

/** Why an operator should look at this decision. */
export function attentionOf(
  { execution, outcome, incidents, evidence }: DecisionStatus,
  isStuck = Boolean(evidence.error),
): Attention[] {
  const reasons: Record<Attention, boolean> = {
    failed: execution?.status === 'failed' && !outcome,
    uncertain: execution?.status === 'unknown' && !outcome,
    incident: incidents.some(({ code }) => (code === 'outcome_overdue' ? !outcome : !ROUTINE_INCIDENTS.includes(code))),
    stuck: isStuck,
  };
  return ATTENTION.filter((kind) => reasons[kind]);
}

/** What a decision can be found by in Temporal's visibility store. */
export function tagsOf(status: DecisionStatus, isStuck: boolean): string[] {
  const tags = attentionOf(status, isStuck).map(attentionTag);
  if (status.state === 'awaiting_review') {
    const excluded = [status.requestedBy ?? [], status.reviews.map(({ reviewer }) => reviewer)].flat();
    tags.push(...(allowedReviewers(status) ?? [ANYONE]).map(reviewerTag), ...excluded.map(excludedTag));
    if (status.escalated) tags.push(ESCALATED_TAG);
  }
  if (status.state === 'authorized' && status.reviewResult) tags.push(APPROVED_TAG);
  if (status.edited) tags.push(EDITED_TAG);
  return tags;
}

/** A tool's name as it is indexed. Temporal's SQL visibility cannot match a value with a backslash or a double quote. */
export function indexedTool(tool: string): string {
  return tool.replace(/[%"'\\]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}
