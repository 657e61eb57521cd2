import type { ExactInput } from '../content/exact-input.ts';
import { commitTurn, type ModelTurn, Reports } from '../content/reports.ts';
import type { GateAnswer, GateRefusal } from '../decision/gate.ts';
import { explainObstacle } from '../decision/grant.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { orUnavailable } from '../guard/execution.ts';
import type { Answer } from '../guard/gate.ts';
import { GRANTED_CALL, makeGrant } from '../guard/granted-call.ts';
import type { Authorization } from './authorize.ts';
import type { Session } from './session.ts';

export interface DecisionRequest
  extends Pick<Authorization, 'tool' | 'currentVerdict' | 'attempt' | 'checkOnly' | 'place' | 'summary' | 'agentId'> {
  id: string;
  input: ExactInput;
  /** Creates the decision unless it exists. */
  start?: DecisionStart;
  modelTurn?: ModelTurn;
}

export interface DecisionAnswer {
  answer: Answer;
  /** The decision is over, and its action may go on, or have gone on, in a successor. */
  isOver: boolean;
}

/** Leaves out what only the client is meant to read. */
export function presentRefusal(
  refusal: Exclude<GateAnswer, { status: 'granted' }>,
  decisionId: string,
): DecisionAnswer {
  const { isOver = false, now: _now, isUnchecked: _unchecked, ...answer } = refusal as GateRefusal;
  return { answer: { ...answer, decisionId } as Answer, isOver };
}

/**
 * A decision answers from memory where it can, since each look at the rules adds to its history. So the client looks,
 * and has the decision look again only if the answer would be another.
 */
async function askUnderPresentRules(
  { authorizer, storage }: Session,
  id: string,
  request: Authorization,
  start?: DecisionStart,
): Promise<GateAnswer> {
  const answer = await authorizer.ask(id, request, start);
  if (!('isUnchecked' in answer)) return answer;
  const asker = { agentId: request.agentId, caller: request.caller };
  const found = await orUnavailable(id, () => storage.lookUp({ obstacleTo: id, asker }));
  if ('status' in found || (answer.status === 'pending' && !found.obstacle)) return answer;
  return explainObstacle(found.obstacle) ?? authorizer.ask(id, { ...request, recheck: true });
}

/** Asks one decision for its grant, after all that this client has reported to it. */
export async function requestGrant(session: Session, request: DecisionRequest): Promise<DecisionAnswer> {
  const { temporal, reportQueue, caller, reach } = session;
  const { id, input, start, modelTurn, ...asked } = request;
  if (!(await reportQueue.drain(id, temporal.timeoutMs))) {
    const reason = `Earlier reports have not reached Temporal yet. ${reportQueue.obstacle}`;
    return presentRefusal({ status: 'unavailable', reason }, id);
  }
  const keys = temporal.keyring.for(id);
  const reports = new Reports(session.captureContent);
  const call = GRANTED_CALL;
  const content = reports.content({ input: input.json });
  // A decision that began with this turn drops it as a repeat. Two contents would not fit one message.
  const turn = start?.modelCompleted ?? (modelTurn && commitTurn(keys, reports.modelCompleted(modelTurn)));
  const model = turn && content ? { ...turn, content: undefined } : turn;
  const authorization = { ...asked, call, caller, reach, inputCommitment: keys.commit(input), model, content };
  const answer = await orUnavailable(id, () => askUnderPresentRules(session, id, authorization, start));
  if (answer.status !== 'granted') return presentRefusal(answer, id);
  const given = { decisionId: id, idempotencyKey: answer.idempotencyKey, tool: asked.tool, input };
  return { isOver: false, answer: makeGrant(reportQueue, reports, given) };
}
