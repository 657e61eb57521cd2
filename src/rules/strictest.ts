import { InvalidInputError } from '../decision/errors.ts';
import { type JsonObject, objectSchema } from '../decision/values.ts';
import {
  type Policy,
  type PolicyContext,
  PolicyUnavailableError,
  type Verdict,
  verdictSchema,
} from '../decision/verdict.ts';
import { mergeReviewRules } from './merge-review-rules.ts';

/** Empty until the policy has answered or failed. */
interface Answer {
  verdict?: Verdict;
  failure?: { error: unknown };
}

function checked(verdict: unknown, position: number): Verdict {
  const result = verdictSchema.safeParse(verdict);
  if (result.success) return result.data;
  const field = result.error.issues[0]?.path[0];
  const hint = field ? `: check its ${String(field)}` : '';
  throw new PolicyUnavailableError(`Policy ${position} in strictest() gave no valid verdict${hint}`);
}

/** Asks all at once. A block ends the wait, so that a policy which hangs cannot turn a refusal into an outage. */
async function askAll<Input>(policies: Policy<Input>[], input: Input, context: PolicyContext): Promise<Answer[]> {
  const blocked = new AbortController();
  const signal = AbortSignal.any([context.signal, blocked.signal]);
  const answers: Answer[] = policies.map(() => ({}));
  await new Promise((settle) => {
    const asked = policies.map(async (policy, index) => {
      try {
        const verdict = checked(await policy(input, { ...context, signal }), index + 1);
        answers[index] = { verdict };
        if (verdict.decision === 'blocked') settle(undefined);
      } catch (error) {
        answers[index] = { failure: { error } };
      }
    });
    Promise.all(asked).then(settle);
  });
  const soFar = [...answers];
  if (soFar.some(({ verdict, failure }) => !verdict && !failure)) blocked.abort();
  return soFar;
}

// An error's message may hold input, so only the fact of a failure is recorded.
function recordOf({ verdict, failure }: Answer): JsonObject {
  if (!verdict) return { no_verdict: failure ? 'failed' : 'stopped' };
  return objectSchema.parse(verdict);
}

/**
 * Combines policies: a block beats a failure, which beats a review, which beats an allow. The verdict takes its id,
 * version and reason from the first policy that gave the winning decision, and lists all in `details.policies`.
 *
 * @example
 * const policy = strictest(holGuard(), officeHours);
 */
export function strictest<Input>(
  ...policies: Policy<Input>[]
): (input: Input, context: PolicyContext) => Promise<Verdict> {
  if (policies.length === 0 || policies.some((policy) => typeof policy !== 'function')) {
    throw new InvalidInputError('strictest() takes one or more policies, each a function, as separate arguments');
  }
  return async (input, context) => {
    const answers = await askAll(policies, input, context);
    const verdicts = answers.flatMap(({ verdict }) => verdict ?? []);
    const block = verdicts.find(({ decision }) => decision === 'blocked');
    const failure = answers.find((answer) => answer.failure)?.failure;
    if (failure && !block) throw failure.error;

    const holds = verdicts.filter(({ decision }) => decision === 'human_approval_required');
    const { review: _ownRule, ...winner } = (block ?? holds[0] ?? verdicts[0]) as Verdict;
    const review = block ? undefined : mergeReviewRules(holds.flatMap((hold) => hold.review ?? []));
    return { ...winner, ...(review && { review }), details: { policies: answers.map(recordOf) } };
  };
}
