import type { DecisionStart, HumanReview, OutcomeObserved } from './messages.ts';
import type { Verdict } from './verdict.ts';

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

export interface Refusal {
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
}

export interface DecisionStatus {
  id: string;
  /** The first Temporal run of this decision. */
  runId: string;
  state: State;
  type: string;
  agentId: string;
  action: { tool?: string; summary?: string; inputCommitment?: string };
  requestedBy?: string;
  follows?: DecisionStart['follows'];
  startedAt: string;
  /** When the current state runs out. */
  deadline?: string;
  verdict?: Verdict;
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
  refused: Refusal[];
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

/** What the state machine must remember besides the status. */
export interface Memory {
  deadlines: Record<OpenState, number>;
  expectsOutcome: boolean;
  idempotencyKey: string;
  origin?: string;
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
  format: 1;
  memory: Memory;
}

export function statusOf({ format: _format, memory: _memory, ...status }: DecisionRecord): DecisionStatus {
  return status;
}

export function isoTime(epochMs: number): string {
  return new Date(epochMs).toISOString();
}
