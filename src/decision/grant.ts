/** The changes that a request for a grant makes to a decision. `gate.ts` says which of them it calls for. */

import { recordLostClaim, recordRequest } from './calls.ts';
import { recordCancellation, supersede } from './endings.ts';
import {
  type Call,
  deny,
  describeMismatch,
  findRefusal,
  type GateAnswer,
  type GateRefusal,
  refuseAsSpent,
} from './gate.ts';
import type { Journal } from './journal.ts';
import { receive } from './machine.ts';
import type { AuthorizeRequest } from './messages.ts';
import { releaseOutcomes } from './outcomes.ts';
import type { ExecutionStatus } from './record.ts';

/** What the company's rules or a freeze have against a decision's grant at present. The first two change nothing. */
export type Obstacle = { status: 'frozen' | 'forbidden' | 'outdated'; reason: string };

/** The database's answer to a decision that asks to claim its action. */
export type Claim =
  | { status: 'claimed' }
  /** This decision was claimed before, by another attempt. */
  | { status: 'lost' }
  /** Another of the action's decisions has run, or this one is known to have. */
  | { status: 'taken'; execution: ExecutionStatus }
  /** `outdated`: the decision cannot run as it stands, and must give way to a successor. */
  | Obstacle
  /** A person rejected or cancelled it, and Temporal has since been restored from before that. */
  | { status: 'refused' };

export const OUTDATED_REVIEW = 'The policy now asks for a review that this decision would not satisfy';

export const OUTDATED_BY_RULES = "The company's rules now ask for a review that this decision would not satisfy";

/** The answer while an obstacle lasts, if it is one that can pass. */
export function explainObstacle(claim: Claim | undefined): GateRefusal | undefined {
  if (claim?.status === 'frozen') return { status: 'unavailable', reason: claim.reason };
  return claim?.status === 'forbidden' ? deny(claim.reason) : undefined;
}

export function flagMismatch(journal: Journal, call: Call): void {
  journal.record.memory.mismatches.push(call.tool + call.inputCommitment);
  journal.flag('input_mismatch', 'A grant was asked for with other input, and denied', describeMismatch(call));
}

/** An outcome says that the action has happened, though nobody was given its grant. */
export function endAsAlreadyDone(journal: Journal): GateRefusal {
  journal.record.memory.hasSucceeded = true;
  journal.enter('unconfirmed');
  releaseOutcomes(journal);
  return deny('An outcome says that this action has already happened, so it gets no grant');
}

export function recordGrant(journal: Journal, request: AuthorizeRequest): GateAnswer {
  if (request.model) receive(journal, { name: 'model_completed', message: request.model }, journal.now);
  recordRequest(journal, request, true);
  return { status: 'granted', idempotencyKey: journal.record.memory.idempotencyKey };
}

export function applyClaim(
  journal: Journal,
  request: AuthorizeRequest & { attempt: string },
  claim: Claim,
): GateAnswer {
  const { record } = journal;
  const { memory } = record;
  if (memory.grant) {
    if (claim.status !== 'claimed') return explainObstacle(claim) ?? (findRefusal(record, request) as GateRefusal);
    memory.grant.collections++;
    // The tool starts only now, so its time to return does too.
    journal.enter('executing');
    return { status: 'granted', idempotencyKey: memory.idempotencyKey };
  }
  switch (claim.status) {
    case 'claimed':
      memory.grant = { attempt: request.attempt, collections: 0 };
      memory.hasLostClaim = false;
      // A failure that was reported before the grant says nothing about the run that begins now.
      memory.effect = undefined;
      return recordGrant(journal, request);
    case 'lost':
      recordLostClaim(journal);
      return { ...refuseAsSpent('unknown'), isOver: true };
    case 'taken':
      supersede(journal, 'The action has run under another decision, and is not known to have failed');
      return { ...refuseAsSpent(claim.execution), isOver: true };
    case 'refused':
      recordCancellation(journal, {
        reason: 'It was rejected or cancelled before Temporal was restored from a backup',
      });
      return findRefusal(record, request) as GateRefusal;
    case 'frozen':
    case 'forbidden':
      return explainObstacle(claim) as GateRefusal;
    case 'outdated':
      supersede(journal, claim.reason);
      return { ...deny(claim.reason), isOver: true };
  }
}
