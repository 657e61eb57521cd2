import type { Delivery, EvidenceEvent } from '../decision/evidence.ts';
import type { Claim } from '../decision/grant.ts';
import type { DecisionStart, Place } from '../decision/messages.ts';
import type { Notice } from '../decision/notice.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { Asker, Lookup, LookupResult } from '../decision/stored.ts';
import type { JoinedVerdict, Verdict } from '../decision/verdict.ts';
import type { PrivacyMode } from '../loopgrid/wire.ts';

export type OutageKind = 'unreachable' | 'credentials' | 'workspace' | 'rate_limit' | 'receipt' | 'database';

export interface Outage {
  kind: OutageKind;
  reason: string;
}

export interface EvidenceBatch {
  decisionId: string;
  /** Keeps these events' idempotency keys apart from those of any other run. */
  runId: string;
  coreDecisionId?: string;
  /** As an earlier batch reported it. A decision that 0.1.0 opened has none. */
  privacyMode?: PrivacyMode;
  events: EvidenceEvent[];
  /** The outages that the workflow has heard of. Temporal retries through these, which costs no history. */
  knownOutages: OutageKind[];
}

export interface BatchResult {
  /** The time of each event in the batch. In a history from release 0.1.0, a replay can date an event later. */
  times: string[];
  coreDecisionId?: string;
  /** The decision's own mode in Core, from its first receipt. */
  privacyMode?: PrivacyMode;
  /** Set if Core already had a decision from an earlier workflow with this id. */
  earlierCoreDecisionId?: string;
  /** One for each leading event of the batch that is now settled. */
  deliveries: Delivery[];
  /** What held up the rest. */
  outage?: Outage;
}

/** What a decision asks of the database, all in one transaction. */
export interface RulingRequest {
  record: DecisionRecord;
  /** It holds the sealed input, which the company's rules read. */
  proposal?: DecisionStart;
  /** A verdict that came as a signal, to be joined with the company's rules. */
  join?: Verdict;
  /** Enters the decision as its action's latest. `verdict` is the caller's, and is not on record yet. */
  admit?: { start?: DecisionStart; place?: Place; verdict?: Verdict };
  /** Claims the action, if the decision may run. `verdict` is what the caller's policy says now. */
  claim?: { attempt: string; verdict?: Verdict; asker: Asker };
}

export interface Ruling {
  isReset: boolean;
  /** An earlier workflow had this id, and this is its record. Nothing was changed. */
  recalled?: LookupResult & { record: DecisionRecord };
  /** The action has moved on to another decision. Nothing was changed. */
  isOvertaken?: boolean;
  /** The verdict to record. */
  verdict?: JoinedVerdict;
  /** Absent if none was asked for, or if the decision is held or blocked. */
  claim?: Claim;
}

export interface LeaseRequest {
  holder: string;
  /** 0 gives the lease up. */
  durationMs: number;
}

export const LEASE_UPDATE = 'lease';
export const LEASE_HELD = 'LeaseHeld';

/** The names carry a prefix because they share a worker with the user's own activities. */
export interface Activities {
  loopgridWriteEvidence(batch: EvidenceBatch): Promise<BatchResult>;
  /** Does nothing but leave a mark in the history; `workflows/turns.ts` says why. Says whether the run was reset. */
  loopgridBeginTurn(firstRunId: string): Promise<boolean>;
  loopgridRule(request: RulingRequest): Promise<Ruling>;
  /** Writes the decision's row. Gives the time of a claim that the record knows nothing of, if there is one. */
  loopgridSave(record: DecisionRecord, start?: DecisionStart): Promise<{ lostClaimAt?: number }>;
  loopgridLookUp(lookup: Lookup): Promise<LookupResult>;
  /** Fails until the database takes writes. */
  loopgridAwaitDatabase(): Promise<void>;
  /** The start of the decision that a reviewer's edit leads to, unless the edit does not open. */
  loopgridPrepareEdit(record: DecisionRecord, start: DecisionStart): Promise<DecisionStart | undefined>;
  loopgridVerifyReview(statement: string, signature: string): Promise<boolean>;
  loopgridWantsNotices(): Promise<boolean>;
  loopgridNotify(notice: Notice): Promise<void>;
}
