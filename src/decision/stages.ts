/** A review is a list of stages. One that names none has a single stage. */

import type { DecisionStatus } from './record.ts';
import type { ReviewRule, Stage } from './verdict.ts';

/** An escalation beside `stages` serves each stage that has none of its own. */
export function listStages({ stages, reviewers, approvals, escalation }: ReviewRule = {}): Stage[] {
  return stages?.map((stage) => ({ escalation, ...stage })) ?? [{ reviewers, approvals, escalation }];
}

export function countApprovals(stages: Stage[]): number {
  return stages.reduce((sum, { approvals = 1 }) => sum + approvals, 0);
}

/** The stage whose turn it is, or the last once all are through. `number` counts from 1. */
export function findStage({ verdict, reviews }: Pick<DecisionStatus, 'verdict' | 'reviews'>): Stage & {
  number: number;
  of: number;
} {
  const stages = listStages(verdict?.review);
  const given = reviews.filter(({ approved }) => approved).length;
  const number =
    stages.findIndex((_, index) => given < countApprovals(stages.slice(0, index + 1))) + 1 || stages.length;
  return { ...stages[number - 1], number, of: stages.length };
}

/** Whether only people whom the server has identified count. An application's word cannot tell two people apart. */
export function needsIdentity(rule: ReviewRule = {}): boolean {
  const stages = listStages(rule);
  return Boolean(rule.identified) || countApprovals(stages) > 1 || stages.some(({ reviewers }) => reviewers);
}
