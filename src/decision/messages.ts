import * as z from 'zod';
import {
  durationSchema,
  type Json,
  labelSchema,
  nameSchema,
  objectSchema,
  personSchema,
  textSchema,
} from './values.ts';
import { VERDICTS, verdictSchema } from './verdict.ts';

export const decisionIdSchema = nameSchema(200);
export const toolSchema = nameSchema(128);
export const commitmentSchema = z.string().regex(/^hmac-sha256:[0-9a-f]{64}$/, 'expected hmac-sha256:<64 hex digits>');

const messageId = nameSchema(128).optional();
const call = nameSchema(256).optional();
/** Readable content, present only with `captureContent`. */
const content = (z.unknown() as z.ZodType<Json>).optional();
const tokenCount = z.number().nonnegative().optional();

export const modelCompletedSchema = z.strictObject({
  messageId,
  provider: nameSchema(128).optional(),
  model: nameSchema(256).optional(),
  status: z.enum(['completed', 'failed']).default('completed'),
  usage: z.strictObject({ inputTokens: tokenCount, outputTokens: tokenCount }).optional(),
  requestCommitment: commitmentSchema.optional(),
  responseCommitment: commitmentSchema.optional(),
  errorType: nameSchema(128).optional(),
  content,
});

export const toolRequestedSchema = z.strictObject({
  messageId,
  tool: toolSchema,
  call,
  inputCommitment: commitmentSchema.optional(),
  content,
});

export const toolExecutedSchema = z.strictObject({
  messageId,
  tool: toolSchema,
  call,
  status: z.enum(['completed', 'failed']).default('completed'),
  outputCommitment: commitmentSchema.optional(),
  errorType: nameSchema(128).optional(),
  errorCommitment: commitmentSchema.optional(),
  content,
});

/** The server's word on who a reviewer is. It counts only once the worker has checked the signature. */
export const attestationSchema = z.object({
  identifiedBy: nameSchema(64),
  issuer: nameSchema(512).optional(),
  groups: z.array(personSchema).max(100).optional(),
  signature: z.string().max(200),
});

// Unknown fields are dropped, not refused: a review is the application's assertion whatever else it claims.
export const humanReviewSchema = z.object({
  messageId,
  reviewer: personSchema,
  approved: z.boolean(),
  reason: textSchema.optional(),
  suggestion: z.strictObject({ inputCommitment: commitmentSchema, sealedInput: z.string() }).optional(),
  attestation: attestationSchema.optional().catch(undefined),
});

export const outcomeObservedSchema = z.strictObject({
  messageId,
  observer: personSchema,
  outcome: z.looseObject({ status: labelSchema(128) }),
});

export const cancelSchema = z.strictObject({ messageId, by: personSchema.optional(), reason: textSchema.optional() });

export const SIGNAL_SCHEMAS = {
  model_completed: modelCompletedSchema,
  policy_evaluated: verdictSchema.safeExtend({ messageId }),
  tool_requested: toolRequestedSchema,
  tool_executed: toolExecutedSchema,
  human_review: humanReviewSchema,
  outcome_observed: outcomeObservedSchema,
  cancel: cancelSchema,
};

export const authorizeSchema = z.strictObject({
  tool: toolSchema,
  call,
  inputCommitment: commitmentSchema,
  /** Epoch milliseconds after which the caller will have gone, so no grant may be given. */
  notAfter: z.number(),
  /** What the policy says now. The first verdict stays on record, but a stricter one withholds the grant. */
  currentVerdict: z.enum(VERDICTS).optional(),
  /** The model turn that led to this attempt, recorded ahead of the grant. */
  model: modelCompletedSchema.optional(),
  content,
});

export const deadlinesSchema = z.strictObject({
  open: durationSchema.optional(),
  awaiting_review: durationSchema.optional(),
  authorized: durationSchema.optional(),
  executing: durationSchema.optional(),
  uncertain: durationSchema.optional(),
  awaiting_outcome: durationSchema.optional(),
});

const filledObjectSchema = objectSchema.refine((object) => Object.keys(object).length > 0, 'must not be empty');

/** What the application declares about a decision. */
export const aboutSchema = z.strictObject({
  type: nameSchema(120),
  service: nameSchema(120).optional(),
  agent: z.looseObject({ id: labelSchema(128) }),
  authority: filledObjectSchema,
  model: z.looseObject({ name: nameSchema(256) }),
  context: filledObjectSchema,
  metadata: objectSchema.optional(),
  requestedBy: personSchema.optional(),
  outcome: z.enum(['expected', 'none']).optional(),
  deadlines: deadlinesSchema.optional(),
});

export const startSchema = aboutSchema.extend({
  format: z.literal(1).default(1),
  id: decisionIdSchema,
  action: z.strictObject({
    tool: toolSchema.optional(),
    summary: textSchema.optional(),
    /** Whatever else the application said about the action. */
    details: objectSchema.optional(),
    inputCommitment: commitmentSchema.optional(),
    sealedInput: z.string().optional(),
    content,
  }),
  policy: verdictSchema.optional(),
  modelCompleted: modelCompletedSchema.optional(),
  follows: z.strictObject({ kind: z.enum(['edit', 'retry']), id: decisionIdSchema }).optional(),
  idempotencyKey: nameSchema(200).optional(),
  /** An opaque name for a guarded call's scope and key, from which an edit's id is derived. */
  origin: nameSchema(128).optional(),
});

export type SignalName = keyof typeof SIGNAL_SCHEMAS;
export type SignalMessage<Name extends SignalName> = z.output<(typeof SIGNAL_SCHEMAS)[Name]>;
export type ModelCompleted = SignalMessage<'model_completed'>;
export type ToolRequested = SignalMessage<'tool_requested'>;
export type ToolExecuted = SignalMessage<'tool_executed'>;
export type HumanReview = SignalMessage<'human_review'>;
export type OutcomeObserved = SignalMessage<'outcome_observed'>;
export type AuthorizeRequest = z.output<typeof authorizeSchema>;
export type DecisionStart = z.output<typeof startSchema>;
export type About = z.input<typeof aboutSchema>;
