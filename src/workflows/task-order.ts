import { defineSearchAttributeKey } from '@temporalio/common';
import { upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';

/** A task is followed by its completion, and the next one's scheduling and start. */
const EVENTS_BETWEEN_TASKS = 3;

/** No namespace has it, so the server turns down a task that sets it, and has the task run again from the history. */
const discardKey = defineSearchAttributeKey('LoopgridRetryTaskThatAQueryOvertook', 'BOOL');

/**
 * A query that waited for a worker can come with the events of a workflow task that is not delivered yet. The SDK runs
 * the workflow on them early, with the last task's clock and without the task's updates, and keeps what it did. A
 * replay then differs, and the history is unusable for good. These two checks keep such a history from being written.
 */
export class TaskOrder {
  private last = { historyLength: -EVENTS_BETWEEN_TASKS, historySize: 0, now: workflowInfo().runStartTime.getTime() };

  /** Call before giving commands. It does not throw, since a terminated workflow must still answer such a query. */
  enter(): void {
    const { historyLength, historySize } = workflowInfo();
    const { last } = this;
    this.last = { historyLength, historySize, now: Date.now() };
    // Only the start of a task moves the size and the clock.
    const isEarly = historyLength > last.historyLength && historySize === last.historySize && Date.now() === last.now;
    if (isEarly) upsertSearchAttributes([{ key: discardKey, value: true }]);
  }

  /** A replay accepts a task's updates before any command, so one that comes later must wait for the next task. */
  get hasActedInThisTask(): boolean {
    return workflowInfo().historyLength - this.last.historyLength < EVENTS_BETWEEN_TASKS;
  }
}
