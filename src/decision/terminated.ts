import { type DecisionRecord, isFinal } from './record.ts';
import { copyJson } from './values.ts';

/** What has become of a decision whose workflow was terminated or deleted, which its own record cannot know. */
export function markTerminated(given: DecisionRecord): DecisionRecord {
  const { backlog: _neverRead, ...record } = copyJson(given);
  const { evidence, memory } = record;
  if (evidence.pending > 0) {
    evidence.error = `The workflow was terminated, and ${evidence.pending} of its events are stranded in its history`;
    Object.assign(evidence, { stranded: (evidence.stranded ?? 0) + evidence.pending, pending: 0, waiting: 0 });
  }
  memory.waitingOutcomes = [];
  memory.escalateAt = undefined;
  if (record.execution?.status === 'running') record.execution.status = 'unknown';
  if (!isFinal(record.state)) record.state = record.execution ? 'unconfirmed' : 'cancelled';
  return { ...record, terminated: true, deadline: undefined };
}

/** A stored copy of a decision that Temporal no longer has. Only one that had not ended was cut short. */
export function markForgotten(record: DecisionRecord): DecisionRecord {
  return isFinal(record.state) && record.evidence.pending === 0 ? record : markTerminated(record);
}
