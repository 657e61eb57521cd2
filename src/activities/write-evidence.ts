import { ApplicationFailure, Context } from '@temporalio/activity';
import type { CoreLink } from './core-link.ts';
import { EvidenceWriter } from './evidence-writer.ts';
import { OutageError } from './outage.ts';
import { NotTheWriterError } from './single-writer.ts';
import type { BatchResult, EvidenceBatch } from './types.ts';

const HEARTBEAT_MS = 4000;
/** A slow batch reports its progress after this long, well before the activity's own time is up. */
const BATCH_MS = 60_000;

/**
 * Reports progress or a new kind of outage to the workflow, where `status` shows it. While an outage that the workflow
 * knows of lasts, it fails instead, and Temporal retries it without adding to the history.
 */
export async function writeEvidence(link: CoreLink, batch: EvidenceBatch): Promise<BatchResult> {
  const context = Context.current();
  const writer = new EvidenceWriter(link, batch, context.info.namespace);
  const { result } = writer;
  const stopAt = Date.now() + BATCH_MS;
  const heartbeats = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    for (const event of batch.events) {
      await writer.write(event);
      if (Date.now() > stopAt || context.cancellationSignal.aborted) break;
    }
  } catch (error) {
    if (error instanceof NotTheWriterError) throw retryAfter(200, 'Another worker is the writer', 'NotTheWriter');
    if (!(error instanceof OutageError)) throw error;
    if (result.deliveries.length === 0 && batch.knownOutages.includes(error.kind)) {
      throw retryAfter(error.retryAfterMs, error.message, error.kind);
    }
    context.log.warn('Evidence is waiting for LoopGrid Core', { reason: error.message });
    result.outage = { kind: error.kind, reason: error.message };
  } finally {
    clearInterval(heartbeats);
  }
  return result;
}

function retryAfter(delayMs: number | undefined, message: string, type: string): ApplicationFailure {
  // Benign keeps an expected retry out of the worker's log and failure metrics.
  return ApplicationFailure.create({ message, type, category: 'BENIGN', nextRetryDelay: delayMs || undefined });
}
