/** A review is a list of stages. One that names none has a single stage. */

import type { DecisionStatus } from './record.ts';
import { personKey } from './values.ts';
import type { ReviewRule, Stage } from './verdict.ts';

export const GROUP_PREFIX = 'group:';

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

/**
 * Whether each approval that these stages need can come from a different person, none of them `barred`. A stage that
 * is open to anyone, or to a group, is taken to have enough people, since they are not known here.
 */
export function canFillStages(stages: Stage[], barred: string[]): boolean {
  const barredKeys = new Set(barred.map(personKey));
  const seats = stages.flatMap(({ reviewers, escalation, approvals = 1 }) => {
    const people = [...(reviewers ?? []), ...(escalation?.to ?? [])].map(personKey);
    if (!reviewers || people.some((person) => person.startsWith(GROUP_PREFIX))) return [];
    return Array<string[]>(approvals).fill(people.filter((person) => !barredKeys.has(person)));
  });
  const seated = new Map<string, string[]>();
  // A person who has a seat already can take this one, if someone else can take theirs.
  const fill = (seat: string[], tried: Set<string>): boolean =>
    seat.some((person) => {
      if (tried.has(person)) return false;
      tried.add(person);
      const earlier = seated.get(person);
      if (earlier && !fill(earlier, tried)) return false;
      seated.set(person, seat);
      return true;
    });
  return seats.every((seat) => fill(seat, new Set()));
}
