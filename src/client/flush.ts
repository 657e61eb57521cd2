import { setTimeout as sleep } from 'node:timers/promises';
import { EvidenceError } from '../decision/errors.ts';
import { FLUSH_SIGNAL, workflowIdOf } from '../decision/names.ts';
import { type DecisionRecord, isFinal } from '../decision/record.ts';
import { unlessMissing } from './records.ts';
import type { Session } from './session.ts';

/** A decision holds its first write back no longer than this, give or take the clocks. */
const GATHERING_MS = 5000;

/** The decision's own workflow will close once its evidence is written, so its result can be awaited. */
function isClosing({ state, memory }: DecisionRecord): boolean {
  return isFinal(state) && memory.lateRuns.length === 0;
}

/** Waits until none of a decision's evidence is pending. `known` is a record that was read earlier. */
export async function awaitEvidence(
  session: Session,
  id: string,
  deadline: number,
  known?: DecisionRecord,
): Promise<DecisionRecord> {
  const { temporal, records } = session;
  let hasAskedToWrite = false;
  let record = known;
  for (let pause = 5; ; pause = Math.min(pause * 1.25, 1000)) {
    const wasClosing = record && isClosing(record);
    const closed = wasClosing ? await records.whenClosed(id, deadline).catch(() => undefined) : undefined;
    record = closed ?? (await records.get(id));
    const { pending, waiting, written, error } = record.evidence;
    if (pending === 0 && !record.backlog) return record;
    if (Date.now() >= deadline) {
      const cause =
        error ?? (waiting === pending ? 'an outcome is waiting for the tool to return' : 'Core has not answered yet');
      throw new EvidenceError(
        `${pending} events of decision ${JSON.stringify(id)} are safe in Temporal but not in Core: ${cause}`,
      );
    }
    if (isClosing(record) && !wasClosing) continue;
    if (!hasAskedToWrite && written === 0 && !error && Date.now() - Date.parse(record.startedAt) < GATHERING_MS) {
      hasAskedToWrite = true;
      const handle = temporal.client.workflow.getHandle(workflowIdOf(record.id));
      await temporal.call(() => unlessMissing(handle.signal(FLUSH_SIGNAL)));
    }
    await sleep(Math.min(pause, Math.max(0, deadline - Date.now())));
  }
}
