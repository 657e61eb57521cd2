import type { Delivery, EvidenceEvent } from '../decision/evidence.ts';
import type { Notice } from '../decision/notice.ts';
import type { PrivacyMode } from '../loopgrid/wire.ts';

export type OutageKind = 'unreachable' | 'credentials' | 'workspace' | 'rate_limit' | 'receipt';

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
  /** The time of each event in the batch. A replay can join two tasks and date an event later, so the history keeps these. */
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
  loopgridVerifyReview(statement: string, signature: string): Promise<boolean>;
  loopgridWantsNotices(): Promise<boolean>;
  loopgridNotify(notice: Notice): Promise<void>;
}
