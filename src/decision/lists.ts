/** What a list of decisions can be asked for, and what it gives. The library, the HTTP API and the database share it. */

import * as z from 'zod';
import { ATTENTION, type Attention } from './attention.ts';
import { decisionIdSchema, toolSchema } from './messages.ts';
import { STATES, type State } from './record.ts';
import { nameSchema, personSchema } from './values.ts';

export interface ListFilter {
  state?: State | 'terminated';
  tool?: string;
  type?: string;
  agentId?: string;
  taskQueue?: string;
  /** Decisions that call for an operator, for this reason or any. */
  attention?: Attention | 'any';
  /** Decisions that are waiting for a review that this person may give. */
  reviewer?: string | { name: string; groups?: string[] };
  escalated?: boolean;
  /** Decisions that are approved or edited, and wait for a caller to run them. */
  runnable?: boolean;
  /** The successors of this decision. */
  follows?: string;
  /** Each range includes its start and not its end. */
  startedFrom?: Date;
  startedBefore?: Date;
  deadlineFrom?: Date;
  deadlineBefore?: Date;
}

export interface ListOptions extends ListFilter {
  /** `recent` has open decisions first. `deadline` has the nearest first, and none that has ended. @default 'recent' */
  order?: 'recent' | 'deadline' | 'oldest';
  /** The `cursor` of the last row of the page before. */
  after?: string;
  /** @default 100 */
  limit?: number;
}

export interface DecisionRow {
  id: string;
  /** A decision that has just been allowed can take a second to show that here. `status` does not. */
  state: State | 'terminated';
  type: string;
  agentId: string;
  caller?: string;
  tool?: string;
  summary?: string;
  requestedBy?: string;
  /** The id of the decision that this one succeeds. */
  follows?: string;
  startedAt: string;
  deadline?: string;
  escalated: boolean;
  attention: Attention[];
  cursor: string;
}

/** One of these words, as people type it. */
function wordSchema<const Word extends string>(words: readonly Word[]): z.ZodType<Word, string> {
  return z
    .string()
    .transform((word) => word.trim().toLowerCase().replace(/[ -]/g, '_'))
    .pipe(z.enum(words, `must be one of ${words.join(', ')}`));
}

const time = z.union(
  [z.date(), z.iso.datetime({ offset: true }).transform((text) => new Date(text))],
  'expected a Date',
);

export const filterSchema = z.strictObject({
  state: wordSchema([...STATES, 'terminated']).optional(),
  tool: toolSchema.optional(),
  type: nameSchema(120).optional(),
  agentId: nameSchema(128).optional(),
  taskQueue: nameSchema(1000).optional(),
  attention: wordSchema([...ATTENTION, 'any']).optional(),
  reviewer: z
    .union([
      personSchema.transform((name) => ({ name, groups: undefined })),
      z.object({ name: personSchema, groups: z.array(personSchema).optional() }),
    ])
    .optional(),
  escalated: z.boolean().optional(),
  runnable: z.boolean().optional(),
  follows: decisionIdSchema.optional(),
  startedFrom: time.optional(),
  startedBefore: time.optional(),
  deadlineFrom: time.optional(),
  deadlineBefore: time.optional(),
});

export const listOptionsSchema = filterSchema.extend({
  order: z.enum(['recent', 'deadline', 'oldest']).default('recent'),
  after: z
    .string()
    .regex(/^\d{1,16}\/\P{Cc}+$/u, "expected a row's cursor")
    .optional(),
  limit: z
    .union([z.number(), z.literal(Infinity)])
    .refine((limit) => limit >= 1, 'must be 1 or more')
    .transform((limit) => Math.min(Math.ceil(limit), Number.MAX_SAFE_INTEGER))
    .default(100),
});

export type ParsedFilter = z.output<typeof filterSchema>;
export type ParsedListOptions = z.output<typeof listOptionsSchema>;

/** Reads rows, wherever they are kept. */
export interface Lists {
  list(options: ParsedListOptions): Promise<DecisionRow[]>;
  count(filter: ParsedFilter): Promise<number>;
}

const PAGE_ROWS = 500;

/** Every matching row, oldest first, a page at a time. That order never changes, so no row comes twice or is missed. */
export async function* listAll(lists: Pick<Lists, 'list'>, filter: ParsedFilter): AsyncGenerator<DecisionRow> {
  for (let after: string | undefined; ; ) {
    const page = await lists.list({ ...filter, order: 'oldest', after, limit: PAGE_ROWS });
    yield* page;
    if (page.length < PAGE_ROWS) return;
    after = page.at(-1)?.cursor;
  }
}
