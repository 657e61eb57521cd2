import { UnavailableError, UnknownDecisionError } from '../decision/errors.ts';
import { newRecord } from '../decision/machine.ts';
import type { DecisionStart } from '../decision/messages.ts';
import type { DecisionRecord, State } from '../decision/record.ts';
import type { Verdict } from '../decision/verdict.ts';
import { CoreError } from '../loopgrid/client.ts';
import type { DecisionView, Payload } from '../loopgrid/wire.ts';
import type { TemporalConnection } from './temporal.ts';

export function isCoreId(id: string): boolean {
  return /^dec_[0-9a-f]+$/.test(id);
}

/** Our id for a decision in Core, unless the workspace is proof-only or another program wrote it. */
export function ownIdIn(view: DecisionView): string | undefined {
  return readOwnMetadata(view)?.id;
}

function readOwnMetadata({ events }: DecisionView): { id?: string; caller?: string } | undefined {
  return (events[0]?.payload as { metadata?: { loopgrid_temporal?: object } } | undefined)?.metadata?.loopgrid_temporal;
}

/** Rebuilds as much of a decision as late facts need from Core, for one that is older than the database. */
export async function restoreFromCore(
  temporal: TemporalConnection,
  coreId: string,
): Promise<{ record: DecisionRecord; ownId?: string } | undefined> {
  if (!temporal.core)
    throw new UnknownDecisionError(coreId, "To look up Core's id, set LOOPGRID_BASE_URL and LOOPGRID_API_KEY.");
  try {
    const view = await temporal.core.client.getDecision(coreId, { signal: AbortSignal.timeout(temporal.timeoutMs) });
    if (view.summary.workspace_id !== temporal.core.workspaceId) return undefined;
    return { record: recordOf(coreId, view), ownId: ownIdIn(view) };
  } catch (cause) {
    if (!(cause instanceof CoreError)) throw cause;
    if (cause.status === 404) return undefined;
    throw new UnavailableError(cause.message, { cause });
  }
}

function recordOf(coreId: string, view: DecisionView): DecisionRecord {
  const { summary, events } = view;
  const last = (...types: string[]): Payload | undefined =>
    events.findLast(({ event_type }) => types.includes(event_type))?.payload;
  const start = {
    format: 2,
    id: coreId,
    type: String(summary.decision_type),
    agent: { id: events[0]?.actor.id },
    action: {},
    caller: readOwnMetadata(view)?.caller,
  };
  const record = newRecord(start as DecisionStart, coreId, Date.parse(summary.created_at));
  const decision = last('policy_evaluated')?.decision as Verdict['decision'] | undefined;
  const returned = last('tool_executed', 'tool_result');
  record.coreDecisionId = coreId;
  record.verdict = decision && { decision };
  record.reviewResult = last('human_approved') ? 'approved' : last('human_rejected') && 'rejected';
  if (returned || last('tool_requested')) {
    const status = returned?.status === 'completed' || returned?.status === 'failed' ? returned.status : 'unknown';
    record.execution = { status, source: 'observed', at: record.startedAt };
  }
  record.state = finalStateOf(record, last('outcome_observed') !== undefined);
  record.evidence.written = events.length;
  Object.assign(record.memory, { events: events.length, returnWritten: returned !== undefined });
  return record;
}

function finalStateOf({ verdict, reviewResult, execution }: DecisionRecord, hasOutcome: boolean): State {
  if (verdict?.decision === 'blocked') return 'blocked';
  if (reviewResult === 'rejected') return 'rejected';
  if (hasOutcome) return 'complete';
  return execution ? 'unconfirmed' : 'expired';
}
