/**
 * Works out a decision's record from the messages in its history, for when its workflow cannot say. Where the history
 * leaves it open, the action counts as having run.
 */

import type { Ruling } from '../../activities/types.ts';
import { recordVerdict } from '../../decision/authority.ts';
import { recordRequest } from '../../decision/calls.ts';
import { supersede } from '../../decision/endings.ts';
import { upgradeRecord } from '../../decision/format-1.ts';
import type { GateAnswer } from '../../decision/gate.ts';
import { Journal } from '../../decision/journal.ts';
import { openDecision, receive, tick } from '../../decision/machine.ts';
import type { AuthorizeRequest, DecisionStart } from '../../decision/messages.ts';
import { FLUSH_SIGNAL } from '../../decision/names.ts';
import { parseSignal } from '../../decision/parse.ts';
import { type DecisionRecord, isoTime } from '../../decision/record.ts';
import { decode, type HistoryEvent, readDeliveries, readTime } from './history.ts';

/** Whether this event is the database's answer to a request for a ruling. */
function isRuling({ markerRecordedEventAttributes: marker }: HistoryEvent): boolean {
  const activity = decode<{ activity_type?: string }>(marker?.details?.data)?.activity_type;
  return activity === 'loopgridRule' && !marker?.failure;
}

/** The database never took this run in, so it has done nothing. Release 0.1.0 asked no database. */
export function isUnadmitted(start: DecisionStart, events: HistoryEvent[]): boolean {
  return start.format !== 1 && !events.some(isRuling);
}

function applyRuling(journal: Journal, { recalled, isOvertaken, verdict }: Partial<Ruling> = {}): void {
  const { record } = journal;
  if (recalled) {
    journal.record = recalled.record;
  } else if (isOvertaken) {
    supersede(journal, 'The action went on in another decision');
    // As in the workflow, this keeps it from passing for its action's latest.
    if (record.memory.place) record.memory.place.number = -1;
  } else if (verdict && !record.verdict) {
    recordVerdict(journal, verdict);
  }
}

/** Only an answer that is in the history, and is no grant, shows that the tool did not run. */
function wasRefused(request: HistoryEvent, events: HistoryEvent[]): boolean {
  const outcome = events
    .map(({ workflowExecutionUpdateCompletedEventAttributes: completed }) => completed)
    .find((completed) => Number(completed?.acceptedEventId) === Number(request.eventId))?.outcome;
  const answer = decode<GateAnswer>(outcome?.success);
  return Boolean(outcome?.failure) || (answer !== undefined && answer.status !== 'granted');
}

function applyRequest(journal: Journal, event: HistoryEvent, events: HistoryEvent[]): void {
  const { action, execution, memory } = journal.record;
  const { acceptedRequest } = event.workflowExecutionUpdateAcceptedEventAttributes ?? {};
  const request = decode<AuthorizeRequest>(acceptedRequest?.input?.args);
  memory.place ??= request?.place;
  if (execution || request?.checkOnly || wasRefused(event, events)) return;
  if (request?.attempt) memory.grant = { attempt: request.attempt, collections: 0 };
  recordRequest(journal, { tool: action.tool ?? '', call: request?.call }, true);
}

function mayShowRun(event: HistoryEvent): boolean {
  const signalName = event.workflowExecutionSignaledEventAttributes?.signalName ?? '';
  return /^\s*tool_/i.test(signalName) || Boolean(event.workflowExecutionUpdateAcceptedEventAttributes);
}

function applyEvent(journal: Journal, event: HistoryEvent, events: HistoryEvent[]): void {
  const signal = event.workflowExecutionSignaledEventAttributes;
  const now = readTime(event);
  journal.now = now;
  if (isRuling(event)) applyRuling(journal, decode(event.markerRecordedEventAttributes?.details?.result));
  else if (event.workflowExecutionUpdateAcceptedEventAttributes) applyRequest(journal, event, events);
  else if (event.workflowExecutionCancelRequestedEventAttributes)
    receive(journal, { name: 'cancel', message: {} }, now);
  else if (event.timerFiredEventAttributes) tick(journal, now);
  else if (signal?.signalName && signal.signalName !== FLUSH_SIGNAL) {
    // A review's signature is taken on trust, since an estimate grants nothing.
    receive(journal, parseSignal(signal.signalName, decode(signal.input)), now, true);
  }
}

/** `origin` is the run's input: a decision's start, or for a late run the record that it goes on from. */
export function estimateRecord(
  origin: { start: DecisionStart } | DecisionRecord,
  events: HistoryEvent[],
): DecisionRecord {
  const [first] = events;
  const { firstExecutionRunId, originalExecutionRunId } = first?.workflowExecutionStartedEventAttributes ?? {};
  const journal =
    'start' in origin
      ? openDecision(origin.start, firstExecutionRunId ?? '', readTime(first))
      : new Journal(upgradeRecord(origin));
  if (!('start' in origin)) journal.record.memory.lateRuns.push(originalExecutionRunId ?? '');
  else if (origin.start.format === 1 && origin.start.policy) recordVerdict(journal, origin.start.policy);

  for (const event of events) {
    try {
      applyEvent(journal, event, events);
    } catch {
      // The message is malformed, or is the very one that broke the workflow. Either way it must not stop the rest.
      if (mayShowRun(event))
        journal.record.execution ??= { status: 'unknown', source: 'observed', at: isoTime(readTime(event)) };
    }
  }

  const { record } = journal;
  const { entries, coreDecisionId } = readDeliveries(events);
  record.coreDecisionId ??= coreDecisionId;
  record.evidence.written += entries.length;
  record.evidence.pending = Math.max(0, record.evidence.pending - entries.length);
  // Just older than anything that the workflow's latest task, or a later one, writes.
  const latestTask = events.findLast((event) => event.workflowTaskStartedEventAttributes) ?? first;
  record.memory.revision = Math.max(record.memory.revision, readTime(latestTask) - 1);
  return record;
}
