import { log, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { Activities, BatchResult, OutageKind } from '../activities/types.ts';
import type { Delivery, EvidenceEvent, TimelineEntry } from '../decision/evidence.ts';
import type { Journal } from '../decision/journal.ts';
import { isoTime } from '../decision/record.ts';
import { byteSize, shorten } from '../decision/values.ts';

const PAGE_EVENTS = 200;
const PAGE_BYTES = 256 * 1024;
/** After this many reports a flapping Core is no longer reported, so that it cannot fill the history. */
const MOST_OUTAGE_REPORTS = 20;
const ALL_OUTAGES: OutageKind[] = ['unreachable', 'credentials', 'workspace', 'rate_limit', 'receipt', 'database'];

/** The events from `start` on that fit one Temporal payload, and always at least one. */
function takePage(events: EvidenceEvent[], start: number): EvidenceEvent[] {
  let bytes = 0;
  const page = events.slice(start, start + PAGE_EVENTS);
  const overflow = page.findIndex((event) => {
    bytes += byteSize(event);
    return bytes > PAGE_BYTES;
  });
  return overflow === -1 ? page : page.slice(0, Math.max(1, overflow));
}

/** Drains a decision's events into Core, in order, with one activity at a time. */
export class Outbox {
  isBusy = false;
  private readonly deliveries: Delivery[] = [];
  private outage?: OutageKind;
  private outageReports = 0;
  private finished?: { events: EvidenceEvent[]; result?: BatchResult };

  constructor(
    private readonly journal: Journal,
    private readonly onNews: () => void,
  ) {}

  get isOnFirstWrite(): boolean {
    return this.isBusy && this.deliveries.length === 0 && this.outage === undefined;
  }

  timeline(skip: number): TimelineEntry[] {
    return takePage(this.journal.events, skip).map((event, offset) => ({
      ...event,
      ...this.deliveries[skip + offset],
    }));
  }

  send(): void {
    if (this.isBusy || this.deliveries.length === this.journal.events.length) return;
    this.isBusy = true;
    const events = takePage(this.journal.events, this.deliveries.length);
    void this.write(events).then((result) => {
      this.finished = { events, result };
      this.onNews();
    });
  }

  /** Takes in the result of the activity, if it has ended. */
  collect(): void {
    if (!this.finished) return;
    const { events, result } = this.finished;
    this.finished = undefined;
    this.isBusy = false;
    if (result) this.settle(events, result);
  }

  private async write(events: EvidenceEvent[]): Promise<BatchResult | undefined> {
    const { id, coreDecisionId, memory } = this.journal.record;
    const { loopgridWriteEvidence } = proxyActivities<Activities>({
      startToCloseTimeout: '10 minutes',
      heartbeatTimeout: '20 seconds',
      retry: { initialInterval: '1 second', backoffCoefficient: 1.5, maximumInterval: '1 minute' },
      summary: shorten(`Write ${events.map(({ type }) => type).join(', ')}`, 180),
    });
    const knownOutages = this.outageReports >= MOST_OUTAGE_REPORTS ? ALL_OUTAGES : [this.outage ?? []].flat();
    const runId = workflowInfo().firstExecutionRunId;
    try {
      const batch = { decisionId: id, runId, coreDecisionId, privacyMode: memory.privacyMode, events, knownOutages };
      return await loopgridWriteEvidence(batch);
    } catch (error) {
      // Retries are unlimited, so an operator failed the activity by hand. The events are sent again.
      log.warn('The evidence activity ended without a result', { error });
      return undefined;
    }
  }

  private settle(
    events: EvidenceEvent[],
    { times, deliveries, outage, coreDecisionId, privacyMode, earlierCoreDecisionId }: BatchResult,
  ): void {
    const { journal } = this;
    const { record } = journal;
    const { evidence } = record;
    record.coreDecisionId ??= coreDecisionId;
    if (privacyMode) record.memory.privacyMode = privacyMode;
    for (const [position, event] of events.entries()) event.at = times[position] as string;
    for (const [position, delivery] of deliveries.entries()) {
      this.deliveries.push(delivery);
      evidence.pending--;
      if (delivery.receipt) evidence.written++;
      if (delivery.refusal) {
        evidence.refused++;
        const reason = `Core refused ${events[position]?.type} (${delivery.refusal})`;
        record.incidents.push({ code: 'evidence_refused', reason, at: isoTime(journal.now) });
      }
    }
    if (earlierCoreDecisionId) {
      journal.flag('id_reused', 'An earlier workflow used this id, so the action may have had a grant before', {
        earlier_decision_id: earlierCoreDecisionId,
      });
    }
    if (outage && deliveries.length === 0) this.outageReports++;
    this.outage = outage?.kind;
    evidence.error = outage?.reason;
    evidence.isStuck = this.outage !== undefined && this.outage !== 'rate_limit' ? true : undefined;
  }
}
