import { lookUntilFound } from '../../client/settlements.ts';
import { ExactInput } from '../../content/exact-input.ts';
import type { ListFilter } from '../../decision/lists.ts';
import { isWithinReach, OUT_OF_REACH } from '../../decision/ownership.ts';
import { toMilliseconds } from '../../decision/values.ts';
import { assertMaySeeContent, bundleResponse } from '../bundle.ts';
import { asReviewer, type Caller, hasRole } from '../credentials.ts';
import { Problem } from '../errors.ts';
import { hasVerdict, OperatorPolicy } from '../operator-policy.ts';
import { recordOutcomeAs, reviewAs } from '../services.ts';
import * as answers from './answers.ts';
import { type CallContext, seekForCall, seekForDecision } from './calls.ts';
import { reportEvents } from './events.ts';
import { GATE_ROUTES } from './gate-routes.ts';
import * as requests from './requests.ts';
import { type Call, noRequest, type Route, route } from './route.ts';
import { RULE_ROUTES } from './rule-routes.ts';

const openOperator = ({ services, signal }: Call<unknown>): OperatorPolicy =>
  new OperatorPolicy(services.settings.policies, signal);
const openContext = (call: Call<unknown>): CallContext => ({
  session: call.decisions.session,
  operator: openOperator(call),
  signal: call.signal,
});

function toFilter<Query extends requests.FilterQuery>(
  { mine, reviewer, groups, ...filter }: Query,
  caller: Caller,
): ListFilter {
  return {
    ...filter,
    reviewer: mine ? asReviewer(caller) : reviewer === undefined ? undefined : { name: reviewer, groups },
  };
}

export const ROUTES: Route[] = [
  route({
    name: 'startDecision',
    method: 'post',
    path: '/v1/decisions',
    summary: 'Start a decision. Starting its id again does nothing, or is refused if the action differs',
    roles: ['agent'],
    request: requests.startRequest,
    answer: answers.startAnswer,
    async handle(call) {
      const { policy: _policy, holGuard: _holGuard, captureContent: _capture, ...start } = call.request;
      if (!isWithinReach(call.caller.reach, start.agent.id, start.proposedAction.tool)) {
        throw new Problem('forbidden', OUT_OF_REACH);
      }
      const policy = hasVerdict(call.request)
        ? await openOperator(call).requireVerdict(call.request, start.proposedAction)
        : undefined;
      return { id: (await call.decisions.start({ ...start, policy })).id };
    },
  }),
  route({
    name: 'guardCall',
    method: 'post',
    path: '/v1/calls',
    summary: "Ask for a call's one grant. Equal calls in one scope are one decision",
    roles: ['agent'],
    request: requests.callRequest,
    answer: answers.grantAnswer,
    handle: (call) => seekForCall(openContext(call), call.request),
  }),
  route({
    name: 'resumeCall',
    method: 'post',
    path: '/v1/decisions/:id/resume',
    summary: 'Ask again for a held call, on its sealed input',
    roles: ['agent'],
    request: requests.grantRequest,
    answer: answers.grantAnswer,
    handle: (call) => seekForDecision(openContext(call), call.id, call.request),
  }),
  route({
    name: 'retryCall',
    method: 'post',
    path: '/v1/decisions/:id/retry',
    summary: 'Ask for a new run of a call that is known to have had no effect',
    roles: ['agent'],
    request: requests.retryRequest,
    answer: answers.grantAnswer,
    handle: (call) => seekForDecision(openContext(call), call.id, call.request),
  }),
  route({
    name: 'authorize',
    method: 'post',
    path: '/v1/decisions/:id/authorize',
    summary: 'Ask for the grant of a started decision',
    roles: ['agent'],
    request: requests.authorizeRequest,
    answer: answers.grantAnswer,
    handle(call) {
      const { input, attempt, wait } = call.request;
      const { operator, signal } = openContext(call);
      const decision = call.decisions.get(call.id);
      const judge = (tool: string) => operator.judge({}, tool, input);
      return decision.authorizeWith({ input: ExactInput.of(input), attempt }, { wait, signal }, judge);
    },
  }),
  route({
    name: 'recordVerdict',
    method: 'post',
    path: '/v1/decisions/:id/verdict',
    summary: 'Record the verdict of a decision that was started without one',
    roles: ['agent'],
    request: requests.verdictRequest,
    answer: answers.statusAnswer,
    async handle(call) {
      const decision = call.decisions.get(call.id);
      const { action, input } = await decision.proposal();
      const verdict = await openOperator(call).requireVerdict(call.request, { tool: action.tool, input });
      if (!verdict)
        throw new Problem('invalid_input', 'policy: the server has no policy for this, so send policy or holGuard');
      return decision.recordPolicy({ ...verdict, messageId: call.request.messageId });
    },
  }),
  route({
    name: 'reportEvents',
    method: 'post',
    path: '/v1/decisions/:id/events',
    summary: 'Report model and tool events, in order',
    roles: ['agent'],
    request: requests.eventsRequest,
    answer: answers.eventsAnswer,
    handle: async ({ services, id, request }) => ({
      results: await reportEvents(services.decisions.session, id, request),
    }),
  }),
  route({
    name: 'review',
    method: 'post',
    path: '/v1/decisions/:id/reviews',
    summary: "Review as the token's owner",
    roles: ['reviewer'],
    request: requests.reviewRequest,
    answer: answers.statusAnswer,
    handle: ({ services, caller, id, request }) => reviewAs(services, caller, id, request),
  }),
  route({
    name: 'vouchForReview',
    method: 'post',
    path: '/v1/decisions/:id/vouched-reviews',
    summary: 'Record the review of a person whom the calling application has signed in',
    roles: ['voucher'],
    request: requests.vouchedReviewRequest,
    answer: answers.statusAnswer,
    handle: ({ services, caller, id, request: { reviewer, groups, ...review } }) =>
      reviewAs(services, { name: reviewer, groups, identifiedBy: 'vouched', issuer: caller.name }, id, review),
  }),
  route({
    name: 'recordOutcome',
    method: 'post',
    path: '/v1/decisions/:id/outcomes',
    summary: 'Record what came of the action',
    roles: ['agent', 'outcome', 'operator'],
    request: requests.outcomeRequest,
    answer: answers.outcomeAnswer,
    async handle({ services, caller, id, request }) {
      // A webhook's token reads nothing, so it does not get the whole status.
      const status = await recordOutcomeAs(services, caller, id, request);
      return hasRole(caller, 'outcome') ? { id: status.id, state: status.state } : status;
    },
  }),
  route({
    name: 'cancel',
    method: 'post',
    path: '/v1/decisions/:id/cancel',
    summary: 'Cancel a decision whose grant has not been taken',
    roles: ['agent', 'operator'],
    request: requests.cancelRequest,
    answer: answers.statusAnswer,
    handle: ({ decisions, caller, id, request }) => decisions.get(id).cancel({ ...request, by: caller.name }),
  }),
  route({
    name: 'flush',
    method: 'post',
    path: '/v1/decisions/:id/flush',
    summary: 'Wait until the ledger has all evidence so far',
    roles: ['agent', 'operator'],
    request: requests.flushRequest,
    answer: answers.statusAnswer,
    handle: ({ services, id, request }) => services.decisions.get(id).flush(request),
  }),
  route({
    name: 'listDecisions',
    method: 'get',
    path: '/v1/decisions',
    summary: 'List decisions: open ones first, then the most recent',
    roles: ['agent', 'reviewer', 'voucher', 'operator'],
    request: requests.listQuery,
    answer: answers.listAnswer,
    handle: async ({ decisions, caller, request: { wait = 0, ...query }, signal }) => {
      const look = () => decisions.list(toFilter(query, caller));
      return { decisions: await (wait ? lookUntilFound(look, toMilliseconds(wait), signal) : look()) };
    },
  }),
  route({
    name: 'countDecisions',
    method: 'get',
    path: '/v1/count',
    summary: 'Count the decisions that a list would have',
    roles: ['agent', 'reviewer', 'voucher', 'operator'],
    request: requests.filterQuery,
    answer: answers.countAnswer,
    handle: async ({ decisions, caller, request }) => ({
      count: await decisions.count(toFilter(request, caller)),
    }),
  }),
  route({
    name: 'findDecision',
    method: 'post',
    path: '/v1/find',
    summary: 'Find the decision under which an action last ran or, if it never has, its latest',
    roles: ['agent', 'outcome', 'operator'],
    request: requests.findRequest,
    answer: answers.startAnswer.partial(),
    handle: async ({ decisions, request }) => ({ id: (await decisions.find(request))?.id }),
  }),
  route({
    name: 'getStatus',
    method: 'get',
    path: '/v1/decisions/:id',
    summary: 'Say where a decision stands',
    roles: ['agent', 'reviewer', 'voucher', 'operator'],
    request: noRequest,
    answer: answers.statusAnswer,
    handle: ({ services, id }) => services.decisions.get(id).status(),
  }),
  route({
    name: 'getProposal',
    method: 'get',
    path: '/v1/decisions/:id/proposal',
    summary: 'Show what was proposed, with the input unless that was too large to seal',
    roles: ['reviewer', 'operator'],
    request: noRequest,
    answer: answers.proposalAnswer,
    async handle({ services, caller, id }) {
      await assertMaySeeContent(caller, services.decisions.get(id));
      return services.decisions.get(id).proposal();
    },
  }),
  route({
    name: 'getTimeline',
    method: 'get',
    path: '/v1/decisions/:id/timeline',
    summary: "Show every event with the ledger's receipt",
    roles: ['reviewer', 'operator'],
    request: noRequest,
    answer: answers.timelineAnswer,
    async handle({ services, caller, id }) {
      await assertMaySeeContent(caller, services.decisions.get(id));
      return { events: await services.decisions.get(id).timeline() };
    },
  }),
  route({
    name: 'getBundle',
    method: 'get',
    path: '/v1/decisions/:id/bundle',
    summary: 'Download the evidence bundle, once pending evidence is written',
    roles: ['reviewer', 'operator'],
    request: requests.bundleQuery,
    answer: 'zip',
    handle: ({ services, caller, id, request }) =>
      bundleResponse(caller, services.decisions.get(id), request.includePayloads),
  }),
  ...GATE_ROUTES,
  ...RULE_ROUTES,
];
