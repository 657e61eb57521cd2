import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { log, ParentClosePolicy, proxyLocalActivities, startChild } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import type { Journal } from '../decision/journal.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import { describeWorkflow } from '../decision/workflow-options.ts';
import { loopgridWantsNotices, startNotice } from './notices.ts';
import { awaitLocal } from './turns.ts';

const { loopgridPrepareEdit } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '5 seconds',
  summary: "Seal the reviewer's edit for its own decision",
});

/** Starts the workflows that outlive a decision: a delivery for each notice, and the successor of an edit. */
export class Children {
  private starting = 0;
  private hasOpenedEdit = false;

  constructor(
    private readonly journal: Journal,
    private readonly onNews: () => void,
  ) {}

  get isBusy(): boolean {
    return this.starting > 0;
  }

  async startNotices(): Promise<void> {
    const notices = this.journal.notices.splice(0);
    if (notices.length === 0 || !(await awaitLocal(loopgridWantsNotices()))) return;
    for (const notice of notices) this.track(startNotice(notice));
  }

  async startEdit(start: DecisionStart): Promise<void> {
    const { record } = this.journal;
    if (!record.edited || this.hasOpenedEdit) return;
    this.hasOpenedEdit = true;
    const edit = await awaitLocal(loopgridPrepareEdit(record, start));
    if (!edit) return;
    const options = { ...describeWorkflow(edit), parentClosePolicy: ParentClosePolicy.ABANDON };
    this.track(startChild(WORKFLOW_TYPES.decision, options));
  }

  private track(started: Promise<unknown>): void {
    this.starting++;
    void started
      .catch((error) => {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError)) log.warn('A workflow did not start', { error });
      })
      .then(() => {
        this.starting--;
        this.onNews();
      });
  }
}
