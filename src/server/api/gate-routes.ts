/** The guard's `Gate`, one to one, for `loopgrid-temporal/remote`. Inputs travel as exact text, so that Dates survive. */

import * as z from 'zod';
import { ExactInput } from '../../content/exact-input.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { aboutSchema, decisionIdSchema, reviewContextSchema, toolSchema } from '../../decision/messages.ts';
import { SETTLED_AS } from '../../decision/settlements.ts';
import { nameSchema, textSchema, toMilliseconds } from '../../decision/values.ts';
import { verdictSchema } from '../../decision/verdict.ts';
import type { Withheld } from '../../guard/execution.ts';
import type { Answer, Proposal, Target } from '../../guard/gate.ts';
import { consumerSchema } from '../../guard/on-settled.ts';
import { OperatorPolicy } from '../operator-policy.ts';
import { readModelTurn } from './events.ts';
import { grantRequest, shortWait } from './requests.ts';
import { type Call, type Route, route } from './route.ts';

const exactInput = z.string().describe('The JSON text of {"input": …, "dates": [the path of each Date]}');
const label = z.string().trim().min(1);

const askRequest = grantRequest.pick({ modelTurn: true, checkOnly: true, attempt: true, captureContent: true }).extend({
  about: aboutSchema,
  tool: toolSchema,
  scope: label.optional(),
  reviewContext: reviewContextSchema.optional(),
  willWait: z.boolean().optional(),
  judgement: z.strictObject({
    input: exactInput,
    given: exactInput.optional(),
    schemaCheck: z.enum(['fit', 'none', 'varies']).optional(),
    verdict: verdictSchema.optional(),
    identity: label.optional(),
    summary: textSchema.optional(),
  }),
});

const gateAnswer = z.looseObject({
  status: z.enum(['granted', 'authorized', 'proposed', 'pending', 'denied', 'spent', 'unavailable']),
  decisionId: z.string(),
});
const noAnswer = z.strictObject({});
const deliveryName = z.object({ decisionId: decisionIdSchema, scopeKey: nameSchema(64) });

/** A grant goes without its input, which the caller has. */
function encodeAnswer(answer: Answer | Proposal | Withheld): object {
  if (answer.status === 'granted') return { ...answer, input: undefined };
  if (answer.status !== 'proposed') return answer;
  return { ...answer, input: answer.input?.toString(), given: answer.given?.toString() };
}

async function ask(call: Call<z.output<typeof askRequest>>, target: Target): Promise<object> {
  const { services, decisions, signal, id } = call;
  const { about, tool, scope, reviewContext, willWait, checkOnly, attempt, judgement: sent } = call.request;
  const input = ExactInput.parseUntrusted(sent.input);
  const given = sent.given === undefined ? undefined : ExactInput.parseUntrusted(sent.given);
  const operator = new OperatorPolicy(services.settings.policies, signal);
  const judged = await operator.judge({ policy: sent.verdict }, tool, input.value());
  if ('status' in judged) return { ...judged, decisionId: id };
  signal.throwIfAborted();
  const judgement = { ...sent, input, given, verdict: judged.verdict };
  const modelTurn = readModelTurn(call.request.modelTurn);
  const request = { about, tool, target, judgement, scope, reviewContext, modelTurn, willWait, checkOnly, attempt };
  return encodeAnswer(await decisions.gate.ask(request));
}

export const GATE_ROUTES: Route[] = [
  route({
    name: 'gateAskForCall',
    method: 'post',
    path: '/v1/gate/ask',
    summary: 'Ask once for the grant of a call that the caller has judged',
    roles: ['agent'],
    request: askRequest.extend({ scope: label, key: z.string().optional(), repeatable: z.boolean().optional() }),
    answer: gateAnswer,
    handle(call) {
      const { scope, key, repeatable, judgement } = call.request;
      if (repeatable && judgement.identity) throw new InvalidInputError('repeatable: the call has an identity');
      return ask(call, { kind: 'call', scope, key, repeatable });
    },
  }),
  route({
    name: 'gateAskForDecision',
    method: 'post',
    path: '/v1/decisions/:id/gate/ask',
    summary: 'Ask once to resume or retry a decision whose input the caller has judged',
    roles: ['agent'],
    request: askRequest.extend({ kind: z.enum(['resume', 'retry']) }),
    answer: gateAnswer,
    handle: (call) => ask(call, { kind: call.request.kind, decisionId: call.id }),
  }),
  route({
    name: 'gateFind',
    method: 'post',
    path: '/v1/decisions/:id/gate/find',
    summary: 'Open what a decision proposes, for its caller to judge',
    roles: ['agent'],
    request: z.strictObject({ tool: toolSchema }),
    answer: gateAnswer,
    handle: async ({ decisions, id, request }) => encodeAnswer(await decisions.gate.find(id, request.tool)),
  }),
  route({
    name: 'gateDeclineEdit',
    method: 'post',
    path: '/v1/decisions/:id/gate/decline-edit',
    summary: "End a reviewer's edit that the caller's schema does not pass",
    roles: ['agent'],
    request: z.strictObject({ reason: textSchema }),
    answer: noAnswer,
    handle: ({ decisions, id, request }) => decisions.gate.declineEdit(id, request.reason).then(() => ({})),
  }),
  route({
    name: 'gateWait',
    method: 'post',
    path: '/v1/decisions/:id/gate/wait',
    summary: 'Wait until a decision no longer waits for a verdict or a review',
    roles: ['agent'],
    request: z.strictObject({ wait: shortWait }),
    answer: z.object({ hasMoved: z.boolean() }),
    async handle({ decisions, id, request, signal }) {
      const ownId = await decisions.session.records.resolveId(id);
      signal.throwIfAborted();
      const hasMoved = await decisions.gate.waitWhilePending(ownId, Date.now() + toMilliseconds(request.wait), signal);
      signal.throwIfAborted();
      return { hasMoved };
    },
  }),
  route({
    name: 'gateReport',
    method: 'post',
    path: '/v1/decisions/:id/gate/report',
    summary: 'Pass on one model or tool signal, with plain SHA-256 digests in place of its commitments',
    roles: ['agent'],
    request: z.strictObject({
      name: z.enum(['model_completed', 'tool_requested', 'tool_executed']),
      report: z
        .record(z.string(), z.unknown())
        .refine(
          (report) =>
            Object.entries(report).every(
              ([name, value]) => !name.endsWith('Commitment') || z.hash('sha256').safeParse(value).success,
            ),
          'expected 64 hex digits for each commitment',
        ),
    }),
    answer: noAnswer,
    handle: ({ decisions, id, request }) =>
      decisions.session.signals.deliverReport(id, request.name, request.report).then(() => ({})),
  }),
  route({
    name: 'takeSettlements',
    method: 'post',
    path: '/v1/settlements/take',
    summary: 'Take the settled calls that a consumer has yet to be told of. It waits up to 20 seconds for the first',
    roles: ['agent'],
    request: z.strictObject({ consumer: consumerSchema, most: z.int().min(1).max(100).default(32) }),
    answer: z.object({
      deliveries: z.array(
        deliveryName.extend({ scope: z.string(), state: z.string(), settledAs: z.enum(SETTLED_AS), tool: z.string() }),
      ),
    }),
    async handle({ decisions: { session }, request, signal }) {
      const deliveries = await session.storage.openSettlements(session).take(request.consumer, request.most, signal);
      if (deliveries.length === 0) signal.throwIfAborted();
      return { deliveries };
    },
  }),
  route({
    name: 'markSettlement',
    method: 'post',
    path: '/v1/settlements/mark',
    summary: 'Say that a settlement has been handled. Otherwise it is delivered again after 9 seconds',
    roles: ['agent'],
    request: z.strictObject({
      ...deliveryName.shape,
      consumer: consumerSchema,
      deferMs: z
        .int()
        .min(0)
        .max(3_600_000)
        .optional()
        .describe('It is not handled yet: deliver it again after this long'),
    }),
    answer: noAnswer,
    async handle({ decisions: { session }, request: { consumer, deferMs, ...delivery } }) {
      await session.storage.openSettlements(session).mark(consumer, delivery, deferMs);
      return {};
    },
  }),
];
