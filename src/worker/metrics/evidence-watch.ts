import { ApplicationFailure, type MetricMeter } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import type { BatchResult, EvidenceBatch, OutageKind } from '../../activities/types.ts';

const ERROR_KINDS: (OutageKind | 'refused')[] = [
  'unreachable',
  'credentials',
  'workspace',
  'rate_limit',
  'receipt',
  'database',
  'refused',
];
/** Longer than Temporal waits between attempts. A batch that has not come back by then went to another worker. */
const RETURN_MS = 75_000;

/** Watches this worker's evidence activities from outside, so the gate and the history carry none of the cost. */
export class EvidenceWatch {
  /** By decision: when its oldest unwritten event was accepted, and until when that can be believed. */
  private readonly waiting = new Map<string, { since: number; until: number }>();
  private readonly errors;
  private readonly written;

  constructor(meter: MetricMeter) {
    this.errors = meter.createCounter(
      'loopgrid_core_errors_total',
      undefined,
      'Attempts to write that Core held up or refused',
    );
    this.written = meter.createCounter('loopgrid_evidence_written_total', undefined, 'Events that Core has signed');
    // A counter that first appears at 1 shows no increase.
    for (const kind of ERROR_KINDS) this.errors.add(0, { kind });
    this.written.add(0);
    setInterval(() => this.forgetDeparted(), RETURN_MS).unref();
  }

  readonly interceptor: ActivityInterceptorsFactory = ({ info }) => ({
    inbound: {
      execute: (input, next) =>
        info.activityType === 'loopgridWriteEvidence'
          ? this.watch(input.args[0] as EvidenceBatch, () => next(input) as Promise<BatchResult>)
          : next(input),
    },
  });

  backlog(): { decisions: number; ageSeconds: number } {
    this.forgetDeparted();
    const now = Date.now();
    const oldest = [...this.waiting.values()].reduce((least, { since }) => Math.min(least, since), now);
    return { decisions: this.waiting.size, ageSeconds: (now - oldest) / 1000 };
  }

  private async watch(batch: EvidenceBatch, write: () => Promise<BatchResult>): Promise<BatchResult> {
    this.note(batch, 0, Infinity);
    try {
      const result = await write();
      for (const { receipt, refusal } of result.deliveries) {
        if (receipt) this.written.add(1);
        if (refusal) this.errors.add(1, { kind: 'refused' });
      }
      if (result.outage) this.errors.add(1, { kind: result.outage.kind });
      this.note(batch, result.deliveries.length, 0);
      return result;
    } catch (error) {
      const failure = error instanceof ApplicationFailure ? error : undefined;
      const kind = ERROR_KINDS.find((known) => known === failure?.type);
      if (kind) this.errors.add(1, { kind });
      // The worker that holds the lease will count a batch that this one passes on.
      const isPassedOn = failure?.type === 'NotTheWriter';
      this.note(batch, isPassedOn ? batch.events.length : 0, Number(failure?.nextRetryDelay ?? 0));
      throw error;
    }
  }

  private note({ decisionId, events }: EvidenceBatch, settled: number, awayMs: number): void {
    const oldest = events[settled];
    if (oldest) this.waiting.set(decisionId, { since: Date.parse(oldest.at), until: Date.now() + awayMs + RETURN_MS });
    else this.waiting.delete(decisionId);
  }

  private forgetDeparted(): void {
    const now = Date.now();
    for (const [id, { until }] of this.waiting) if (until < now) this.waiting.delete(id);
  }
}
