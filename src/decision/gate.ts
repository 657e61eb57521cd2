import { recordRequest } from './calls.ts';
import { incidentEvent } from './evidence.ts';
import type { Journal } from './journal.ts';
import type { AuthorizeRequest } from './messages.ts';
import { type DecisionRecord, type ExecutionStatus, isFinal } from './record.ts';

export type GateRefusal =
  | { status: 'pending'; reason: string }
  /** `edited` says that a reviewer suggested another input. */
  | { status: 'denied'; reason: string; edited?: boolean }
  | { status: 'spent'; reason: string; execution: ExecutionStatus }
  /** `now` is the workflow's clock, by which a caller that is still there corrects its `notAfter`. */
  | { status: 'unavailable'; reason: string; now?: number };

export type GateAnswer = { status: 'granted'; idempotencyKey: string } | GateRefusal;

type Call = Pick<AuthorizeRequest, 'tool' | 'inputCommitment' | 'currentVerdict'>;

const SPENT: Record<ExecutionStatus, string> = {
  running: 'The action has already started and has not returned yet',
  completed: 'The action already ran and completed',
  failed: 'The action already ran and failed',
  unknown: 'The action already started, and whether it took effect is not known',
};

function differs({ action }: DecisionRecord, { tool, inputCommitment }: Call): boolean {
  return action.inputCommitment !== undefined && (action.tool !== tool || action.inputCommitment !== inputCommitment);
}

function because(lead: string, reason: string | undefined): string {
  return reason ? `${lead}: ${reason}` : lead;
}

/** Why this call gets no grant, or undefined if the decision is ready to give one. */
export function refusalFor(record: DecisionRecord, call: Call): GateRefusal | undefined {
  const { state, execution, verdict, edited } = record;
  const denied = (reason: string): GateRefusal => ({ status: 'denied', reason, ...(edited && { edited }) });
  if (!record.action.inputCommitment) return denied('The decision proposes no exact input, so it gives no grant');
  if (differs(record, call)) return denied('This action was already proposed with other input, which cannot change');
  if (execution) return { status: 'spent', reason: SPENT[execution.status], execution: execution.status };
  if (state === 'blocked') return denied(because('The policy blocked this action', verdict?.reason));
  if (state === 'rejected') return denied(because('A reviewer rejected this action', record.reviews.at(-1)?.reason));
  if (isFinal(state)) return denied(`The decision is ${state}`);
  if (call.currentVerdict === 'blocked') return denied('The policy now blocks this action');
  if (call.currentVerdict === 'human_approval_required' && verdict?.decision === 'auto_allowed') {
    return denied('The policy now asks for a review, which this decision cannot take; ask again with a new key');
  }
  if (state === 'open') return { status: 'pending', reason: 'The decision has no verdict yet' };
  if (state === 'authorized') return undefined;
  return { status: 'pending', reason: because('A person must approve this action', verdict?.reason) };
}

function mismatchFacts({ tool, inputCommitment }: Call): object {
  return { tool, input_commitment: inputCommitment };
}

function isNewMismatch(journal: Journal, call: Call): boolean {
  const { record } = journal;
  return (
    differs(record, call) &&
    call.inputCommitment !== record.memory.suggestion?.inputCommitment &&
    !record.memory.mismatches.includes(call.tool + call.inputCommitment) &&
    journal.hasRoomFor(incidentEvent('input_mismatch', '', mismatchFacts(call)))
  );
}

/** The answer to a request that would change nothing, or undefined for a grant or a new incident. Changes nothing. */
export function screenRequest(journal: Journal, request: AuthorizeRequest, now: number): GateRefusal | undefined {
  const { record } = journal;
  if (isNewMismatch(journal, request)) return undefined;
  const refusal = refusalFor(record, request);
  if (refusal && refusal.status !== 'pending') return refusal;
  if (journal.isReset) return { status: 'denied', reason: 'The workflow was reset, and a reset run never grants' };
  if (now >= Date.parse(record.deadline ?? '')) return { status: 'denied', reason: 'The decision is expired' };
  if (!refusal && now > request.notAfter) {
    return { status: 'unavailable', reason: 'The request arrived after its notAfter time', now };
  }
  return refusal;
}

/** Answers a request that `screenRequest` let through. It checks again, since two can pass that screen together. */
export function answerRequest(journal: Journal, request: AuthorizeRequest, beforeGrant: () => void): GateAnswer {
  const { record } = journal;
  if (isNewMismatch(journal, request)) {
    record.memory.mismatches.push(request.tool + request.inputCommitment);
    journal.flag('input_mismatch', 'A grant was asked for with other input, and denied', mismatchFacts(request));
  }
  const refusal = refusalFor(record, request);
  if (refusal) return refusal;
  beforeGrant();
  recordRequest(journal, request, true);
  return { status: 'granted', idempotencyKey: record.memory.idempotencyKey };
}
