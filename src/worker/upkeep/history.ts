/** Reads a run's history without replaying it, so that it needs no worker and no broken workflow can stop it. */

import type { WorkflowHandle } from '@temporalio/client';
import { defaultPayloadConverter, type Payload } from '@temporalio/common';
import type { BatchResult, EvidenceBatch } from '../../activities/types.ts';
import type { TimelineEntry } from '../../decision/evidence.ts';

export type HistoryEvent = NonNullable<Awaited<ReturnType<WorkflowHandle['fetchHistory']>>['events']>[number];

/** The first payload's value. Undefined if there is none, or if a worker's own codec has encoded it. */
export function decode<Value>(list: { payloads?: Payload[] | null } | null | undefined): Value | undefined {
  try {
    return defaultPayloadConverter.fromPayload(list?.payloads?.[0] ?? {});
  } catch {
    return undefined;
  }
}

export function readTime(event: HistoryEvent | undefined): number {
  return Number(event?.eventTime?.seconds ?? 0) * 1000 + Math.floor((event?.eventTime?.nanos ?? 0) / 1e6);
}

/** The events that the run's writes to Core settled, and the id that Core gave the decision. */
export function readDeliveries(events: HistoryEvent[]): { entries: TimelineEntry[]; coreDecisionId?: string } {
  const entries: TimelineEntry[] = [];
  let coreDecisionId: string | undefined;
  for (const { activityTaskCompletedEventAttributes: completed } of events) {
    // Events are numbered from 1.
    const scheduled = events[Number(completed?.scheduledEventId) - 1]?.activityTaskScheduledEventAttributes;
    if (scheduled?.activityType?.name !== 'loopgridWriteEvidence') continue;
    const [batch, result] = [decode<EvidenceBatch>(scheduled.input), decode<BatchResult>(completed?.result)];
    if (!batch || !result) continue;
    coreDecisionId ??= result.coreDecisionId;
    for (const [position, event] of batch.events.slice(0, result.deliveries.length).entries()) {
      entries.push({ ...event, at: result.times[position] ?? event.at, ...result.deliveries[position] });
    }
  }
  return { entries, coreDecisionId };
}
