/** Fetches from Core the signed events of decisions that were read in, since a history keeps no signatures. */

import { readDecision } from '../../database/decisions.ts';
import { addEvents, type StoredEvent } from '../../database/events.ts';
import { dropChore, listChores, noteChore } from '../../database/upkeep.ts';
import { lateWorkflowIdOf, workflowIdOf } from '../../decision/names.ts';
import type { DecisionRecord } from '../../decision/record.ts';
import { type CoreClient, CoreError } from '../../loopgrid/client.ts';
import { assertReceipt, ReceiptError } from '../../loopgrid/receipt.ts';
import { type Upkeep, write } from './context.ts';
import { readDeliveries } from './history.ts';

/** Core verifies its whole workspace for each read, which takes minutes in a large one. */
const READ_TIMEOUT_MS = 10 * 60_000;

/** The events in Core that the decision's histories have a receipt for. Later ones are kept by their writer. */
async function fetchEvents({ runs, signal }: Upkeep, core: CoreClient, record: DecisionRecord): Promise<StoredEvent[]> {
  const lateRuns = record.memory.lateRuns.map((runId) => ({ workflowId: lateWorkflowIdOf(record.id), runId }));
  const histories = await Promise.all(
    [{ workflowId: workflowIdOf(record.id) }, ...lateRuns].map((name) => runs.readHistory(name)),
  );
  const entries = histories.flatMap((events) => readDeliveries(events).entries);
  const inTime = { signal: AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]) };
  const publicKeyPem = await core.publicKeyPem(inTime);
  const { events } = await core.getDecision(record.coreDecisionId as string, inTime);
  const isHistoryGone = histories.some((history) => history.length === 0);
  return events.flatMap((receipt) => {
    const entry = entries.find((accepted) => accepted.receipt?.eventId === receipt.event_id);
    if (!entry && !isHistoryGone) return [];
    assertReceipt(receipt, publicKeyPem);
    return [{ receipt, entry }];
  });
}

/** Asking again would not change Core's answer. A time zone can be mended. */
function isLasting(error: unknown): boolean {
  if (error instanceof ReceiptError) return error.code !== 'time_zone';
  return error instanceof CoreError && error.status === 404;
}

/** Fetches one decision's events. Gives false if none is waiting. */
export async function backfillNext(upkeep: Upkeep, core: CoreClient): Promise<boolean> {
  const { database, logger } = upkeep;
  const [chore] = await database.read((queries) => listChores(queries, 'receipts', 1));
  if (!chore) return false;
  const id = chore.decision_id;
  const { record } = await database.read((queries) => readDecision(queries, database.keyring, { decision: id }));
  let events: StoredEvent[] = [];
  try {
    if (record?.coreDecisionId) events = await fetchEvents(upkeep, core, record);
  } catch (error) {
    if (!isLasting(error)) {
      // It goes to the end of the queue, in case the fault is its own.
      await write(upkeep, (queries) => noteChore(queries, 'receipts', id));
      throw error;
    }
    logger.warn("Core cannot give a decision's signed events", { decisionId: id, reason: (error as Error).message });
  }
  await write(upkeep, async (queries) => {
    await addEvents(queries, database.keyring, id, events);
    await dropChore(queries, 'receipts', id);
  });
  return true;
}
