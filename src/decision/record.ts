import type { DecisionStart, HumanReview, OutcomeObserved, Place } from './messages.ts';
import type { JoinedVerdict } from './verdict.ts';

export const OPEN_STATES = [
  'open',
  'awaiting_review',
  'authorized',
  'executing',
  'uncertain',
  'awaiting_outcome',
] as const;
export const FINAL_STATES = ['complete', 'unconfirmed', 'blocked', 'rejected', 'expired', 'cancelled'] as const;
export const STATES = [...OPEN_STATES, ...FINAL_STATES] as const;

export type OpenState = (typeof OPEN_STATES)[number];
export type State = (typeof STATES)[number];

export function isFinal(state: State): boolean {
  return (FINAL_STATES as readonly State[]).includes(state);
}

export type ExecutionStatus = 'running' | 'completed' | 'failed' | 'unknown';

export type IncidentCode =
  | 'unauthorized_call'
  | 'input_mismatch'
  | 'repeated_call'
  | 'outcome_without_execution'
  | 'expired'
  | 'cancelled'
  | 'superseded'
  | 'edit_declined'
  | 'execution_uncertain'
  | 'outcome_overdue'
  | 'workflow_reset'
  | 'id_reused'
  | 'evidence_refused';

export interface Incident {
  code: IncidentCode;
  reason: string;
  at: string;
}

export interface RefusedSignal {
  /** The signal's name. */
  message: string;
  messageId?: string;
  reason: string;
  at: string;
}

export interface Review {
  reviewer: string;
  approved: boolean;
  reason?: string;
  at: string;
  /** `application` unless the server signed the review. */
  identifiedBy: string;
  issuer?: string;
  /** The server's signature and the exact text that it signed. */
  proof?: { statement: string; signature: string };
}

export interface EvidenceStatus {
  /** Events that Core has signed. */
  written: number;
  /** Events that Temporal has and Core does not have yet. */
  pending: number;
  /** Those of the pending events that are outcomes waiting for the tool's return. */
  waiting: number;
  /** Events that Core refused for good. An incident carries their facts. */
  refused: number;
  /** Pending events of a terminated workflow, which nothing will write. */
  stranded?: number;
  /** Why pending events are not being written. */
  error?: string;
  /** Set while that cause calls for an operator, which a backlog behind Core's rate limit does not. */
  isStuck?: true;
}

export interface DecisionStatus {
  id: string;
  /** The first Temporal run of this decision. */
  runId: string;
  state: State;
  /** Its workflow was terminated or deleted before it ended. `state` is then `cancelled` or `unconfirmed`. */
  terminated?: true;
  type: string;
  agentId: string;
  action: { tool?: string; summary?: string; inputCommitment?: string };
  requestedBy?: string;
  /** The name of the token that proposed it, if it came through the server. */
  caller?: string;
  follows?: DecisionStart['follows'];
  startedAt: string;
  /** When the current state runs out. */
  deadline?: string;
  verdict?: JoinedVerdict;
  reviews: Review[];
  reviewResult?: 'approved' | 'rejected';
  escalated: boolean;
  /** Whether the rejection came with an edited input. */
  edited: boolean;
  /** Present once the action has been granted or seen to run. From then on there is no grant. */
  execution?: { status: ExecutionStatus; source: 'grant' | 'observed'; at: string };
  /** The latest outcome. */
  outcome?: { status: string; observer: string; at: string };
  coreDecisionId?: string;
  evidence: EvidenceStatus;
  incidents: Incident[];
  /** The latest refused signals; `refusedCount` counts them all. */
  refused: RefusedSignal[];
  refusedCount: number;
}

export interface OpenCall {
  tool: string;
  call?: string;
  /** Whether it is the proposed action, as opposed to another tool that the agent used on the way. */
  own: boolean;
  /** The incident that its request was recorded as, if it had no right to run. */
  flagged?: IncidentCode;
}

export interface Effect {
  isFailed: boolean;
  at: number;
  wasEverOther: boolean;
  /** Someone other than an agent says that the run failed, so limits do not count it. */
  givesShareBack?: boolean;
}

/** What the state machine must remember besides the status. */
export interface Memory {
  deadlines: Record<OpenState, number>;
  expectsOutcome: boolean;
  idempotencyKey: string;
  origin?: string;
  hasIdentity?: boolean;
  /** Absent for a reviewer's edit that no caller has judged yet. */
  place?: Place;
  editOf?: DecisionStart['editOf'];
  /** For an edit that was superseded before it had a place: the action under which its input went on. */
  movedTo?: string;
  /** The attempt that was given the grant, and how often it has come back for it. */
  grant?: { attempt: string; collections: number };
  /** The database has a claim for this decision, and the history has no grant. */
  hasLostClaim?: boolean;
  /** The latest word on whether the action took effect, and whether any ever said other than `failed`. */
  effect?: Effect;
  /** An outcome said that the action succeeded. That spends it, even if it never had a grant. */
  hasSucceeded?: boolean;
  /** The workflow's time at its latest change. Of two copies of a record, the one with the higher revision is newer. */
  revision: number;
  /** Signals that the present run has read, and repeats that any run has dropped. */
  signalsRead: number;
  repeats: number;
  /** The mode that Core gave the decision, which a later change to the workspace's does not alter. */
  privacyMode?: 'full' | 'redacted' | 'proof_only';
  escalateAt?: number;
  suggestion?: HumanReview['suggestion'];
  messageIds: string[];
  openCalls: OpenCall[];
  /** Tools and inputs that were denied at the gate and already have their incident. */
  mismatches: string[];
  /** Whether Core will have seen a tool's return, without which it takes no outcome. */
  returnWritten: boolean;
  waitingOutcomes: (OutcomeObserved & { at: number })[];
  outcomes: number;
  events: number;
  bytes: number;
  /** The runs that took facts after the decision closed, oldest first. */
  lateRuns: string[];
}

/** The whole state of a decision, and its workflow's result. */
export interface DecisionRecord extends DecisionStatus {
  format: 2;
  memory: Memory;
  /** Only in the answer to a query, while the workflow has not caught up with all that it was sent. */
  backlog?: { signalsReceived: number; isAdmitted: boolean; waitsForDatabase: boolean };
}

export function toStatus({ format: _f, memory: _m, backlog: _b, ...status }: DecisionRecord): DecisionStatus {
  return status;
}

export function hasIncident({ incidents }: DecisionStatus, code: IncidentCode): boolean {
  return incidents.some((incident) => incident.code === code);
}

export function isoTime(epochMs: number): string {
  return new Date(epochMs).toISOString();
}
