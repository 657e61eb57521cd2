/** All that a guard needs of the system that keeps its decisions, whether it reaches that through Temporal or HTTP. */

import type { ExactInput } from '../content/exact-input.ts';
import type { ModelTurn } from '../content/reports.ts';
import type { SchemaCheck } from '../content/sealed-call.ts';
import type { About } from '../decision/messages.ts';
import type { Verdict } from '../decision/verdict.ts';
import type { Grant, Withheld } from './execution.ts';

/** An input that would run, with what it was before the guard's schema converted it. */
export interface Candidate {
  input: ExactInput;
  given?: ExactInput;
  schemaCheck?: SchemaCheck;
}

/** A decision's own input, for the caller to judge before it asks for the grant. */
export interface Proposal extends Partial<Candidate> {
  status: 'proposed';
  decisionId: string;
  /** It is a reviewer's edit that no caller has judged yet. */
  isNewEdit: boolean;
  /** The first decision that a reviewer edited on the way to this one. */
  editOf?: string;
  hasIdentity: boolean;
  /** It is no edit, but what the schema made of this same call before. The call goes on with that input. */
  isSameCall?: boolean;
  /** Of the call that opened it. */
  scope?: string;
  /** An application started it, so no guard would have proposed it. */
  isStarted: boolean;
}

/** What the caller's own code makes of an input. */
export interface Judgement extends Candidate {
  /** Absent only if the caller has no policy. */
  verdict?: Verdict;
  identity?: string;
  summary?: string;
  /** The caller has no guard, and takes the decision as it is on record. Only HTTP callers can. */
  trustsRecord?: boolean;
}

export type Target =
  | { kind: 'call'; scope: string; key?: string; repeatable?: boolean }
  | { kind: 'resume' | 'retry'; decisionId: string };

export interface GrantRequest {
  about: About;
  tool: string;
  target: Target;
  judgement: Judgement;
  modelTurn?: ModelTurn;
  reviewContext?: string;
  /** The scope of the call that has gone on to this named decision. */
  scope?: string;
  /** Starts the decision and says where it stands, but takes no grant. */
  checkOnly?: boolean;
  /** The caller will wait if the answer is `pending`, so that answer may come from a copy. */
  willWait?: boolean;
  /** For a caller in another process. Otherwise the gate keeps the attempts. */
  attempt?: string;
}

/** The call would get a grant now. None has been taken. */
export type Ready = Pick<Withheld, 'decisionId' | 'edit'> & { status: 'authorized' };

export type Answer = Grant<unknown> | Ready | Withheld;

/** Each method but the last throws an `UnavailableError` in an outage. */
export interface Gate {
  /** What a decision of this tool proposes. It has no `input` if that was too large to seal. */
  find(decisionId: string, tool: string): Promise<Proposal | Withheld>;
  /** Finds the action's present decision, or opens one, and asks it. A proposal is a reviewer's edit to judge next. */
  ask(request: GrantRequest): Promise<Answer | Proposal>;
  /** Ends an edit that the caller's schema does not pass, so that its page says why. */
  declineEdit(decisionId: string, reason: string): Promise<void>;
  /** Resolves with true once the decision no longer waits for a verdict or a review, or with false at `until`. */
  waitWhilePending(decisionId: string, until: number, signal?: AbortSignal): Promise<boolean>;
  /** The ids of the approved and edited decisions that wait for this guard, oldest first. It may wait a little for one. */
  listRunnable(guard: { tool: string; type: string; agentId: string }, signal: AbortSignal): AsyncIterable<string>;
  /** Background work that must end before the connection does. */
  readonly beforeClose: Set<() => Promise<void>>;
}
