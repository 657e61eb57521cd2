import type { WorkerOptions } from '@temporalio/worker';

export const WORKER_TUNING: Partial<WorkerOptions> = {
  // A decision that waits for people costs no memory, and its short history is quick to replay.
  maxCachedWorkflows: 500,
  // Well under the gate's timeout, so that a call outlives the death of the worker that last had its decision.
  stickyQueueScheduleToStartTimeout: '2 seconds',
  shutdownGraceTime: '2 seconds',
};
