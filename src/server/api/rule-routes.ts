import * as z from 'zod';
import { StoredRules } from '../../client/company-rules.ts';
import { VERDICTS } from '../../decision/verdict.ts';
import { freezeRequestSchema } from '../../rules/freezes.ts';
import { type Call, noRequest, type Route, route } from './route.ts';

const text = z.string();
const rulesRequest = z.strictObject({ text: text.describe('The rules file, as YAML or JSON') });
const freezes = z.array(z.looseObject({ agent: text.optional(), tool: text.optional(), by: text, at: text }));
const changeAnswer = z.object({ decisionId: text.describe('Records the change'), digest: text.optional(), freezes });

const openRules = ({ services, caller }: Call<unknown>): StoredRules =>
  new StoredRules(services.decisions.session, caller);

export const RULE_ROUTES: Route[] = [
  route({
    name: 'showRules',
    method: 'get',
    path: '/v1/rules',
    summary: 'Show the rules and freezes that are in force',
    roles: ['operator', 'admin'],
    request: noRequest,
    answer: z.object({ rules: z.object({ digest: text, text, appliedAt: text, appliedBy: text }).optional(), freezes }),
    handle: (call) => openRules(call).show(),
  }),
  route({
    name: 'applyRules',
    method: 'post',
    path: '/v1/rules',
    summary: 'Replace the rules. They bind every grant from the moment that this answers',
    roles: ['admin'],
    request: rulesRequest,
    answer: changeAnswer,
    handle: (call) => openRules(call).apply(call.request.text),
  }),
  route({
    name: 'tryRules',
    method: 'post',
    path: '/v1/rules/try',
    summary: 'Judge stored calls again under these rules, and list those that would differ. It changes nothing',
    roles: ['operator', 'admin'],
    request: rulesRequest.extend({ since: z.iso.datetime({ offset: true }) }),
    answer: z.object({
      calls: z.int(),
      differences: z.array(z.looseObject({ decisionId: text, was: z.enum(VERDICTS), wouldBe: z.enum(VERDICTS) })),
    }),
    handle: (call) => openRules(call).try(call.request.text, new Date(call.request.since)),
  }),
  route({
    name: 'freeze',
    method: 'post',
    path: '/v1/freeze',
    summary: 'Stop all grants to an agent, for a tool, or for everything',
    roles: ['operator', 'admin'],
    request: freezeRequestSchema,
    answer: changeAnswer,
    handle: (call) => openRules(call).freeze(call.request),
  }),
  route({
    name: 'unfreeze',
    method: 'post',
    path: '/v1/unfreeze',
    summary: 'Lift the freeze that was made with the same agent, tool or all',
    roles: ['operator', 'admin'],
    request: freezeRequestSchema,
    answer: changeAnswer,
    handle: (call) => openRules(call).unfreeze(call.request),
  }),
];
