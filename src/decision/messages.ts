import * as z from 'zod';
import { LIMITS } from './limits.ts';
import { reachSchema } from './ownership.ts';
import {
  durationSchema,
  type Json,
  labelSchema,
  nameSchema,
  objectSchema,
  personSchema,
  shorten,
  textSchema,
} from './values.ts';
import { reviewRuleSchema, VERDICTS, type Verdict, verdictSchema } from './verdict.ts';

export const decisionIdSchema = nameSchema(200);
export const toolSchema = nameSchema(128);
/** Text for a reviewer. A long one, such as a whole conversation, is cut and does not stop the call. */
export const reviewContextSchema = z.string().transform((text) => shorten(text, LIMITS.reviewContextLength));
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
  /** `unknown` is for a run that was cut or aborted, which may have taken effect. */
  status: z.enum(['completed', 'failed', 'unknown']).default('completed'),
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
  /** The server sets it for an agent's token, whose word gives no share of a limit back. */
  fromAgent: z.boolean().optional(),
});

export const cancelSchema = z.strictObject({ messageId, by: personSchema.optional(), reason: textSchema.optional() });

/** Ends a reviewer's edit that no caller has taken up. `movedTo` is the action under which its input goes on instead. */
const closeEditSchema = z.strictObject({ messageId, reason: textSchema, movedTo: decisionIdSchema.optional() });

export const SIGNAL_SCHEMAS = {
  model_completed: modelCompletedSchema,
  policy_evaluated: verdictSchema.safeExtend({ messageId }),
  tool_requested: toolRequestedSchema,
  tool_executed: toolExecutedSchema,
  human_review: humanReviewSchema,
  outcome_observed: outcomeObservedSchema,
  cancel: cancelSchema,
  close_edit: closeEditSchema,
};

/** Where a decision stands among those of its action. */
const placeSchema = z.strictObject({
  /** The action's key: the id that its first decision has, or would have. */
  action: decisionIdSchema,
  /** The action's latest decision until this one. The database turns this one away if that is no longer so. */
  after: decisionIdSchema.optional(),
  /** How many of the action's decisions came before it. */
  number: z.int().nonnegative().default(0),
  /** The decision whose failed run this one repeats. */
  retryOf: decisionIdSchema.optional(),
  /** Set while a person's rejection or cancel stands on the action, to the rule under which it can be lifted. */
  standingNo: reviewRuleSchema.optional(),
  /** Each run of a repeatable call is an action of its own. The series finds the latest of them. */
  series: z.strictObject({ key: decisionIdSchema, number: z.int().nonnegative() }).optional(),
});

export const authorizeSchema = z.strictObject({
  tool: toolSchema,
  call,
  inputCommitment: commitmentSchema,
  /** Epoch milliseconds after which the caller will have gone, so no grant may be given. */
  notAfter: z.number(),
  /** A random id that only the caller knows. With it, the caller can collect a grant whose answer was lost. */
  attempt: nameSchema(128).optional(),
  /** What the policy says now, as a whole verdict or only its decision. */
  currentVerdict: z
    .union([verdictSchema, z.enum(VERDICTS).transform((decision) => ({ id: 'policy', decision }))])
    .optional() as z.ZodOptional<z.ZodType<Verdict>>,
  /** The name of the token that asks, if the request came through the server. */
  caller: personSchema.optional(),
  reach: reachSchema.optional(),
  /** The id of the agent that asks, which a freeze may name. */
  agentId: labelSchema(128).optional(),
  /** The caller has seen that the company's rules would answer otherwise than the decision last did. */
  recheck: z.boolean().optional(),
  /** These two are for a reviewer's edit, which has no place until a caller has judged it. */
  place: placeSchema.optional(),
  summary: textSchema.optional(),
  /** Says where the decision stands, and takes no grant. */
  checkOnly: z.boolean().optional(),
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
  /** 1 is what release 0.1.0 sends. */
  format: z.literal([1, 2]).default(1),
  id: decisionIdSchema,
  action: z.strictObject({
    tool: toolSchema.optional(),
    summary: textSchema.optional(),
    /** Whatever else the application said about the action. */
    details: objectSchema.optional(),
    inputCommitment: commitmentSchema.optional(),
    sealedInput: z.string().optional(),
    /** What else the caller knew about the call, such as its scope. */
    sealedContext: z.string().optional(),
    content,
  }),
  policy: verdictSchema.optional(),
  modelCompleted: modelCompletedSchema.optional(),
  follows: z.strictObject({ kind: z.enum(['edit', 'retry', 'successor']), id: decisionIdSchema }).optional(),
  idempotencyKey: nameSchema(200).optional(),
  /** An opaque name for a guarded call's scope and key, from which an edit's id is derived. */
  origin: nameSchema(128).optional(),
  /** Whether the guarded call had an `identity`, in which case its edits need one too. */
  hasIdentity: z.boolean().optional(),
  place: placeSchema.optional(),
  /** The proposals that reviewers edited on the way to this input. A call with one of those inputs leads here. */
  editOf: z.array(z.strictObject({ id: decisionIdSchema, inputCommitment: commitmentSchema })).optional(),
  caller: personSchema.optional(),
});

export type SignalName = keyof typeof SIGNAL_SCHEMAS;
export type SignalMessage<Name extends SignalName> = z.output<(typeof SIGNAL_SCHEMAS)[Name]>;
export type ModelCompleted = SignalMessage<'model_completed'>;
export type ToolRequested = SignalMessage<'tool_requested'>;
export type ToolExecuted = SignalMessage<'tool_executed'>;
export type HumanReview = SignalMessage<'human_review'>;
export type OutcomeObserved = SignalMessage<'outcome_observed'>;
export type AuthorizeRequest = z.output<typeof authorizeSchema>;
export type Place = z.output<typeof placeSchema>;
export type DecisionStart = z.output<typeof startSchema>;
export type About = z.input<typeof aboutSchema>;
