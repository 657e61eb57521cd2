import type { DecisionStart } from '../decision/messages.ts';
import type { ExactInput } from './content.ts';
import { type Grant, orUnavailable, type Withheld } from './execution.ts';
import { type ModelTurn, Reports } from './reports.ts';
import type { Session } from './session.ts';

export const GRANTED_CALL = 'grant';
/** How long a caller waits for Temporal to take the tool's return. Delivery goes on in the background after that. */
const REPORT_MS = 2000;

export interface GrantRequest<Input> {
  id: string;
  tool: string;
  input: ExactInput<Input>;
  /** Creates the decision unless it exists. */
  start?: DecisionStart;
  modelTurn?: ModelTurn;
}

/** Asks once for a decision's grant, after all that this client has reported to it. */
export async function requestGrant<Input>(
  { link, gate, courier }: Session,
  { id, tool, input, start, modelTurn }: GrantRequest<Input>,
): Promise<Grant<Input> | Withheld> {
  if (!(await courier.drain(id, link.timeoutMs))) {
    return {
      status: 'unavailable',
      reason: `Earlier reports have not reached Temporal yet. ${courier.obstacle}`,
      decisionId: id,
    };
  }
  const keys = link.keyring.for(id);
  const reports = new Reports(keys, link.captureContent);
  const call = GRANTED_CALL;
  const content = reports.content({ input: input.json });
  // A decision that began with this turn drops it as a repeat. Two contents would not fit one message.
  const turn = start?.modelCompleted ?? (modelTurn && reports.guardedTurn(modelTurn));
  const model = turn && content ? { ...turn, content: undefined } : turn;
  const currentVerdict = start?.policy?.decision;
  const askedAt = Date.now();
  const answer = await orUnavailable(id, () =>
    gate.ask(id, { tool, call, inputCommitment: keys.commit(input), currentVerdict, model, content }, start),
  );
  if (answer.status === 'unavailable') {
    return { ...answer, reason: link.diagnosis.blameAttributes(askedAt)?.message ?? answer.reason, decisionId: id };
  }
  if (answer.status !== 'granted') return { ...answer, decisionId: id };
  return {
    ...answer,
    decisionId: id,
    input: input.value(),
    call,
    async report(result) {
      courier.post(id, 'tool_executed', () => reports.toolExecuted({ ...result, tool, call }));
      if (!(await courier.drain(id, REPORT_MS))) courier.warnOfDelay(id);
    },
  };
}
