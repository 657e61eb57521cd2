/** The guard's path to a grant, for an agent whose own code runs elsewhere and is known only by what it has sent. */

import { isDeepStrictEqual } from 'node:util';
import { TemporalGate } from '../../client/gate.ts';
import type { Session } from '../../client/session.ts';
import { ExactInput } from '../../content/exact-input.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { deny, type Refusal } from '../../decision/gate.ts';
import { type About, aboutSchema } from '../../decision/messages.ts';
import { orUnavailable, type Withheld } from '../../guard/execution.ts';
import type { Answer, Judgement } from '../../guard/gate.ts';
import { NOT_PROPOSED_HERE, NOT_SEALED } from '../../guard/guard.ts';
import { type Judge, type Subject, seekGrant, toSubject } from '../../guard/seek-grant.ts';
import { hasVerdict, type OperatorPolicy } from '../operator-policy.ts';
import { readModelTurn } from './events.ts';
import type { CallRequest, JudgedInput, ResumeRequest, RetryRequest } from './requests.ts';

type HttpAnswer = Answer | (Withheld & { needsVerdict: { input: unknown; isEdit: boolean } });

export interface CallContext {
  session: Session;
  operator: OperatorPolicy;
  signal: AbortSignal;
}

/** What the agent has said, and when it must be asked for more. */
interface AgentWord {
  judged: JudgedInput[];
  /** It has a guard of its own, so nothing runs that this guard has not judged. */
  judgesAll: boolean;
  /** It leaves verdicts to the server's policies and the rules, so an edit needs nothing from it but an identity. */
  hasNoPolicy?: boolean;
}

export function seekForCall(context: CallContext, request: CallRequest): Promise<HttpAnswer> {
  const { tool, scope, key, repeatable, identity, checkOnly, edits = [] } = request;
  if (repeatable && identity !== undefined) {
    throw new InvalidInputError(
      'repeatable: a call cannot be repeatable and have an identity, which allows it only once',
    );
  }
  const subject: Subject = { target: { kind: 'call', scope, key, repeatable }, input: ExactInput.of(request.input) };
  const judgesAll = request.judge === true || hasVerdict(request);
  const word = { judged: [request, ...edits], judgesAll, hasNoPolicy: !hasVerdict(request) };
  return seek(context, subject, word, { ...request, about: request, tool, checkOnly });
}

export function seekForDecision(
  context: CallContext,
  id: string,
  request: ResumeRequest | RetryRequest,
): Promise<HttpAnswer> {
  const isRetry = 'input' in request;
  return orUnavailable(id, async () => {
    const { records } = context.session;
    const start = await records.proposal(await records.resolveId(id));
    const { tool } = start.action;
    if (!tool) return { ...deny('The decision names no tool, so it gives no grant'), decisionId: start.id };
    const proposal = await new TemporalGate(context.session).find(start.id, tool);
    if (proposal.status !== 'proposed') return proposal;
    const input = isRetry ? ExactInput.of(request.input) : proposal.input;
    if (!input) return { ...deny(NOT_SEALED), decisionId: start.id };
    const word = {
      judged: [...(isRetry ? [request] : []), ...(request.edits ?? [])],
      judgesAll: request.judge === true,
    };
    return seek(context, toSubject(proposal, isRetry ? 'retry' : 'resume', input), word, {
      ...request,
      about: start,
      tool,
    });
  });
}

async function seek(
  { session, operator, signal }: CallContext,
  subject: Subject,
  word: AgentWord,
  options: ResumeRequest & { about: About; tool: string; reviewContext?: string },
): Promise<HttpAnswer> {
  const { tool, wait, attempt, checkOnly, reviewContext, modelTurn: turn } = options;
  const about = aboutSchema.strip().parse(options.about);
  const modelTurn = readModelTurn(turn);
  const judge = createJudge(operator, tool, word);
  return seekGrant(new TemporalGate(session), judge, subject, {
    about,
    tool,
    wait,
    signal,
    attempt,
    checkOnly,
    modelTurn,
    reviewContext,
  });
}

function createJudge(operator: OperatorPolicy, tool: string, { judged, judgesAll, hasNoPolicy }: AgentWord): Judge {
  return async ({ proposal, input, given, schemaCheck }): Promise<Judgement | Refusal> => {
    const entry = judged.find((sent) => isDeepStrictEqual(sent.input, input.json));
    const isEdit = proposal?.isNewEdit === true;
    if (!entry && (judgesAll || (isEdit && (!hasNoPolicy || proposal.hasIdentity)))) {
      const reason = `${isEdit ? 'A reviewer edited the input' : 'This input would run'}; judge it, and send it in \`edits\``;
      return { status: 'unavailable', reason, needsVerdict: { input: input.json, isEdit } } as Refusal;
    }
    if (entry?.invalid) return deny(entry.invalid);
    const hasIdentity = entry?.identity !== undefined;
    if (isEdit && proposal.hasIdentity && !hasIdentity) {
      throw new InvalidInputError('edits: the call had an identity, so each edit needs its identity too');
    }
    if (judgesAll && proposal?.input && !isEdit && (proposal.isStarted || proposal.hasIdentity !== hasIdentity)) {
      return deny(NOT_PROPOSED_HERE);
    }
    const answer = await operator.judge(entry ?? {}, tool, input.value());
    if ('status' in answer) return answer;
    const identity = proposal?.hasIdentity === false ? undefined : entry?.identity;
    const trustsRecord = proposal !== undefined && identity === undefined;
    return { input, given, schemaCheck, verdict: answer.verdict, identity, summary: entry?.summary, trustsRecord };
  };
}
