import type { DecisionRecord } from './record.ts';

/** Whether the decision is held or refused, so that a tool has no right to run under it. */
export function isWithheld({ verdict, reviewResult, state }: DecisionRecord): boolean {
  if (state === 'expired' || state === 'cancelled' || verdict?.decision === 'blocked') return true;
  return verdict?.decision === 'human_approval_required' && reviewResult !== 'approved';
}
