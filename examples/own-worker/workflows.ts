import { proxyActivities, sleep } from '@temporalio/workflow';
import type { Result } from 'loopgrid-temporal';
import type { Refund } from '../refunds.ts';

// Decisions run in the same bundle as your own workflows.
export * from 'loopgrid-temporal/workflows';

const { refundOrder } = proxyActivities<{ refundOrder(refund: Refund): Promise<Result<unknown>> }>({
  startToCloseTimeout: '1 minute',
});

/** Asks until the refund is settled. However often the activity runs, the refund runs at most once. */
export async function handleReturn(refund: Refund): Promise<string> {
  for (let pause = 1000; ; pause = Math.min(pause * 2, 3_600_000)) {
    const { status } = await refundOrder(refund);
    if (status !== 'pending' && status !== 'unavailable') return status;
    await sleep(pause);
  }
}
