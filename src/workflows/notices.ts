import { ParentClosePolicy, proxyActivities, proxyLocalActivities, startChild } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import { type Notice, nameNotice } from '../decision/notice.ts';

export const { loopgridWantsNotices } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '5 seconds',
  summary: 'Is a notification address set?',
});

const { loopgridNotify } = proxyActivities<Activities>({
  startToCloseTimeout: '30 seconds',
  scheduleToCloseTimeout: '3 days',
  retry: { initialInterval: '2 seconds', maximumInterval: '1 hour' },
  summary: 'Send the notification',
});

/** Delivers one notice. As a workflow of its own, it can wait for a dead receiver after the decision has closed. */
export async function decisionNotice(notice: Notice): Promise<void> {
  await loopgridNotify(notice);
}

export function startNotice(notice: Notice): Promise<unknown> {
  return startChild(decisionNotice, {
    workflowId: `decision-notice/${notice.runId}/${nameNotice(notice)}`,
    args: [notice],
    parentClosePolicy: ParentClosePolicy.ABANDON,
    staticSummary: `Notify: ${notice.kind}`,
  });
}
