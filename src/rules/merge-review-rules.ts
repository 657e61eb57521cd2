import { listStages } from '../decision/stages.ts';
import { type Duration, personKey, toMilliseconds } from '../decision/values.ts';
import type { ReviewRule, Stage } from '../decision/verdict.ts';

/** The distinct candidates whom every list names. Groups match by name, since their members are not known here. */
function namedByAll(candidates: string[], lists: string[][]): string[] {
  const distinct = new Map(candidates.map((name) => [personKey(name), name]));
  return [...distinct]
    .filter(([key]) => lists.every((list) => list.some((name) => personKey(name) === key)))
    .map(([, name]) => name);
}

function shortestFirst(durations: Duration[]): Duration[] {
  return durations.toSorted((first, second) => toMilliseconds(first) - toMilliseconds(second));
}

/** Brings in, at the latest of the times, only people whom every rule accepts by then. */
function mergeEscalations(rules: Stage[]): Stage['escalation'] {
  const escalations = rules.flatMap(({ escalation }) => escalation ?? []);
  const after = shortestFirst(escalations.map(({ after }) => after)).at(-1);
  const to = namedByAll(
    escalations.flatMap(({ to }) => to),
    rules.flatMap(({ reviewers, escalation }) => (reviewers ? [[...reviewers, ...(escalation?.to ?? [])]] : [])),
  );
  return after !== undefined && to.length > 0 ? { after, to } : undefined;
}

/** One stage that settles both, unless they have too few people in common. */
function mergeStages(stages: [Stage, Stage]): Stage | undefined {
  const lists = stages.flatMap(({ reviewers }) => (reviewers ? [reviewers] : []));
  const reviewers = lists[0] && namedByAll(lists[0], lists);
  const approvals = Math.max(...stages.map((stage) => stage.approvals ?? 1));
  const escalation = mergeEscalations(stages);
  if (reviewers) {
    const everyone = new Set([...reviewers, ...(escalation?.to ?? [])].map(personKey));
    const hasGroup = [...everyone].some((name) => name.startsWith('group:'));
    if (reviewers.length === 0 || (!hasGroup && everyone.size < approvals)) return undefined;
  }
  return { ...(reviewers && { reviewers }), approvals, ...(escalation && { escalation }) };
}

/** Both lists of stages in one, each in its own order. Stages are merged where they can be. */
function interleave(stages: Stage[], others: Stage[]): Stage[] {
  const [joined, rest] = [[] as Stage[], [...stages]];
  const unmerged: Stage[] = [];
  for (const other of others) {
    const merges = rest.map((stage) => mergeStages([stage, other]));
    const at = merges.findIndex(Boolean);
    if (at === -1) unmerged.push(other);
    else joined.push(...rest.splice(0, at + 1).slice(0, at), ...unmerged.splice(0), merges[at] as Stage);
  }
  return [...joined, ...rest, ...unmerged];
}

/** One rule, such that a review which satisfies it satisfies each of `rules`. */
export function mergeReviewRules(rules: ReviewRule[]): ReviewRule | undefined {
  if (rules.length <= 1) return rules[0];
  const stages = rules.map(listStages).reduce(interleave);
  const [deadline] = shortestFirst(rules.flatMap((rule) => rule.deadline ?? []));
  return {
    ...(stages.length === 1 ? stages[0] : { stages }),
    ...(deadline && { deadline }),
    ...(rules.some(({ identified }) => identified) && { identified: true }),
  };
}
