import { type Duration, personKey, toMilliseconds } from '../decision/values.ts';
import { PolicyUnavailableError, type ReviewRule } from '../decision/verdict.ts';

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
function mergeEscalations(rules: ReviewRule[]): ReviewRule['escalation'] {
  const escalations = rules.flatMap(({ escalation }) => escalation ?? []);
  const after = shortestFirst(escalations.map(({ after }) => after)).at(-1);
  const to = namedByAll(
    escalations.flatMap(({ to }) => to),
    rules.flatMap(({ reviewers, escalation }) => (reviewers ? [[...reviewers, ...(escalation?.to ?? [])]] : [])),
  );
  return after !== undefined && to.length > 0 ? { after, to } : undefined;
}

/** One rule, such that a review which satisfies it satisfies each of `rules`. */
export function mergeReviewRules(rules: ReviewRule[]): ReviewRule | undefined {
  if (rules.length <= 1) return rules[0];
  const lists = rules.flatMap(({ reviewers }) => (reviewers ? [reviewers] : []));
  const reviewers = lists[0] && namedByAll(lists[0], lists);
  const approvals = Math.max(...rules.map((rule) => rule.approvals ?? 1));
  const [deadline] = shortestFirst(rules.flatMap((rule) => rule.deadline ?? []));
  const escalation = mergeEscalations(rules);

  if (reviewers) {
    const everyone = new Set([...reviewers, ...(escalation?.to ?? [])].map(personKey));
    const hasGroup = [...everyone].some((name) => name.startsWith('group:'));
    if (reviewers.length === 0 || (!hasGroup && everyone.size < approvals)) {
      throw new PolicyUnavailableError(
        `The policies' review rules cannot be merged: they need ${approvals} approval(s), and have ` +
          `${reviewers.length} reviewer(s) in common. Name the same people or group in each rule`,
      );
    }
  }
  return {
    ...(reviewers && { reviewers }),
    approvals,
    ...(deadline && { deadline }),
    ...(escalation && { escalation }),
  };
}
