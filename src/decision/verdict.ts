import * as z from 'zod';
import {
  type Duration,
  durationSchema,
  type Json,
  labelSchema,
  objectSchema,
  personSchema,
  textSchema,
} from './values.ts';

export const VERDICTS = ['auto_allowed', 'human_approval_required', 'blocked'] as const;

export interface Stage {
  /** People, or groups as `group:<name>`. Anyone may review when it is left out. */
  reviewers?: string[];
  /** How many distinct people must approve. @default 1 */
  approvals?: number;
  /** After this long without an answer, these people are told and may review too. */
  escalation?: { after: Duration; to: string[] };
}

export interface ReviewRule extends Stage {
  /** In place of `reviewers` and `approvals`. They go in order, and nobody counts in two. */
  stages?: Stage[];
  /** For the whole review. @default '7 days' */
  deadline?: Duration;
  /** Only people whom the server has identified count, even if the rule names nobody. */
  identified?: boolean;
}

/** What a policy says about an action. It needs an `id`, a `version`, or both. All of it is recorded as given. */
export interface Verdict {
  id?: string;
  version?: string;
  decision: (typeof VERDICTS)[number];
  reason?: string;
  review?: ReviewRule;
  details?: Record<string, Json>;
}

/** A limit that a call would pass. `total` is what it had counted before the call. */
export interface PassedLimit {
  id: string;
  max: string;
  window?: string;
  total: string;
}

/** A decision's own verdict. Only a worker can add `rules`: `verdictSchema` refuses it from any caller. */
export interface JoinedVerdict extends Verdict {
  /** The company's rules that judged the call, the ids that matched, and the caller's own verdict. */
  rules?: { digest: string; matched: string[]; limits: PassedLimit[]; policy?: Verdict };
}

export interface PolicyContext {
  tool: string;
  /** Aborts when the policy's time is up or the caller has gone. */
  signal: AbortSignal;
}

export type Policy<Input = unknown> = (input: Input, context: PolicyContext) => Verdict | Promise<Verdict>;

/** A policy could not reach a verdict. Its message is shown to the caller; any other error's is withheld. */
export class PolicyUnavailableError extends Error {
  override name = 'PolicyUnavailableError';
}

const peopleSchema = z.array(personSchema).min(1).max(50);

export const MOST_STAGES = 20;

const stageSchema = z.strictObject({
  reviewers: peopleSchema.optional(),
  approvals: z.int().min(1).max(10).optional(),
  escalation: z.strictObject({ after: durationSchema, to: peopleSchema }).optional(),
});

export const reviewRuleSchema = stageSchema
  .extend({
    stages: z.array(stageSchema).min(1).max(MOST_STAGES).optional(),
    deadline: durationSchema.optional(),
    identified: z.boolean().optional(),
  })
  .refine(({ stages, reviewers, approvals }) => !stages || !(reviewers || approvals), {
    path: ['stages'],
    message: 'with stages, each stage has its own reviewers and approvals',
  });

export const verdictSchema = z
  .strictObject({
    id: labelSchema(128).optional(),
    version: labelSchema(128).optional(),
    decision: z
      .string()
      .trim()
      .toLowerCase()
      .overwrite((decision) => (decision === 'block' ? 'blocked' : decision))
      .pipe(z.enum(VERDICTS)),
    reason: textSchema.optional(),
    review: reviewRuleSchema.optional(),
    details: objectSchema.optional(),
  })
  .refine(({ id, version }) => id !== undefined || version !== undefined, 'a verdict needs an id or a version')
  .refine(({ decision, review }) => !review || decision !== 'auto_allowed', {
    path: ['review'],
    message: 'a review rule has no effect on an auto_allowed verdict',
  });
