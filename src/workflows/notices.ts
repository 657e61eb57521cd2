import { log, ParentClosePolicy, proxyActivities, proxyLocalActivities, startChild } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import type { Journal } from '../decision/journal.ts';
import type { Notice } from '../decision/notice.ts';

const { loopgridWantsNotices } = proxyLocalActivities<Activities>({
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

/** Starts a delivery for each notice that the state machine gives. */
export class Notices {
  isBusy = false;

  constructor(
    private readonly journal: Journal,
    private readonly onChange: () => void,
  ) {}

  send(): void {
    if (this.isBusy || this.journal.notices.length === 0) return;
    this.isBusy = true;
    void this.start(this.journal.notices.splice(0))
      .catch((error) => log.warn('A notification could not be started', { error }))
      .then(() => {
        this.isBusy = false;
        this.onChange();
      });
  }

  private async start(notices: Notice[]): Promise<void> {
    if (!(await loopgridWantsNotices())) return;
    const starts = notices.map((notice) =>
      startChild(decisionNotice, {
        workflowId: `decision-notice/${notice.runId}/${notice.kind}`,
        args: [notice],
        parentClosePolicy: ParentClosePolicy.ABANDON,
        staticSummary: `Notify: ${notice.kind}`,
      }),
    );
    await Promise.all(starts);
  }
}
