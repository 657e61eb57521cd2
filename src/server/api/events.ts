import { setTimeout as sleep } from 'node:timers/promises';
import { Digest } from '../../client/content.ts';
import { RefusedError, UnavailableError } from '../../client/errors.ts';
import { Reports } from '../../client/reports.ts';
import type { Session } from '../../client/session.ts';
import { LimitError } from '../../decision/errors.ts';
import { LIMITS } from '../../decision/limits.ts';
import { parseSignal, type Signal } from '../../decision/parse.ts';
import type { DecisionRecord } from '../../decision/record.ts';
import { BATCH_EVENTS, type EventsRequest, type ReportedEvent, type Value } from './requests.ts';

export interface EventResult {
  messageId: string;
  status: 'accepted' | 'refused' | 'queued';
  reason?: string;
}

/** How long a sender waits to hear of refusals once Temporal has its events. */
const CONFIRM_MS = 3000;
const MOST_REMEMBERED = 10_000;

/** Even a refused signal takes room in a history, so a decision that has refused this many is sent no more. */
const overrun = new Set<string>();
const unchecked = new Map<string, number>();

export function contentOf(value: Value): unknown {
  return value && ('sha256' in value ? new Digest(value.sha256) : value.content);
}

/** Hands events to Temporal in order, and says of each whether the decision took it. */
export async function reportEvents(
  session: Session,
  id: string,
  { events, confirm: isAsked }: EventsRequest,
): Promise<EventResult[]> {
  if (overrun.has(id))
    throw new LimitError(`The decision has refused over ${LIMITS.events} messages, and takes no more`);
  const signals = events.map((event) => signalOf(session, id, event));
  const results: EventResult[] = [];
  for (const signal of signals) {
    const result: EventResult = { messageId: signal.message.messageId as string, status: 'queued' };
    results.push(result);
    await session.messenger.deliver(id, signal).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
      Object.assign(result, { status: 'refused', reason: error.reason });
    });
  }
  if (isAsked || isDueForCheck(id, events.length)) await confirm(session, id, results);
  return results;
}

/** A sender that never asks for confirmation must still be stopped once its decision is overrun. */
function isDueForCheck(id: string, added: number): boolean {
  const count = (unchecked.get(id) ?? 0) + added;
  if (unchecked.size >= MOST_REMEMBERED) unchecked.clear();
  unchecked.set(id, count % BATCH_EVENTS);
  return count >= BATCH_EVENTS;
}

async function confirm({ link, records }: Session, id: string, results: EventResult[]): Promise<void> {
  const deadline = Date.now() + CONFIRM_MS;
  try {
    for (; Date.now() < deadline; await sleep(20)) {
      const { record } = await link.call(() => records.read(id), deadline);
      if (record.refusedCount > LIMITS.events && overrun.size < MOST_REMEMBERED) overrun.add(id);
      for (const result of results) Object.assign(result, fateOf(record, result.messageId));
      if (results.every(({ status }) => status !== 'queued')) return;
    }
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
  }
}

function fateOf({ memory, refused }: DecisionRecord, messageId: string): Omit<EventResult, 'messageId'> | undefined {
  if (memory.messageIds.includes(messageId)) return { status: 'accepted' };
  const refusal = refused.findLast((entry) => entry.messageId === messageId);
  return refusal && { status: 'refused', reason: refusal.reason };
}

function signalOf({ link, messenger }: Session, id: string, event: ReportedEvent): Signal {
  const hasContent = Object.values(event).some((part) => typeof part === 'object' && 'content' in part);
  const message = messageOf(new Reports(link.keyring.for(id), hasContent), event);
  const failure = 'errorType' in event && event.errorType ? { status: 'failed', errorType: event.errorType } : {};
  return parseSignal(event.type, { ...message, ...failure, messageId: event.messageId ?? messenger.nextId() });
}

function messageOf(reports: Reports, event: ReportedEvent): object {
  if (event.type === 'tool_requested') return reports.toolRequested({ ...event, input: contentOf(event.input) });
  const error = contentOf(event.error);
  return event.type === 'tool_executed'
    ? reports.toolExecuted({ ...event, error, output: contentOf(event.output) })
    : reports.modelCompleted({
        ...event,
        error,
        request: contentOf(event.request),
        response: contentOf(event.response),
      });
}
