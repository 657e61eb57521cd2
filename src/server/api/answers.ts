import * as z from 'zod';
import { ATTENTION } from '../../decision/attention.ts';
import { STATES } from '../../decision/record.ts';
import { verdictSchema } from '../../decision/verdict.ts';
import { PROBLEM_CODES } from '../errors.ts';

const text = z.string();
const optionalText = text.optional();
const time = z.iso.datetime();
const execution = z.enum(['running', 'completed', 'failed', 'unknown']);

export const statusAnswer = z.looseObject({
  id: text,
  state: z.enum(STATES),
  terminated: z.boolean().optional(),
  type: text,
  agentId: text,
  action: z.object({ tool: optionalText, summary: optionalText, inputCommitment: optionalText }),
  requestedBy: optionalText,
  startedAt: time,
  deadline: time.optional(),
  verdict: verdictSchema
    .safeExtend({ rules: z.looseObject({ digest: text, matched: z.array(text) }).optional() })
    .optional(),
  reviews: z.array(
    z.looseObject({ reviewer: text, approved: z.boolean(), reason: optionalText, at: time, identifiedBy: text }),
  ),
  reviewResult: z.enum(['approved', 'rejected']).optional(),
  execution: z.looseObject({ status: execution }).optional(),
  outcome: z.object({ status: text, observer: text, at: time }).optional(),
  coreDecisionId: optionalText,
  evidence: z.looseObject({ written: z.int(), pending: z.int(), refused: z.int(), error: optionalText }),
  incidents: z.array(z.object({ code: text, reason: text, at: time })),
  refused: z.array(z.object({ message: text, messageId: optionalText, reason: text, at: time })),
});

const about = {
  decisionId: text.describe('After an edit, the decision that replaced the one asked for'),
  edit: z.object({ of: text, input: z.unknown() }).optional().describe("Present if a reviewer's edit was followed"),
};

export const grantAnswer = z.discriminatedUnion('status', [
  z.object({
    status: z.literal('granted'),
    input: z.unknown().describe('Run exactly this, once'),
    call: text.describe('Report the return under this name'),
    idempotencyKey: text,
    ...about,
  }),
  z.object({ status: z.literal('authorized').describe('Only with `checkOnly`. It is not a grant'), ...about }),
  z.object({ status: z.literal('pending'), reason: text, ...about }),
  z.object({ status: z.literal('denied'), reason: text, edited: z.boolean().optional(), ...about }),
  z.object({ status: z.literal('spent'), reason: text, execution, ...about }),
  z.object({
    status: z.literal('unavailable'),
    reason: text,
    needsVerdict: z
      .object({ input: z.unknown(), isEdit: z.boolean() })
      .optional()
      .describe(
        "A reviewer's edit or, with `judge`, the held input. Judge it, and ask again with an entry for it in `edits`",
      ),
    ...about,
  }),
]);

export const eventsAnswer = z.object({
  results: z.array(
    z.object({
      messageId: text,
      status: z
        .enum(['accepted', 'refused', 'queued'])
        .describe('`queued`: Temporal has it, and no worker has read it'),
      reason: optionalText,
    }),
  ),
});

export const startAnswer = z.object({ id: text });
export const outcomeAnswer = statusAnswer.pick({ id: true, state: true });

export const listAnswer = z.object({
  decisions: z.array(
    z.looseObject({
      id: text,
      state: z.enum([...STATES, 'terminated']),
      tool: optionalText,
      summary: optionalText,
      startedAt: time,
      deadline: time.optional(),
      attention: z.array(z.enum(ATTENTION)),
      cursor: text,
    }),
  ),
});

export const countAnswer = z.object({ count: z.int() });

export const proposalAnswer = z.looseObject({ id: text, input: z.unknown().optional() });

export const timelineAnswer = z.object({
  events: z.array(z.looseObject({ index: z.int(), type: text, at: time, receipt: z.looseObject({}).optional() })),
});

export const problemAnswer = z.object({ error: z.object({ code: z.enum(PROBLEM_CODES), message: text }) });
