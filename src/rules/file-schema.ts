/** What a rules file may say. Every value arrives as the text that was typed, so no amount passes through a float. */

import Big from 'big.js';
import * as z from 'zod';
import { toolSchema } from '../decision/messages.ts';
import { canFillStages, GROUP_PREFIX, listStages } from '../decision/stages.ts';
import { durationSchema, personSchema, textSchema } from '../decision/values.ts';
import { MOST_STAGES } from '../decision/verdict.ts';

export const FILE_LIMITS = { bytes: 64 * 1024, rules: 200, limits: 50, expressionLength: 2000 } as const;

/** Editors read YAML's numbers as numbers, so the schema that they get must take both. */
const numberText = z.union([z.string(), z.number()], 'expected a number').transform((text) => String(text).trim());

function wordSchema<const Word extends string>(...words: Word[]): z.ZodType<Word, string> {
  const message = `must be one of ${words.join(', ')}`;
  return z.string(message).meta({ enum: words }).trim().toLowerCase().pipe(z.enum(words, message));
}

function listSchema(name: z.ZodString): z.ZodType<string[]> {
  const single = name.refine((text) => !/[,;]/.test(text), 'write several as a list: [first, second]');
  return z
    .union([z.string(), z.array(z.string())], 'expected a name, or a list of names')
    .transform((given) => [given].flat())
    .pipe(z.array(single).min(1).max(50));
}

const idSchema = z
  .string('is required')
  .trim()
  .toLowerCase()
  .regex(
    /^[\p{L}\p{N}][\p{L}\p{N} ._-]{0,63}$/u,
    'expected up to 64 letters, digits, spaces, dots, dashes or underscores',
  )
  .meta({ pattern: undefined });

const expressionSchema = z
  .union([z.string(), z.number(), z.boolean()], 'expected a CEL expression; put it in quotes')
  .transform((source) => String(source).trim())
  .pipe(z.string().min(1, 'must not be empty').max(FILE_LIMITS.expressionLength));

const amountSchema = numberText
  .pipe(
    z
      .string()
      .regex(/^\d{1,30}(\.\d{1,30})?$/, {
        error: 'expected digits with no comma, space or unit, as in 1000 or 0.30',
        abort: true,
      })
      .refine(
        (text) => !/^[1-9]\d{0,2}\.\d{3}$/.test(text),
        'could mean thousands; drop the point, or add a 0 at the end',
      ),
  )
  .transform((text) => new Big(text).toFixed());

const timeSchema = z
  .string()
  .trim()
  .refine((text) => durationSchema.safeParse(text).success, 'expected a number with a unit, such as 24h or 30 days')
  // A month and a minute differ only by the case of one letter in many tools.
  .refine((text) => !/\d\s*M$/.test(text), 'M could mean minutes or months; write min, or a number of days')
  .toLowerCase();

const people = listSchema(personSchema.overwrite((name) => name.replace(/^group\s*:\s*/i, GROUP_PREFIX)));

const stageSchema = z.strictObject({
  reviewers: people.optional().describe('People, or groups as group:<name>'),
  approvals: numberText
    .pipe(z.string().regex(/^([1-9]|10)$/, 'expected 1 to 10'))
    .transform(Number)
    .optional(),
  escalation: z.strictObject({ after: timeSchema, to: people }).optional(),
});

const reviewSchema = stageSchema
  .extend({ stages: z.array(stageSchema).min(1).max(MOST_STAGES).optional(), deadline: timeSchema.optional() })
  .refine(({ stages, reviewers, approvals }) => !stages || !(reviewers || approvals), {
    path: ['stages'],
    message: 'each stage has its own reviewers and approvals, so give none beside it',
  })
  .refine((review) => canFillStages(listStages(review), []), {
    message: 'it names too few people for the approvals that it needs, and nobody counts twice',
    when: ({ issues }) => issues.length === 0,
  });

const common = {
  id: idSchema,
  tool: listSchema(toolSchema.refine((glob) => !/[?[\]{}]/.test(glob), '* is the only wildcard'))
    .optional()
    .describe('Names in which * stands for any text. All tools, if left out'),
  when: expressionSchema.optional().describe('CEL, over input, tool, agent, caller and requestedBy'),
  reason: textSchema.trim().max(500).optional(),
  review: reviewSchema.optional(),
};

const ruleSchema = z
  // biome-ignore lint/suspicious/noThenProperty: it is the file's own word, and never a function
  .strictObject({ ...common, then: wordSchema('allow', 'review', 'block') })
  .refine((rule) => !rule.review || rule.then === 'review', { path: ['review'], message: 'needs "then: review"' });

const limitSchema = z
  .strictObject({
    ...common,
    per: expressionSchema.optional().describe('CEL: what is counted apart. One limit for all, if left out'),
    sum: expressionSchema.optional().describe('CEL: the amount. Calls are counted, if left out'),
    max: amountSchema,
    window: timeSchema.optional().describe('Sliding. For ever, if left out'),
    over: wordSchema('review', 'block').default('block'),
  })
  .refine((limit) => !limit.review || limit.over === 'review', { path: ['review'], message: 'needs "over: review"' });

export const rulesFileSchema = z.strictObject(
  {
    version: z.literal(['1', 1], 'must be 1').transform(Number),
    default: wordSchema('allow', 'review', 'block').default('review').describe('For a call that no rule matches'),
    rules: z.array(ruleSchema, 'expected a list').max(FILE_LIMITS.rules, `${FILE_LIMITS.rules} at most`).default([]),
    limits: z
      .array(limitSchema, 'expected a list')
      .max(FILE_LIMITS.limits, `${FILE_LIMITS.limits} at most`)
      .default([]),
  },
  { error: ({ code }) => (code === 'invalid_type' ? 'expected version, default, rules and limits' : undefined) },
);

export type RulesFile = z.output<typeof rulesFileSchema>;

/** The content of rules.schema.json. */
export function describeForEditors(): object {
  return z.toJSONSchema(rulesFileSchema, { io: 'input', target: 'draft-7' });
}
