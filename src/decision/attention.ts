import type { DecisionStatus, IncidentCode } from './record.ts';
import { isFailure } from './runs.ts';

export const ATTENTION = ['failed', 'uncertain', 'incident', 'stuck'] as const;
export type Attention = (typeof ATTENTION)[number];

/** Endings that are recorded as incidents but call for nobody, and one that has a kind of its own. */
const ROUTINE_INCIDENTS: IncidentCode[] = [
  'expired',
  'cancelled',
  'superseded',
  'edit_declined',
  'execution_uncertain',
];

export function hasOpenIncident({ incidents, outcome }: DecisionStatus): boolean {
  return incidents.some(({ code }) => (code === 'outcome_overdue' ? !outcome : !ROUTINE_INCIDENTS.includes(code)));
}

/** Why an operator should look at this decision. */
export function listAttention(status: DecisionStatus): Attention[] {
  const { execution, outcome, evidence, terminated } = status;
  const reasons: Record<Attention, boolean> = {
    // A tool that returned has told its agent that all is well, so only an operator can learn otherwise.
    failed: outcome ? execution?.status === 'completed' && isFailure(outcome.status) : execution?.status === 'failed',
    uncertain: execution?.status === 'unknown' && !outcome,
    incident: hasOpenIncident(status),
    stuck: Boolean(terminated || evidence.isStuck),
  };
  return ATTENTION.filter((kind) => reasons[kind]);
}
