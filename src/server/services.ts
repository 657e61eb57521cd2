import type { DecisionClient } from '../client/client.ts';
import type { ReviewOptions } from '../client/decision.ts';
import type { ReviewSigner } from '../client/review-signer.ts';
import type { DecisionStatus } from '../decision/record.ts';
import type { Caller } from './credentials.ts';
import type { ServerSettings } from './settings.ts';

/** What the API and the inbox work with. */
export interface Services {
  decisions: DecisionClient;
  signer: ReviewSigner;
  /** By the digest of their token. */
  callers: Pick<Map<string, Caller>, 'get'>;
  settings: ServerSettings;
  /** The origin at which people reach the server. */
  publicUrl: string;
  stopping: AbortSignal;
}

/** Records a review under the server's signature. */
export function reviewAs(
  { decisions, signer }: Services,
  { name, identifiedBy, issuer, groups }: Omit<Caller, 'roles'>,
  id: string,
  review: Omit<ReviewOptions, 'reviewer'>,
): Promise<DecisionStatus> {
  return decisions.get(id).review({ ...review, reviewer: name }, { signer, identifiedBy, issuer, groups });
}

/** The observer is the sender's claim, so the evidence also names the credential that made it. */
export function recordOutcomeAs(
  { decisions }: Services,
  { name, roles }: Caller,
  id: string,
  report: { outcome: { status: string }; observer?: string; messageId?: string },
): Promise<DecisionStatus> {
  const { outcome, observer = name, messageId } = report;
  const fromAgent = roles.includes('agent') || undefined;
  return decisions.get(id).recordOutcome({ ...outcome, reported_by: name }, { observer, messageId, fromAgent });
}
