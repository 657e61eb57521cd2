import * as z from 'zod';
import { readOr } from '../../content/describe.ts';
import { ExactInput } from '../../content/exact-input.ts';
import { filterSchema, listOptionsSchema } from '../../decision/lists.ts';
import {
  aboutSchema,
  cancelSchema,
  decisionIdSchema,
  modelCompletedSchema,
  outcomeObservedSchema,
  reviewContextSchema,
  toolExecutedSchema,
  toolSchema,
} from '../../decision/messages.ts';
import { durationSchema, labelSchema, personSchema, textSchema, toMilliseconds } from '../../decision/values.ts';
import { verdictSchema } from '../../decision/verdict.ts';
import { holGuardFieldsSchema } from '../../rules/hol-guard-verdict.ts';
import { groupsSchema } from '../credentials.ts';

export const BODY_BYTES = 2 * 1024 * 1024;
/** As many as a decision lists refusals for, so that each event of a batch gets its answer. */
export const BATCH_EVENTS = 100;

const { messageId, call, errorType } = toolExecutedSchema.shape;

function hasOnlyExactNumbers(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return typeof value !== 'object' || value === null || Object.values(value).every(hasOnlyExactNumbers);
}

/** Parsing rounds a long integer, and then what is approved and handed back to run would not be what was sent. */
export const inputSchema = z
  .unknown()
  .refine((input) => input !== undefined, 'is required')
  .refine((input) => hasOnlyExactNumbers(ExactInput.of(input).json), 'holds a number beyond ±2^53; send it as text')
  .describe("The tool's exact input: any JSON");

const valueSchema = z
  .union(
    [
      z.strictObject({
        sha256: z
          .string()
          .trim()
          .toLowerCase()
          .regex(/^[0-9a-f]{64}$/, 'expected 64 hex digits'),
      }),
      z.strictObject({ content: z.unknown().refine((content) => content !== undefined) }),
    ],
    'expected {"sha256": "<64 hex digits>"} or {"content": …}',
  )
  .describe('The SHA-256 of the canonical JSON of a value, or the value itself, which is then recorded readably')
  .optional();

const failure = { error: valueSchema, errorType: errorType.describe('It or `error` marks a failure') };

const modelTurnSchema = modelCompletedSchema
  .pick({ messageId: true, provider: true, model: true, usage: true })
  .extend({ request: valueSchema, response: valueSchema, ...failure });

const eventSchema = z.discriminatedUnion('type', [
  modelTurnSchema.extend({ type: z.literal('model_completed') }),
  z.strictObject({ type: z.literal('tool_requested'), messageId, tool: toolSchema, call, input: valueSchema }),
  z.strictObject({
    type: z.literal('tool_executed'),
    messageId,
    tool: toolSchema,
    call,
    output: valueSchema,
    uncertain: z.boolean().optional().describe('The run was cut or aborted, so whether it took effect is not known'),
    ...failure,
  }),
]);

export const eventsRequest = z.strictObject({
  events: z.array(eventSchema).min(1).max(BATCH_EVENTS),
  confirm: z.boolean().default(true).describe('With false, the answer does not wait for a worker to read the events'),
});

const verdicts = {
  policy: verdictSchema.optional().describe("The agent's own verdict"),
  holGuard: holGuardFieldsSchema.optional().describe("The decision fields of HOL Guard's answer"),
};
const captureContent = z.boolean().optional().describe('Also records the input and any `content` in readable form');
export const shortWait = durationSchema.pipe(
  z.union([z.number(), z.string()]).refine((wait) => toMilliseconds(wait) <= 60_000, 'must be 60 seconds at most'),
);
const wait = z.union([z.literal(0), shortWait], 'expected a duration of 60 seconds at most, such as "30s"').optional();

export const startRequest = aboutSchema.extend({
  id: decisionIdSchema.refine((id) => !/^\.\.?$/.test(id), 'cannot be part of a URL').optional(),
  proposedAction: z
    .looseObject({ tool: toolSchema.optional(), input: inputSchema.optional(), summary: textSchema.optional() })
    .describe('Other fields are recorded as given. Without `input` it only describes, and gives no grant'),
  ...verdicts,
  captureContent,
});

export const verdictRequest = z.strictObject({ ...verdicts, messageId });

const attempt = z
  .string()
  .regex(/^[!-~]{16,128}$/, 'expected 16 to 128 random ASCII characters')
  .optional()
  .describe('A random id. Send it again only if no answer came, to collect a grant that may have been given');

/** Past 2^53, two different numbers would arrive as the same one. */
const exactLabel = z
  .union([z.string(), z.number().refine(hasOnlyExactNumbers, 'is a number beyond ±2^53; send it as text')])
  .pipe(labelSchema(512));

export const authorizeRequest = z.strictObject({ input: inputSchema, attempt, wait, captureContent });

/** An input, and all that the agent works out from it. */
const judgedInputSchema = z.strictObject({
  input: inputSchema,
  ...verdicts,
  identity: exactLabel.optional().describe('Names the business action, across scopes'),
  summary: textSchema.optional(),
  invalid: textSchema.min(1).optional().describe("Why the input does not fit the tool's schema. It then does not run"),
});

export const grantRequest = z.strictObject({
  edits: z.array(judgedInputSchema).max(20).optional().describe('An entry for each `needsVerdict` answer so far'),
  judge: z
    .boolean()
    .optional()
    .describe('Answers `needsVerdict` for any input that you have not judged, held or edited'),
  modelTurn: modelTurnSchema.omit({ errorType: true }).optional(),
  checkOnly: z.boolean().optional().describe('Starts the decision and says where it stands, but takes no grant'),
  attempt,
  wait,
  captureContent,
});

export const retryRequest = grantRequest.extend(judgedInputSchema.shape);

export const callRequest = aboutSchema.extend({
  tool: toolSchema,
  scope: exactLabel.describe('What the call belongs to. Equal calls in one scope are one decision'),
  key: exactLabel.optional().describe('Makes a deliberate repeat a decision of its own'),
  repeatable: z.boolean().optional().describe('Once the call has run, the same call is a new decision'),
  reviewContext: reviewContextSchema.optional().describe('Text for the reviewer. It is sealed like the input'),
  ...judgedInputSchema.shape,
  ...grantRequest.shape,
});

export const findRequest = z.strictObject({ tool: toolSchema, identity: exactLabel, key: exactLabel.optional() });

export const reviewRequest = z.strictObject({
  approved: z.boolean(),
  reason: textSchema.optional(),
  suggestedInput: inputSchema.optional().describe('With a rejection: the input to run instead'),
  messageId,
});

export const vouchedReviewRequest = reviewRequest.extend({ reviewer: personSchema, groups: groupsSchema.optional() });

export const outcomeRequest = outcomeObservedSchema.omit({ fromAgent: true }).partial({ observer: true });
export const cancelRequest = cancelSchema.omit({ by: true });
export const flushRequest = z.strictObject({ timeout: shortWait.optional() });

const time = z.iso
  .datetime({ offset: true })
  .transform((text) => new Date(text))
  .optional();

const groupsQuery = z
  .string()
  .transform((text) => readOr<unknown>(text, () => JSON.parse(text)))
  .pipe(groupsSchema);

export const filterQuery = filterSchema.extend({
  mine: z.stringbool().optional().describe("Only those that wait for the caller's review"),
  reviewer: personSchema.optional().describe("Only those that wait for this person's review"),
  groups: groupsQuery.optional().describe("That person's groups, as a JSON list"),
  escalated: z.stringbool().optional(),
  runnable: z.stringbool().optional().describe('Only those that are approved or edited, and wait for a caller'),
  startedFrom: time,
  startedBefore: time,
  deadlineFrom: time,
  deadlineBefore: time,
});

export const listQuery = filterQuery.extend({
  order: listOptionsSchema.shape.order,
  after: listOptionsSchema.shape.after.describe('The `cursor` of the last row of the page before'),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  wait: shortWait.optional().describe('While the list is empty, how long to wait for its first row'),
});

export const bundleQuery = z.strictObject({ includePayloads: z.stringbool().optional() });

export type Value = z.output<typeof valueSchema>;
export type EventsRequest = z.output<typeof eventsRequest>;
export type ReportedEvent = z.output<typeof eventSchema>;
export type JudgedInput = z.output<typeof judgedInputSchema>;
export type ResumeRequest = z.output<typeof grantRequest>;
export type RetryRequest = z.output<typeof retryRequest>;
export type FilterQuery = z.output<typeof filterQuery>;
export type CallRequest = z.output<typeof callRequest>;
