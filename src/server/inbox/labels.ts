import type { Attention } from '../../decision/attention.ts';
import type { EvidenceType } from '../../decision/evidence.ts';
import type { DecisionRow } from '../../decision/lists.ts';
import type { Tone } from './html.ts';

export const STATE_LABELS: Record<DecisionRow['state'], [string, Tone]> = {
  open: ['No verdict yet', 'plain'],
  awaiting_review: ['Waiting for review', 'warn'],
  authorized: ['May run', 'good'],
  executing: ['Running', 'plain'],
  uncertain: ['Uncertain', 'bad'],
  awaiting_outcome: ['Ran, no outcome yet', 'plain'],
  complete: ['Complete', 'good'],
  unconfirmed: ['Unconfirmed', 'warn'],
  blocked: ['Blocked', 'bad'],
  rejected: ['Rejected', 'bad'],
  expired: ['Expired', 'plain'],
  cancelled: ['Cancelled', 'plain'],
  terminated: ['Terminated', 'bad'],
};

export const ATTENTION_LABELS: Record<Attention, string> = {
  failed: 'Tool failed',
  uncertain: 'May have run',
  incident: 'Incident',
  stuck: 'Evidence stuck',
};

export const EVENT_LABELS: Record<EvidenceType, string> = {
  decision_created: 'Proposed',
  model_completed: 'Model answered',
  policy_evaluated: 'Policy decided',
  human_approved: 'Approved',
  human_rejected: 'Rejected',
  tool_requested: 'Tool started',
  tool_executed: 'Tool returned',
  tool_result: 'Result unknown',
  outcome_observed: 'Outcome recorded',
  incident_flagged: 'Incident',
};

export const IDENTITY_LABELS: Record<string, string> = {
  oidc: 'single sign-on',
  token: 'personal token',
  vouched: 'vouched for by an application',
  application: 'asserted by the application, not authenticated',
};
