/** What a decision answers to a request for its grant, as far as its own record can say. */

import { meetsVerdict } from './approvals.ts';
import { incidentEvent } from './evidence.ts';
import type { Journal } from './journal.ts';
import { LIMITS } from './limits.ts';
import type { AuthorizeRequest } from './messages.ts';
import { belongsToAnother } from './ownership.ts';
import { type DecisionRecord, type ExecutionStatus, hasIncident, isFinal } from './record.ts';
import { isFailure } from './runs.ts';

export type Refusal =
  | { status: 'pending'; reason: string }
  /** `edited` says that a reviewer suggested another input. */
  | { status: 'denied'; reason: string; edited?: boolean }
  | { status: 'spent'; reason: string; execution: ExecutionStatus }
  | { status: 'unavailable'; reason: string };

export type GateRefusal = Refusal & {
  /** The decision is over, and its action may go on, or have gone on, in a successor. */
  isOver?: boolean;
  /** The workflow's clock, if the request can be sent again at once. By it the caller corrects its `notAfter`. */
  now?: number;
  /** The answer was given without a look at the company's rules, which may have changed. */
  isUnchecked?: boolean;
};

/** `authorized` answers `checkOnly`, and is no grant. */
export type GateAnswer = { status: 'granted'; idempotencyKey: string } | { status: 'authorized' } | GateRefusal;

export type Call = Pick<AuthorizeRequest, 'tool' | 'inputCommitment' | 'currentVerdict' | 'caller' | 'reach'>;

const SPENT: Record<ExecutionStatus, string> = {
  running: 'The action has already started and has not returned yet',
  completed: 'The action already ran and completed',
  failed: 'The action already ran and failed',
  unknown: 'The action already started, and whether it took effect is not known',
};

export const deny = (reason: string): Refusal => ({ status: 'denied', reason });
export const refuseAsSpent = (execution: ExecutionStatus): Refusal => ({
  status: 'spent',
  reason: SPENT[execution],
  execution,
});
export const ALREADY_RAN = 'This action already ran, with other input';

export function differs({ action }: DecisionRecord, { tool, inputCommitment }: Call): boolean {
  return action.inputCommitment !== undefined && (action.tool !== tool || action.inputCommitment !== inputCommitment);
}

/** All that a token is told of an action whose decision is another's, whatever input it asks with. */
export function refuseStranger(execution?: ExecutionStatus): Refusal {
  return execution ? refuseAsSpent(execution) : deny('Another caller has proposed this action');
}

export function addReason(lead: string, reason: string | undefined): string {
  return reason ? `${lead}: ${reason}` : lead;
}

function explainEnding(record: DecisionRecord): Refusal {
  const { state, verdict, reviews, edited, terminated, incidents } = record;
  if (state === 'blocked') return deny(addReason('The policy blocked this action', verdict?.reason));
  if (state === 'rejected') {
    return { ...deny(addReason('A reviewer rejected this action', reviews.at(-1)?.reason)), ...(edited && { edited }) };
  }
  if (terminated) return deny("The decision's workflow was terminated");
  if (hasIncident(record, 'workflow_reset')) return deny('The workflow was reset, and a reset run never grants');
  const cause = incidents.findLast(({ code }) => /^(superseded|edit_declined|outcome_without_execution)$/.test(code));
  return deny(cause?.reason ?? `The decision is ${state}`);
}

/** Why this call gets no grant, or undefined if the decision's own record is no obstacle. */
export function findRefusal(record: DecisionRecord, call: Call): GateRefusal | undefined {
  const { state, execution, verdict, memory } = record;
  const isStranger = belongsToAnother(record, call);
  if (!record.action.inputCommitment) return deny('The decision proposes no exact input, so it gives no grant');
  if (execution) {
    const mayHaveBeenRetried = execution.status === 'failed' || memory.outcomes > 1 || memory.effect?.isFailed;
    const refusal = differs(record, call) && !isStranger ? deny(ALREADY_RAN) : refuseAsSpent(execution.status);
    return mayHaveBeenRetried ? { ...refusal, isOver: true } : refusal;
  }
  if (isFinal(state)) {
    const isOwnCall = !isStranger && !differs(record, call);
    return { ...(isOwnCall ? explainEnding(record) : deny(`This action's decision is ${state}`)), isOver: true };
  }
  if (isStranger) return refuseStranger();
  if (differs(record, call)) return deny('Another proposal for this action, with other input, is waiting');
  if (call.currentVerdict?.decision === 'blocked' && verdict) {
    return deny(addReason('The policy now blocks this action', call.currentVerdict.reason));
  }
  if (state === 'open') return { status: 'pending', reason: 'The decision has no verdict yet' };
  if (state === 'authorized') return undefined;
  return { status: 'pending', reason: addReason('A person must approve this action', verdict?.reason) };
}

export function describeMismatch({ tool, inputCommitment }: Call): object {
  return { tool, input_commitment: inputCommitment };
}

export function isNewMismatch(journal: Journal, call: Call): boolean {
  const { record } = journal;
  return (
    differs(record, call) &&
    call.inputCommitment !== record.memory.suggestion?.inputCommitment &&
    !record.memory.mismatches.includes(call.tool + call.inputCommitment) &&
    journal.hasRoomFor(incidentEvent('input_mismatch', '', describeMismatch(call)))
  );
}

/** The attempt that holds the grant has come back for it, so the first answer never reached it. */
function isCollecting(journal: Journal, request: AuthorizeRequest): boolean {
  const { state, memory } = journal.record;
  return (
    state === 'executing' &&
    memory.grant !== undefined &&
    memory.grant.attempt === request.attempt &&
    memory.grant.collections < LIMITS.grantCollections &&
    memory.effect === undefined &&
    !(journal.isReset || request.checkOnly || belongsToAnother(journal.record, request)) &&
    !differs(journal.record, request)
  );
}

/** An answer that changes nothing, or what must be done first. Only `claim` and `admit_edit` need the database. */
export type GateStep =
  | Exclude<GateAnswer, { status: 'granted' }>
  | 'flag_mismatch'
  | 'end_reset_run'
  | 'end_as_already_done'
  | 'supersede'
  | 'admit_edit'
  | 'claim';

/** Decides what a request calls for. It changes nothing, so the update's validator can use it too. */
export function planRequest(journal: Journal, request: AuthorizeRequest, now: number): GateStep {
  const { record } = journal;
  const { state, memory } = record;
  const verdict = request.currentVerdict;
  const isTooLate = now > request.notAfter;
  const tooLate: GateRefusal = { status: 'unavailable', reason: 'The request arrived after its notAfter time', now };

  if (
    isCollecting(journal, request) &&
    verdict?.decision !== 'blocked' &&
    (!verdict || meetsVerdict(record, verdict))
  ) {
    return isTooLate ? tooLate : 'claim';
  }
  if (journal.isReset && !isFinal(state) && !record.execution) return 'end_reset_run';
  const mayFlag = !isFinal(state) && memory.mismatches.length < LIMITS.mismatchIncidents;
  if (mayFlag && !belongsToAnother(record, request) && isNewMismatch(journal, request)) return 'flag_mismatch';
  const refusal = findRefusal(record, request);
  if (refusal && refusal.status !== 'pending') return refusal;

  if (!memory.place) {
    if (request.place) return 'admit_edit';
    if (memory.origin) return deny("A guarded call's edit runs only through its guard");
  }
  if (record.verdict && verdict && !meetsVerdict(record, verdict)) return 'supersede';
  if (refusal) return request.recheck && state === 'awaiting_review' ? 'claim' : refusal;
  if (memory.waitingOutcomes.some(({ outcome }) => !isFailure(outcome.status))) return 'end_as_already_done';
  if (request.checkOnly) return { status: 'authorized' };
  return isTooLate ? tooLate : 'claim';
}
