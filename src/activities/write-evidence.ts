import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Database } from '../database/database.ts';
import { addEvents } from '../database/events.ts';
import type { Backlog } from './backlog.ts';
import type { CoreLink } from './core-link.ts';
import { EvidenceWriter } from './evidence-writer.ts';
import { OutageError } from './outage.ts';
import { NotTheWriterError } from './single-writer.ts';
import type { BatchResult, EvidenceBatch } from './types.ts';

const HEARTBEAT_MS = 4000;
/** A slow batch reports its progress after this long, well before the activity's own time is up. */
const BATCH_MS = 60_000;

/**
 * Reports progress or a new kind of outage to the workflow, where `status` shows it. While the worker is busy, or an
 * outage that the workflow knows of lasts, it fails instead, and Temporal retries it without adding to the history.
 */
export async function writeEvidence(
  { link, backlog, database }: { link: CoreLink; backlog: Backlog; database: Database },
  batch: EvidenceBatch,
): Promise<BatchResult> {
  const { info, log } = Context.current();
  const writer = new EvidenceWriter(link, batch, info.namespace);
  const { result } = writer;
  const attempt = {
    decisionId: batch.decisionId,
    number: info.attempt,
    waitedMs: Date.now() - info.scheduledTimestampMs,
  };
  try {
    if (backlog.admitted >= link.batchesWanted) {
      throw link.outage ?? retryAfter(backlog.deferForRoom(attempt), 'Other evidence goes first', 'Queued');
    }
    await backlog.admit(() => writeEvents(writer, batch).finally(() => keepReceipts(database, writer, batch)));
  } catch (error) {
    if (error instanceof NotTheWriterError) throw retryAfter(200, 'Another worker is the writer', 'NotTheWriter');
    if (!(error instanceof OutageError)) throw error;
    if (result.deliveries.length === 0 && batch.knownOutages.includes(error.kind)) {
      throw retryAfter(backlog.deferForOutage(attempt, error), error.message, error.kind);
    }
    log.warn(`Evidence is waiting for ${error.kind === 'database' ? 'the database' : 'LoopGrid Core'}`, {
      reason: error.message,
    });
    result.outage = { kind: error.kind, reason: error.message };
  }
  return result;
}

async function writeEvents(writer: EvidenceWriter, { events }: EvidenceBatch): Promise<void> {
  const context = Context.current();
  const stopAt = Date.now() + BATCH_MS;
  const heartbeats = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    for (const event of events) {
      await writer.write(event);
      if (Date.now() > stopAt || context.cancellationSignal.aborted) break;
    }
  } finally {
    clearInterval(heartbeats);
  }
}

/** An event counts as written only once its receipt is kept. Core answers a repeated write with the same receipt. */
async function keepReceipts(
  database: Database,
  { signed, result }: EvidenceWriter,
  batch: EvidenceBatch,
): Promise<void> {
  if (signed.length === 0) return;
  await database
    .write((queries) => addEvents(queries, database.keyring, batch.decisionId, signed), { mustBeReady: false })
    .catch((error) => {
      result.deliveries = [];
      throw new OutageError('database', error.message);
    });
}

function retryAfter(delayMs: number, message: string, type: string): ApplicationFailure {
  // Benign keeps an expected retry out of the worker's log and failure metrics.
  return ApplicationFailure.create({ message, type, category: 'BENIGN', nextRetryDelay: delayMs });
}
