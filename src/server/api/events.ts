import { setTimeout as sleep } from 'node:timers/promises';
import type { Session } from '../../client/session.ts';
import { Digest } from '../../content/exact-input.ts';
import { commitDigests, type ModelTurn, Reports } from '../../content/reports.ts';
import { RefusedError, UnavailableError } from '../../decision/errors.ts';
import { parseSignal, type Signal } from '../../decision/parse.ts';
import type { DecisionRecord } from '../../decision/record.ts';
import type { EventsRequest, ReportedEvent, ResumeRequest, Value } from './requests.ts';

export interface EventResult {
  messageId: string;
  status: 'accepted' | 'refused' | 'queued';
  reason?: string;
}

/** How long a sender waits to hear of refusals once Temporal has its events. */
const CONFIRM_MS = 3000;

function readValue(value: Value): unknown {
  return value && ('sha256' in value ? new Digest(value.sha256) : value.content);
}

export function readModelTurn(turn: ResumeRequest['modelTurn']): ModelTurn | undefined {
  if (!turn) return undefined;
  return {
    ...turn,
    request: readValue(turn.request),
    response: readValue(turn.response),
    error: readValue(turn.error),
  };
}

/** Hands events to Temporal in order, and says of each whether the decision took it. */
export async function reportEvents(
  session: Session,
  givenId: string,
  { events, confirm: isAsked }: EventsRequest,
): Promise<EventResult[]> {
  const id = await session.records.resolveId(givenId);
  await session.temporal.openKeyring();
  const signals = events.map((event) => toSignal(session, id, event));
  const results: EventResult[] = [];
  for (const signal of signals) {
    const result: EventResult = { messageId: signal.message.messageId as string, status: 'queued' };
    results.push(result);
    await session.signals.deliver(id, signal).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
      Object.assign(result, { status: 'refused', reason: error.reason });
    });
  }
  if (isAsked) await confirm(session, id, results);
  return results;
}

async function confirm({ temporal, records }: Session, id: string, results: EventResult[]): Promise<void> {
  const deadline = Date.now() + CONFIRM_MS;
  try {
    for (; Date.now() < deadline; await sleep(20)) {
      const { record } = await temporal.call(() => records.read(id), deadline);
      for (const result of results) Object.assign(result, findFate(record, result.messageId));
      if (results.every(({ status }) => status !== 'queued')) return;
    }
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
  }
}

function findFate({ memory, refused }: DecisionRecord, messageId: string): Omit<EventResult, 'messageId'> | undefined {
  if (memory.messageIds.includes(messageId)) return { status: 'accepted' };
  const refusal = refused.findLast((entry) => entry.messageId === messageId);
  return refusal && { status: 'refused', reason: refusal.reason };
}

function toSignal({ temporal, signals }: Session, id: string, event: ReportedEvent): Signal {
  const hasContent = Object.values(event).some((part) => typeof part === 'object' && 'content' in part);
  const message = commitDigests(temporal.keyring.for(id), describeEvent(new Reports(hasContent), event));
  const isUncertain = 'uncertain' in event && event.uncertain;
  const failure =
    'errorType' in event && event.errorType
      ? { status: isUncertain ? 'unknown' : 'failed', errorType: event.errorType }
      : {};
  return parseSignal(event.type, { ...message, ...failure, messageId: event.messageId ?? signals.nextId() });
}

function describeEvent(reports: Reports, event: ReportedEvent): object {
  if (event.type === 'tool_requested') return reports.toolRequested({ ...event, input: readValue(event.input) });
  const error = readValue(event.error);
  return event.type === 'tool_executed'
    ? reports.toolExecuted({ ...event, error, output: readValue(event.output) })
    : reports.modelCompleted({
        ...event,
        error,
        request: readValue(event.request),
        response: readValue(event.response),
      });
}
