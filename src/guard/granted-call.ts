import type { ExactInput } from '../content/exact-input.ts';
import type { Reports } from '../content/reports.ts';
import type { Grant } from './execution.ts';
import type { ReportQueue } from './report-queue.ts';

export const GRANTED_CALL = 'grant';
/** How long a caller waits for Temporal to take the tool's return. Delivery goes on in the background after that. */
const REPORT_MS = 2000;

/** The grant that a caller is handed, with the way to report its return. */
export function makeGrant(
  reportQueue: ReportQueue,
  reports: Reports,
  given: { decisionId: string; idempotencyKey: string; tool: string; input: ExactInput },
): Grant<unknown> {
  const { decisionId, idempotencyKey, tool, input } = given;
  const call = GRANTED_CALL;
  return {
    status: 'granted',
    idempotencyKey,
    decisionId,
    input: input.value(),
    call,
    async report(result) {
      reportQueue.post(decisionId, 'tool_executed', () => reports.toolExecuted({ ...result, tool, call }));
      if (!(await reportQueue.drain(decisionId, REPORT_MS))) reportQueue.warnOfDelay(decisionId);
    },
  };
}
